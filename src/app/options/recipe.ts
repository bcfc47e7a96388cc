// The options that say how each rollout is run and scored. On a gateway, its controllers decide these.
import { InvalidArgumentError } from "commander";
import { JOB_DEFAULTS } from "../../agent-lightning/jobs/defaults.js";
import { PROFILE_NAMES } from "../../agents/profiles/profile.js";
import { PYTHON_DEFAULT } from "../../agents/python-agent.js";
import { isOnePlaceholder } from "../../recipe/placeholders.js";
import { parseCount, parseDuration, parseSize, parseUrl } from "../../recipe/quantities.js";
import { KEEP_CHOICES } from "../../recipe/recipe.js";
import { FAULTS } from "../../scoring/evidence.js";
import { commandOf } from "../named-commands.js";
import { LIMIT_OPTIONS } from "./limits.js";
import { choice, many, type OptionKind, one, pairs, text, textOf, toggle } from "./option.js";
import { SANDBOX_OPTIONS } from "./sandbox.js";

/** On the command line it is what follows `--`. */
export const COMMAND_OPTION: OptionKind<readonly string[]> = {
  help: "the agent",
  fromText: commandOf,
  fromData: (data) =>
    Array.isArray(data)
      ? data.map((word) => textOf(word, "a list of words, and put quotes around each {{placeholder}}"))
      : commandOf(textOf(data, "a list of words, such as [python3, agent.py]")),
};

export const FIELD_OPTIONS = {
  env: pairs("<NAME=input.path>", "set a variable from a field, or to a literal", parseVariable),
  hide: many("<field>", "keep a field from the agent, but not from the scripts", (field) => [field]),
};

export const SCRIPT_OPTIONS = {
  setup: text("<script>", "shell code to run before the agent"),
  check: text("<script>", "shell code that scores: 1 for exit 0, or a number in $REINS_REWARD_FILE"),
  teardown: text("<script>", "shell code to run last, whatever happened"),
  check_faults: choice("<whose>", "whose fault a check that hangs or crashes is (default: agent)", FAULTS),
  reward_key: text("<name>", "which of several rewards is the reward"),
  check_memory: one("<size>", "a limit for the check, where generated code runs", parseSize),
  setup_timeout: one("<duration>", "how long setup may take (default: 10m)", parseDuration),
  check_timeout: one("<duration>", "how long the check may take (default: 10m)", parseDuration),
  teardown_timeout: one("<duration>", "how long teardown may take (default: 10m)", parseDuration),
  keep_leftovers: toggle("let what the agent leaves running live until the check has ended"),
};

export const WORK_OPTIONS = {
  save_work: toggle("keep what the agent changed in its work folder, as a diff"),
  keep: choice("<which>", "whose work folders stay", KEEP_CHOICES),
};

export const ACP_OPTIONS = {
  prompt: text("<text>", "what the agent is asked; {{field}} becomes that field of the task"),
  profile: text("<name>", `a fresh home and settings for it: ${PROFILE_NAMES.join(", ")}, or a JSON file`),
  permissions: choice("<policy>", "how to answer its requests (default: deny)", ["allow", "deny"]),
};

export const PYTHON_OPTIONS = {
  python: text("<path>", `the interpreter of agent classes (default: ${PYTHON_DEFAULT})`),
  preload: many("<module,...>", "import these once, and fork each Python agent from there", parseModules),
};

export const JOB_OPTIONS = {
  job_template: text("<file>", "run each rollout as this Job, in Jinja2"),
  namespace: text("<name>", `where Jobs are created (default: ${JOB_DEFAULTS.namespace})`),
  job_ttl: one(
    "<duration>",
    `how long a finished Job stays (default: ${JOB_DEFAULTS.ttlSeconds}s)`,
    parseDuration,
  ),
  max_jobs_per_minute: one(
    "<count>",
    `the rate of creation (default: ${JOB_DEFAULTS.jobsPerMinute})`,
    parseCount(1),
  ),
  agent_url: one("<url>", "this machine as pods reach it; the run listens on that port", parseUrl),
};

export const AGENT_OPTIONS = {
  acp: toggle("the command is an ACP agent: each rollout is one turn of a fresh session"),
  ...ACP_OPTIONS,
  agent_class: text("<module:Class>", "in place of a command, a Python class, as Agent Lightning runs them"),
  ...PYTHON_OPTIONS,
};

export const SOLUTION_OPTIONS = {
  oracle: toggle("in place of an agent, run each task's own solution"),
  solution: text("<script>", "for a task file, the shell code that solves a task; it sees hidden fields"),
};

export const FOLDER_OPTIONS = {
  task_folders: text("<folder>", "this machine's copy of the Harbor tasks that runs will name"),
};

export const RECIPE_OPTIONS = {
  command: COMMAND_OPTION,
  ...AGENT_OPTIONS,
  ...FIELD_OPTIONS,
  ...LIMIT_OPTIONS,
  ...SCRIPT_OPTIONS,
  ...WORK_OPTIONS,
  ...SANDBOX_OPTIONS,
  ...SOLUTION_OPTIONS,
  ...FOLDER_OPTIONS,
  ...JOB_OPTIONS,
};

function parseModules(given: string): string[] {
  const modules = given.split(",").map((name) => name.trim());
  if (modules.every((name) => /^[\p{L}_][\p{L}\p{N}_.]*$/u.test(name) && !name.endsWith(".py")))
    return modules;
  throw new InvalidArgumentError("Name modules as an import does, such as openai,numpy.");
}

function parseVariable(given: string): [string, string] {
  const [, name, source] = /^([^=\s]+)=(.*)$/s.exec(given) ?? [];
  if (name === undefined || source === undefined)
    throw new InvalidArgumentError("Use NAME=input.field, NAME=input for the whole task, or NAME=text.");
  if (isOnePlaceholder(source))
    throw new InvalidArgumentError(`For a task's field, use ${name}=input.FIELD.`);
  return [name, source];
}
