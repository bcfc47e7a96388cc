import type { Command } from "commander";
import { acpSubject } from "../../app/acp-subject.js";
import { parseCount, parseUrl } from "../../app/quantities.js";
import type { ModelSettings, Subject } from "../../app/settings.js";
import { classSubject, commandSubject } from "../../app/subjects.js";
import { BadInputError } from "../../rollout/bad-input.js";
import { loadProfile } from "../../runners/acp/profile.js";
import { PYTHON_DEFAULT } from "../../runners/local/python-agent.js";
import { type AcpFlags, addAcpFlags } from "../acp/rollout-flags.js";
import { addJobFlags, type JobFlags, jobSubjectFrom } from "./job-flags.js";

/** What is being evaluated: the agent, and its model. */
export interface SubjectFlags extends AcpFlags, JobFlags {
  acp?: boolean;
  agentClass?: string;
  python?: string;
  model?: string;
  modelUrl?: string;
  train?: boolean;
  modelConcurrency?: number;
  tokenBudget?: number;
}

export function addSubjectFlags(command: Command): void {
  command
    .optionsGroup("An ACP coding agent:")
    .option("--acp", "the command is one: each rollout is one turn of a fresh session");
  addAcpFlags(command)
    .optionsGroup("In place of a command:")
    .option("--agent-class <module:Class>", "a Python agent class, as Agent Lightning runs them")
    .option("--python <path>", `its interpreter (default: ${PYTHON_DEFAULT})`);
  addJobFlags(command)
    .optionsGroup("The model, behind a recording proxy (its key comes from REINS_MODEL_KEY):")
    .option("--model <name>", "the model that answers every call")
    .option("--model-url <url>", "its server, such as http://localhost:8000/v1", parseUrl)
    .option("--train", "ask the server for token ids and log probabilities")
    .option("--model-concurrency <count>", "calls at the server at once", parseCount(1))
    .option(
      "--token-budget <count>",
      "stop the run once its calls have used this many tokens",
      parseCount(1),
    );
}

export function subjectFrom(command: string[], flags: SubjectFlags): Subject {
  if (flags.acp) return acpSubjectFrom(command, flags);
  if ((flags.prompt ?? flags.profile ?? flags.permissions) !== undefined) {
    throw new BadInputError("--prompt, --profile and --permissions are for --acp.");
  }
  const { agentClass, python } = flags;
  if ([command[0], agentClass, flags.jobTemplate].filter((given) => given !== undefined).length !== 1) {
    throw new BadInputError(
      "Name one agent: a command after --, --agent-class or --job-template. For example: reins run TASKS -- python agent.py",
    );
  }
  const job = jobSubjectFrom(flags);
  if (job) return job;
  if (agentClass !== undefined) return classSubject(agentClass, python ?? PYTHON_DEFAULT);
  if (python !== undefined) throw new BadInputError("--python is for --agent-class.");
  return commandSubject(command);
}

function acpSubjectFrom(command: string[], flags: SubjectFlags): Subject {
  const { prompt, permissions = "deny" } = flags;
  if (prompt === undefined)
    throw new BadInputError("--acp needs a --prompt, such as --prompt '{{question}}'.");
  if (flags.agentClass !== undefined) throw new BadInputError("--acp takes a command, not --agent-class.");
  const profile = flags.profile === undefined ? undefined : loadProfile(flags.profile);
  if (profile && flags.model === undefined) {
    throw new BadInputError(
      "A profile points the agent at the recording proxy, so it needs --model and --model-url.",
    );
  }
  return acpSubject({
    command: command.length > 0 ? command : (profile?.command ?? []),
    prompt,
    permissions,
    profile,
  });
}

export function modelFrom(flags: SubjectFlags): ModelSettings | undefined {
  const { model: name, modelUrl: url, train, modelConcurrency: concurrency, tokenBudget } = flags;
  if (name && url) return { name, url, isTraining: train ?? false, concurrency, tokenBudget };
  if ([name, url, train, concurrency, tokenBudget].every((value) => value === undefined)) return undefined;
  throw new BadInputError("A model needs both --model NAME and --model-url URL.");
}
