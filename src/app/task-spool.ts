import { createHash } from "node:crypto";
import Sqlite from "better-sqlite3";
import { RawJson } from "../json/raw-json.js";
import { BadInputError } from "../rollout/bad-input.js";
import { fieldOf, placeholdersIn } from "../rollout/placeholders.js";
import { counted } from "../rollout/wording.js";
import { mappedField } from "../runners/local/environment.js";
import { withoutFields } from "../runs/hidden-fields.js";
import { readTasks } from "../tasks/read.js";
import type { RunSettings } from "./settings.js";

/** Tasks times samples. All are queued before the first runs, and each takes a row on disk. */
const ROLLOUTS_MAX = 2_000_000;
const FIELDS_SHOWN_MAX = 12;

/** The tasks as they were when checked: a pipe cannot be read twice, and a file can change. */
export interface TaskSpool {
  count: number;
  /** The same for the same tasks, however the file was packed. */
  digest: string;
  tasks(): Iterable<RawJson>;
  close(): void;
}

/** Checks every task against what the run needs of it, and copies them to a temporary file. */
export async function spoolTasks(settings: RunSettings): Promise<TaskSpool> {
  // SQLite deletes a database without a name, even if this process is killed.
  const file = new Sqlite("");
  const hash = createHash("sha256");
  const neverSeen = new Set(settings.hiddenFields);
  let count = 0;
  try {
    file.exec("PRAGMA cache_size = -512; PRAGMA journal_mode = OFF; CREATE TABLE tasks (json TEXT); BEGIN");
    const insert = file.prepare("INSERT INTO tasks VALUES (?)");
    const source = { path: settings.tasks, format: settings.format, objection: objectionTo(settings) };
    for await (const task of readTasks(source)) {
      if (++count * settings.samples > ROLLOUTS_MAX) {
        throw new BadInputError(
          `A run may have ${counted(ROLLOUTS_MAX, "rollout")}, tasks times samples. Split the tasks among several runs. Nothing was run.`,
        );
      }
      for (const field of neverSeen) if (fieldOf(task, field)) neverSeen.delete(field);
      hash.update(`${task.text}\n`);
      insert.run(task.text);
    }
    // A slip of the pen would show the agent the answers.
    for (const field of neverSeen)
      throw new BadInputError(`No task has the field "${field}" that --hide names.`);
  } catch (error) {
    file.close();
    if (!(error instanceof Sqlite.SqliteError)) throw error;
    throw new Error(`Cannot copy the tasks to the temporary folder: ${error.message}.`, { cause: error });
  }
  return {
    count,
    digest: hash.digest("hex"),
    *tasks() {
      const read = file.prepare("SELECT json FROM tasks WHERE rowid = ?").pluck();
      for (let row = 1; row <= count; row++) yield new RawJson(read.get(row) as string);
    },
    close: () => void file.close(),
  };
}

function objectionTo({
  subject,
  scripts,
  envMap,
  hiddenFields,
}: RunSettings): (task: RawJson) => string | undefined {
  const forAgent = subject.templates.flatMap(placeholdersIn);
  const forScripts = Object.values(scripts ?? {}).flatMap(({ text }) => placeholdersIn(text));
  const users = new Map([...forAgent, ...forScripts].map((field) => [field, `{{${field}}}`]));
  for (const [name, source] of Object.entries(envMap)) {
    const field = mappedField(source);
    if (field !== undefined) users.set(field, `--env ${name}`);
  }
  return (task) => {
    for (const [field, user] of users) {
      if (!fieldOf(task, field)) return `has no field "${field}", which ${user} needs${fieldsOf(task)}`;
    }
    if (hiddenFields.length === 0 || forAgent.length === 0) return undefined;
    const visible = withoutFields(task, hiddenFields);
    const shown = forAgent.find((field) => !fieldOf(visible, field));
    return shown && `would show the agent "${shown}" through {{${shown}}}, although --hide hides it`;
  };
}

function fieldsOf(task: RawJson): string {
  const names = [...task.members().keys()];
  if (names.length === 0) return "";
  const shown = names.slice(0, FIELDS_SHOWN_MAX).map((name) => JSON.stringify(name.slice(0, 60)));
  return ` (it has ${shown.join(", ")}${names.length > shown.length ? " and more" : ""})`;
}
