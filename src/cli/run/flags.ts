import { availableParallelism } from "node:os";
import { type Command, InvalidArgumentError, Option } from "commander";
import { parseCount } from "../../app/quantities.js";
import type { RunSettings } from "../../app/settings.js";
import { isOnePlaceholder } from "../../rollout/placeholders.js";
import { TIMEOUT_SECONDS_DEFAULT } from "../../rollout/rollout.js";
import { KEEP_CHOICES } from "../../runners/local/options.js";
import { TASK_FORMATS, type TaskFormat } from "../../tasks/read.js";
import { addLimitFlags, type LimitFlags, limitsFrom } from "../limit-flags.js";
import { addLogFlags, type LogFlags, logCapsFrom } from "../log-flags.js";
import { addScriptFlags, type ScriptFlags, scriptsFrom } from "../script-flags.js";
import { stateOption } from "../state-flag.js";
import { addSubjectFlags, modelFrom, type SubjectFlags, subjectFrom } from "./subject.js";

const SAMPLES_MAX = 100_000;

export interface RunFlags extends LimitFlags, LogFlags, ScriptFlags, SubjectFlags {
  jobs: number;
  samples: number;
  retries: number;
  retryFailed?: boolean;
  maxFaults: number;
  name?: string;
  resume?: boolean;
  out?: string;
  state: string;
  format?: TaskFormat;
  env?: Record<string, string>;
  hide?: string[];
  keep: RunSettings["keep"];
  dieWithParent?: boolean;
}

export function addRunFlags(command: Command): void {
  command
    .optionsGroup("The run:")
    .option("-j, --jobs <count>", "rollouts at once", parseCount(1), availableParallelism())
    .option("--samples <count>", "rollouts of each task", parseCount(1, SAMPLES_MAX), 1)
    .option("--retries <count>", "further tries after an infrastructure fault", parseCount(0), 0)
    .option("--retry-failed", "let --retries and --resume also repeat the agent's own failures")
    .option("--max-faults <count>", "infrastructure faults in a row that stop the run", parseCount(0), 20)
    .option("--name <name>", "what to call this run", parseName)
    .option("--resume", "continue the named run, or else the latest of these tasks and this command")
    .option(
      "--out <file>",
      "a line of JSON for each result (default: stdout, unless a terminal)",
      parseResultsPath,
    )
    .addOption(stateOption())
    .option("--die-with-parent", "stop when the process that started reins ends")
    .optionsGroup("Tasks:")
    .addOption(new Option("--format <format>", "the task file's, if its name misleads").choices(TASK_FORMATS))
    .option("--env <NAME=input.path>", "set a variable from a field, or to a literal", parseVariable)
    .option("--hide <field>", "keep a field from the agent, but not from the scripts", collect)
    .optionsGroup("The agent's limits (--timeout is 1h by default):");
  addLimitFlags(command);
  addScriptFlags(command)
    .optionsGroup("Files:")
    .addOption(new Option("--keep <which>", "whose work folders stay").choices(KEEP_CHOICES).default("none"));
  addLogFlags(command);
  addSubjectFlags(command);
}

export function settingsFrom(tasks: string, command: string[], flags: RunFlags): RunSettings {
  return {
    tasks,
    format: flags.format,
    subject: subjectFrom(command, flags),
    model: modelFrom(flags),
    stateFolder: flags.state,
    name: flags.name,
    resumes: flags.resume ?? false,
    slots: flags.jobs,
    samples: flags.samples,
    retries: flags.retries,
    retriesAgentFaults: flags.retryFailed ?? false,
    faultStreakMax: flags.maxFaults,
    envMap: flags.env ?? {},
    hiddenFields: flags.hide ?? [],
    limits: limitsFrom({ timeout: TIMEOUT_SECONDS_DEFAULT * 1000, ...flags }),
    scripts: scriptsFrom(flags),
    keep: flags.keep,
    keepsLeftovers: flags.keepLeftovers,
    ...logCapsFrom(flags),
  };
}

const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

function parseName(text: string): string {
  if (/^[^\p{Cc}]{1,100}$/u.test(text)) return text;
  throw new InvalidArgumentError("Use 1 to 100 printable characters.");
}

function parseResultsPath(text: string): string {
  if (!/\.(csv|tsv|gz)$/i.test(text)) return text;
  throw new InvalidArgumentError(
    "Results are plain JSON Lines. For a table, use `reins export --format csv` afterwards.",
  );
}

function parseVariable(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, name, source] = /^([^=\s]+)=(.*)$/s.exec(text) ?? [];
  if (name === undefined || source === undefined) {
    throw new InvalidArgumentError("Use NAME=input.field, NAME=input for the whole task, or NAME=text.");
  }
  if (isOnePlaceholder(source))
    throw new InvalidArgumentError(`For a task's field, use ${name}=input.FIELD.`);
  return { ...earlier, [name]: source };
}
