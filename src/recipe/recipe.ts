// How each rollout is run and scored. On a gateway, its controllers decide these options.
// A digest depends on the order of the entries, so that order must stay as it is.

import { BadValueError } from "../errors/bad-value.js";
import { MATCH_NAMES, type MatchName } from "../matching/matches.js";
import { FAULTS } from "../scoring/evidence.js";
import { byName, shortDigest } from "./description.js";
import { JOB_DEFAULTS } from "./job-defaults.js";
import { inSeconds, LIMIT_OPTIONS } from "./limits.js";
import { commandOf } from "./named-commands.js";
import {
  assignmentsIn,
  choice,
  count,
  duration,
  keysOf,
  many,
  neutral,
  type Option,
  type OptionValues,
  size,
  text,
  textOf,
  toggle,
  url,
} from "./option.js";
import { isOnePlaceholder, mappedField } from "./placeholders.js";
import { NAMESPACE_OPTION, SANDBOX_OPTIONS } from "./sandbox-settings.js";

export const SCRIPT_NAMES = ["setup", "check", "teardown"] as const;
export const SCRIPT_TIMEOUT_MS_DEFAULT = 10 * 60_000;
export const PYTHON_DEFAULT = process.platform === "win32" ? "python" : "python3";

export const ACP_OPTIONS = {
  prompt: text(
    "<text>",
    "what the agent is asked, with {{field}} filled in; with no command, one model call",
  ),
  permissions: {
    ...choice("<policy>", "how to answer its requests (default: deny)", ["allow", "deny"]),
    describe: (policy = "deny", { acp }) => (acp ? policy : undefined),
  } satisfies Option<"allow" | "deny">,
  profile: text("<name>", "a fresh home and settings for it"),
};

export const PYTHON_OPTIONS = {
  python: {
    ...text("<path>", `the interpreter of agent classes (default: ${PYTHON_DEFAULT})`),
    describe: (path = PYTHON_DEFAULT, { agent_class }) => agent_class && path,
  } satisfies Option<string>,
  preload: neutral(
    many("<module,...>", "import these once, and fork each Python agent from there", parseModules),
  ),
};

/** Which agent runs. `validate` leaves these out, and `--resume` finds its run by them. */
export const AGENT_OPTIONS = {
  command: {
    help: "the agent, which on the command line follows --",
    fromText: (line): readonly string[] => commandOf(line),
    fromData: (data) =>
      Array.isArray(data)
        ? data.map((word) => textOf(word, "a list of words, and put quotes around each {{placeholder}}"))
        : commandOf(textOf(data, "a list of words, such as [python3, agent.py]")),
  } satisfies Option<readonly string[]>,
  acp: toggle("the command is an ACP agent: each rollout is one turn of a fresh session"),
  ...ACP_OPTIONS,
  system: text("<text>", "the system message of a --prompt with no command"),
  agent_class: text("<module:Class>", "in place of a command, a Python class, as Agent Lightning runs them"),
  ...PYTHON_OPTIONS,
  job_template: text("<file>", "run each rollout as this Job, in Jinja2"),
};

/** These need a `job_template`. */
export const JOB_OPTIONS = {
  job_ttl: neutral(duration(`how long a finished Job stays (default: ${JOB_DEFAULTS.ttlSeconds}s)`)),
  max_jobs_per_minute: neutral(count(`the rate of creation (default: ${JOB_DEFAULTS.jobsPerMinute})`)),
  agent_url: neutral(url("this machine as pods reach it; the run listens on that port")),
};

export const FIELD_OPTIONS = {
  env: {
    value: "<NAME=input.path>",
    help: "set a variable from a field, or to a literal",
    fromText: (given, earlier): Record<string, string> => ({ ...earlier, ...variablesIn([given]) }),
    fromData: (data) => variablesIn(assignmentsIn(data)),
    describe(env = {}) {
      // A literal may be a key, so only its digest is kept.
      const shown = (source: string): string =>
        mappedField(source) ? source : `(digest ${shortDigest(source)})`;
      return Object.keys(env).length > 0 ? byName(Object.entries(env), shown) : undefined;
    },
    isForJobs: true,
  } satisfies Option<Record<string, string>>,
  hide: {
    ...many("<field>", "keep a field from the agent, but not from the scripts"),
    describe: (fields = []) => (fields.length > 0 ? [...new Set(fields)].sort() : undefined),
    isForJobs: true,
  } satisfies Option<readonly string[]>,
};

