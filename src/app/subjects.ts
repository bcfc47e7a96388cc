import type { Claim, Runner } from "../controller/ports.js";
import { BadInputError } from "../rollout/bad-input.js";
import { fieldOf, placeholdersIn } from "../rollout/placeholders.js";
import { aglVariables, modelVariables } from "../runners/gateway-variables.js";
import type { Agent } from "../runners/local/agent.js";
import { commandAgent } from "../runners/local/command-agent.js";
import {
  type Environment,
  inheritedEnvironment,
  mappedEnvironment,
  mappedField,
} from "../runners/local/environment.js";
import { pythonAgent, requirePythonClass } from "../runners/local/python-agent.js";
import { localRunner } from "../runners/local/runner.js";
import type { Plan } from "../runners/local/stages.js";
import { refuseSplicedCode, scriptsIn } from "../runners/script-arguments.js";
import { wholeTaskOf } from "../runs/hidden-fields.js";
import { Logs } from "../store/logs.js";
import { requireKeeper } from "../tree/keeper.js";
import type { RunContext, Subject } from "./settings.js";

/** These are about the program, where others are about one task or one moment. */
const PROGRAM_ERRORS = ["ENOENT", "EACCES", "ENOEXEC", "ENOTDIR", "EISDIR"];

export function commandSubject(command: readonly string[]): Subject {
  if (!command[0]) throw new BadInputError("The command is empty.");
  for (const script of scriptsIn(command)) refuseSplicedCode(script);
  const subject = localSubject(commandAgent(command), { identity: { command }, templates: command });
  // A program that each task names for itself can be missing for one task alone.
  return placeholdersIn(command[0]).length === 0 ? subject : { ...subject, isNeverStarting: undefined };
}

export function classSubject(classPath: string, python: string): Subject {
  const identity = { "--agent-class": classPath, "--python": python };
  const subject = localSubject(pythonAgent(python, classPath), { identity, templates: [], gateway: {} });
  return { ...subject, prepare: () => requirePythonClass(python, classPath).then(subject.prepare) };
}

/** Any agent that runs on this machine, between the run's scripts. */
export function localSubject(agent: Agent, description: Omit<Subject, "prepare">): Subject {
  return {
    ...description,
    isNeverStarting: ({ spawn_error }) => PROGRAM_ERRORS.includes(String(spawn_error)),
    async prepare() {
      await requireKeeper();
      return (context) => runnerOf(agent, context);
    },
  };
}

function runnerOf(agent: Agent, { settings, store, gateway }: RunContext): Runner {
  const { scripts, keep, keepsLeftovers, logBytesMax, envMap, limits, model } = settings;

  function plan({ rollout }: Claim): Plan {
    const { rollout_id: id, input: task } = rollout;
    const access = gateway && { url: gateway.url, key: gateway.agentKey(id) };
    const agl = access && aglVariables(rollout, access);
    // Not for the scripts: a check that asks a judge must not add to the agent's record.
    const proxy = access && model && { ...modelVariables(rollout, access), REINS_MODEL: model.name };
    // A variable that reads a hidden field is for the scripts alone.
    const visible = Object.entries(envMap).filter(([, source]) => fieldOf(task, mappedField(source) ?? "."));
    const agentView = {
      task,
      env: { ...agl, ...proxy, ...mappedEnvironment(Object.fromEntries(visible), task) },
    };
    if (Object.keys(scripts ?? {}).length === 0) return { agent, agentView, limits };
    const whole = wholeTaskOf(store, id) ?? task;
    return {
      agent,
      agentView,
      scriptView: { task: whole, env: { ...agl, ...mappedEnvironment(envMap, whole) } },
      limits,
    };
  }

  const env = inheritedEnvironment();
  if (gateway) exemptLoopbackFromProxy(env);
  const logs = new Logs(store, settings.logsBytesMax);
  return localRunner({ plan, env, logs, logBytesMax, scripts, keep, keepsLeftovers });
}

/** A company's HTTP proxy cannot reach this machine's loopback. */
function exemptLoopbackFromProxy(env: Environment): void {
  const exempt = env.no_proxy ?? env.NO_PROXY;
  if (exempt === "*" || !Object.keys(env).some((name) => /^(http|all)_proxy$/i.test(name))) return;
  env.NO_PROXY = [exempt, "127.0.0.1"].filter(Boolean).join(",");
  if (process.platform !== "win32") env.no_proxy = env.NO_PROXY;
}
