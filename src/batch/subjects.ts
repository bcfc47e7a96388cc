import type { Claim, Runner } from "../controller/ports.js";
import { BadInputError } from "../rollout/bad-input.js";
import type { Agent } from "../runners/local/agent.js";
import { commandAgent } from "../runners/local/command-agent.js";
import { inheritedEnvironment, mappedEnvironment, mappedField } from "../runners/local/environment.js";
import { localRunner } from "../runners/local/runner.js";
import type { Plan } from "../runners/local/stages.js";
import { fieldOf, placeholdersIn } from "../runners/placeholders.js";
import { refuseSplicedCode, scriptsIn } from "../runners/script-arguments.js";
import { Logs } from "../store/logs.js";
import { requireKeeper } from "../tree/keeper.js";
import { wholeTaskOf } from "./hidden-fields.js";
import type { RunContext, Subject } from "./settings.js";

/** These are about the program, where others are about one task or one moment. */
const PROGRAM_ERRORS = ["ENOENT", "EACCES", "ENOEXEC", "ENOTDIR", "EISDIR"];

export function commandSubject(command: readonly string[]): Subject {
  if (!command[0]) throw new BadInputError("The command is empty.");
  for (const script of scriptsIn(command)) refuseSplicedCode(script);
  const description = { identity: { command }, templates: command };
  // A program that each task names for itself can be missing for one task alone.
  const isFixed = placeholdersIn(command[0]).length === 0;
  return {
    ...localSubject(commandAgent(command), description),
    ...(!isFixed && { isNeverStarting: undefined }),
  };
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

function runnerOf(agent: Agent, { settings, store }: RunContext): Runner {
  const { scripts, keep, keepsLeftovers, logBytesMax, envMap, hiddenFields, limits } = settings;

  function plan({ rollout }: Claim): Plan {
    const task = rollout.input;
    // A variable that reads a hidden field is for the scripts alone.
    const visible = Object.entries(envMap).filter(([, source]) => fieldOf(task, mappedField(source) ?? "."));
    const agentView = { task, env: mappedEnvironment(Object.fromEntries(visible), task) };
    if (hiddenFields.length === 0) return { agent, agentView, limits };
    const whole = wholeTaskOf(store, rollout.rollout_id) ?? task;
    return { agent, agentView, scriptView: { task: whole, env: mappedEnvironment(envMap, whole) }, limits };
  }

  const logs = new Logs(store, settings.logsBytesMax);
  return localRunner({ plan, env: inheritedEnvironment(), logs, logBytesMax, scripts, keep, keepsLeftovers });
}