/** A regrade has these, and its sandbox, for itself. */
export const SCRIPT_OPTIONS = {
  setup: text("<script>", "shell code to run before the agent"),
  check: text("<script>", "shell code that scores: 1 for exit 0, or a number in $REINS_REWARD_FILE"),
  teardown: text("<script>", "shell code to run last, whatever happened"),
  setup_timeout: neutral(duration("how long setup may take (default: 10m)")),
  check_timeout: {
    ...duration("how long the check may take (default: 10m)"),
    // It changes a score only where a check that hangs counts as 0.
    describe: (ms = SCRIPT_TIMEOUT_MS_DEFAULT, { check, task_folders, check_faults = "agent" }) =>
      (check || task_folders) && check_faults === "agent" && ms !== SCRIPT_TIMEOUT_MS_DEFAULT
        ? (inSeconds(ms) ?? "none")
        : undefined,
  } satisfies Option<number>,
  teardown_timeout: neutral(duration("how long teardown may take (default: 10m)")),
  check_memory: size("a limit for the check, where generated code runs"),
  check_faults: {
    ...choice("<whose>", "whose fault a check that hangs or crashes is (default: agent)", FAULTS),
    describe: (whose: unknown) => (whose === "agent" ? undefined : whose),
  },
  reward_key: text("<name>", "which of several rewards is the reward"),
  expect: text("<field>", "in place of a check, compare the output with this field, which is hidden"),
  match: {
    ...choice("<how>", "how --expect compares (default: exact)", MATCH_NAMES),
    describe: (name = "exact", { expect }) => expect && name,
  } satisfies Option<MatchName>,
};

export const WORK_OPTIONS = {
  keep_leftovers: toggle("let what the agent leaves running live until the check has ended"),
  save_work: toggle("keep what the agent changed, for a regrade, and show it as a diff"),
  seal_git: toggle("remove the commits that the work folder's HEAD cannot reach, before the agent starts"),
  keep: neutral(choice("<which>", "whose work folders stay", ["none", "failed", "all"])),
};

export const SOLUTION_OPTIONS = {
  oracle: toggle("in place of an agent, run each task's own solution"),
  // With `oracle` it becomes the command, and is described as that.
  solution: neutral(
    text("<script>", "for a task file, the shell code that solves a task; it sees hidden fields"),
  ),
};

export const RECIPE_OPTIONS = {
  ...AGENT_OPTIONS,
  ...NAMESPACE_OPTION,
  ...JOB_OPTIONS,
  ...FIELD_OPTIONS,
  ...LIMIT_OPTIONS,
  ...SCRIPT_OPTIONS,
  ...WORK_OPTIONS,
  ...SANDBOX_OPTIONS,
  ...SOLUTION_OPTIONS,
  // Each task's own digest is among the description's files.
  task_folders: neutral(text("<folder>", "this machine's copy of the Harbor tasks that runs will name")),
};

export const AGENT_KEYS = keysOf(AGENT_OPTIONS);
/** A recipe has exactly one of these. */
export const AGENT_KINDS = ["command", "agent_class", "job_template"] as const;

export type ScriptName = (typeof SCRIPT_NAMES)[number];

export interface Recipe extends OptionValues<typeof RECIPE_OPTIONS> {
  /** For each key that came from a file, that file's folder: where a command runs, or what a path is relative to. */
  folders?: Readonly<Record<string, string>>;
}

/** The settings that say what a recipe needs of a task. */
export type TaskNeeds = Pick<
  Recipe,
  "command" | "prompt" | "system" | "env" | "hide" | "image" | "expect" | "match" | ScriptName
>;

/** Its agent is one model call, which Reins makes itself. */
export const isPromptAlone = (recipe: Recipe): boolean =>
  recipe.prompt !== undefined && !recipe.acp && !recipe.profile && AGENT_KINDS.every((key) => !recipe[key]);

export const folderOf = ({ folders }: Pick<Recipe, "folders">, key: keyof Recipe): string =>
  folders?.[key] ?? process.cwd();

function parseModules(given: string): string[] {
  const modules = given.split(",").map((name) => name.trim());
  if (modules.every((name) => /^[\p{L}_][\p{L}\p{N}_.]*$/u.test(name) && !name.endsWith(".py")))
    return modules;
  throw new BadValueError("Name modules as an import does, such as openai,numpy.");
}

function variablesIn(assignments: string[]): Record<string, string> {
  const entries = assignments.map((given) => {
    const [, name, source] = /^([^=\s]+)=(.*)$/s.exec(given) ?? [];
    if (name === undefined || source === undefined)
      throw new BadValueError("Use NAME=input.field, NAME=input for the whole task, or NAME=text.");
    if (isOnePlaceholder(source)) throw new BadValueError(`For a task's field, use ${name}=input.FIELD.`);
    return [name, source];
  });
  return Object.fromEntries(entries);
}
