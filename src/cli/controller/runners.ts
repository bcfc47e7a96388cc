import type { Runner } from "../../controller/ports.js";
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
import { type LimitFlags, limitsFrom } from "../limit-flags.js";
import { type LogFlags, logCapsFrom } from "../log-flags.js";
import type { NamedCommands } from "../named-commands.js";
import type { ControllerSettings } from "./settings.js";

export interface RunnerFlags extends LimitFlags, LogFlags {
  agent?: NamedCommands;
  python: string;
  sharedKey?: boolean;
}

/** A runner that is known to work, and what the controller must know of it. */
export interface RunnerChoice {
  type: "local" | "k8s";
  slots: number;
  pollMs: number;
  /** What it needs torn down goes in `shared`. */
  create(store: Store, shared: Scope): Runner;
}

export async function chooseRunner(settings: ControllerSettings, flags: RunnerFlags): Promise<RunnerChoice> {
  return chooseLocal(settings, flags);
}

async function chooseLocal(settings: ControllerSettings, flags: RunnerFlags): Promise<RunnerChoice> {
  const agents = new Map<string, Agent>();
  for (const [name, command] of flags.agent ?? []) {
    for (const script of scriptsIn(command)) refuseSplicedCode(script);
    agents.set(name, commandAgent(command));
  }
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
      }),
  };
}
