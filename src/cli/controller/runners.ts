import type { NamedCommands } from "../../app/named-commands.js";
import type { Claim, Runner } from "../../controller/ports.js";
import { BadInputError } from "../../rollout/bad-input.js";
import { loadProfile } from "../../runners/acp/profile.js";
import { aglVariables } from "../../runners/gateway-variables.js";
import type { JobPlan } from "../../runners/kubernetes/cluster.js";
import type { Agent } from "../../runners/local/agent.js";
import { commandAgent } from "../../runners/local/command-agent.js";
import { inheritedEnvironment } from "../../runners/local/environment.js";
import { planFromConfig } from "../../runners/local/rollout-plan.js";
import { localRunner } from "../../runners/local/runner.js";
import { refuseSplicedCode, scriptsIn } from "../../runners/script-arguments.js";
import type { Scope } from "../../scope/scope.js";
import { Logs } from "../../store/logs.js";
import type { Store } from "../../store/store.js";
import { requireKeeper } from "../../tree/keeper.js";
import type { AcpFlags } from "../acp/rollout-flags.js";
import { type LimitFlags, limitsFrom } from "../limit-flags.js";
import { type LogFlags, logCapsFrom } from "../log-flags.js";
import { type ScriptFlags, scriptsFrom } from "../script-flags.js";
import type { ControllerSettings } from "./settings.js";

export interface RunnerFlags extends AcpFlags, LimitFlags, LogFlags, ScriptFlags {
  agent?: NamedCommands;
  acpAgent?: NamedCommands;
  python: string;
  sharedKey?: boolean;
}

/** A Job's template says these things for itself. */
const LOCAL_ONLY = [
  "agent",
  "acpAgent",
  "timeout",
  "grace",
  "memory",
  "maxProcesses",
  "setup",
  "check",
  "teardown",
] as const;

/** A runner that is known to work, and what the controller must know of it. */
export interface RunnerChoice {
  type: "local" | "k8s";
  slots: number;
  pollMs: number;
  /** What it needs torn down goes in `shared`. */
  create(store: Store, shared: Scope, onTrouble: (message: string) => void): Runner;
}

export async function chooseRunner(settings: ControllerSettings, flags: RunnerFlags): Promise<RunnerChoice> {
  const namesAgents = (flags.agent ?? flags.acpAgent) !== undefined;
  const { runner_type = namesAgents ? "local" : "k8s" } = settings;
  if (runner_type === "local") return chooseLocal(settings, flags);
  if (LOCAL_ONLY.some((name) => flags[name] !== undefined)) {
    throw new BadInputError(
      "Named agents, limits and scripts are for this machine, so they need runner_type=local.",
    );
  }
  return chooseKubernetes(settings, flags);
}

async function chooseKubernetes(settings: ControllerSettings, flags: RunnerFlags): Promise<RunnerChoice> {
  const { connectCluster, kubernetesRunner } = await import("../../runners/kubernetes/runner.js");
  const api = await connectCluster(settings["k8s_runner.namespace"]);
  const url = settings["agl_server.agent_url"] || settings["agl_server.url"];

  function plan({ rollout, agentKey = "" }: Claim): JobPlan {
    const template = rollout.config.k8s?.job_template;
    if (!template) throw new Error("invalid rollout config: missing config.k8s.job_template");
    const key = flags.sharedKey ? settings["agl_server.key"] : agentKey;
    return { template, env: aglVariables(rollout, { url, key }) };
  }

  return {
    type: "k8s",
    slots: settings["k8s_runner.maximum_size"],
    pollMs: settings["k8s_runner.poll_interval"] * 1000,
    create(_store, shared, onTrouble) {
      const runner = kubernetesRunner(api, {
        namespace: api.namespace,
        ttlSeconds: settings["k8s_runner.ttl_after_finished"],
        jobsPerMinute: settings["k8s_runner.max_jobs_per_minute"],
        leavesJobs: true,
        keepsEveryLog: false,
        plan,
        onTrouble,
      });
      shared.defer(() => runner.close());
      return runner;
    },
  };
}

async function chooseLocal(settings: ControllerSettings, flags: RunnerFlags): Promise<RunnerChoice> {
  const agents = await namedAgents(flags);
  const scripts = scriptsFrom(flags);
  await requireKeeper();
  const key = settings["agl_server.key"];
  const { logBytesMax, logsBytesMax } = logCapsFrom(flags);
  const options = {
    gatewayUrl: settings["agl_server.url"],
    sharedKey: flags.sharedKey ? key : undefined,
    agents,
    python: flags.python,
    limits: limitsFrom(flags),
  };
  return {
    type: "local",
    slots: settings["local_runner.maximum_size"],
    pollMs: settings["local_runner.poll_interval"] * 1000,
    create: (store) =>
      localRunner({
        plan: (claim) => planFromConfig(claim, options),
        env: inheritedEnvironment([key]),
        logs: new Logs(store, logsBytesMax),
        logBytesMax,
        scripts,
        keepsLeftovers: flags.keepLeftovers,
      }),
  };
}

async function namedAgents(flags: RunnerFlags): Promise<Map<string, Agent>> {
  const { agent = [], acpAgent: acpCommands, prompt = "{{prompt}}", permissions = "deny" } = flags;
  for (const [, command] of [...agent, ...(acpCommands ?? [])]) {
    for (const script of scriptsIn(command)) refuseSplicedCode(script);
  }
  const agents = new Map(Array.from(agent, ([name, command]) => [name, commandAgent(command)]));
  if (!acpCommands) {
    if ((flags.prompt ?? flags.profile ?? flags.permissions) === undefined) return agents;
    throw new BadInputError("--prompt, --profile and --permissions are for --acp-agent.");
  }
  const { acpAgent } = await import("../../runners/acp/acp-agent.js");
  const profile = flags.profile === undefined ? undefined : loadProfile(flags.profile);
  for (const [name, command] of acpCommands)
    agents.set(name, acpAgent({ command, prompt, permissions, profile }));
  return agents;
}
