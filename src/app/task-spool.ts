import { createHash } from "node:crypto";
import { resolve } from "node:path";
import { BadInputError } from "../errors/bad-input.js";
import { RawJson } from "../json/raw-json.js";
import { fieldOf } from "../recipe/placeholders.js";
import type { TaskNeeds } from "../recipe/recipe.js";
import { refuseSplicedCode, scriptsAmong } from "../recipe/script-arguments.js";
import { meets, objectionOf } from "../recipe/task-fields.js";
import { requireRoom } from "../runs/tasks.js";
import type { RunRequest } from "../schemas/run.js";
import { Spool } from "../store/spool.js";
import { isGitUrl } from "../tasks/git-folder.js";
import { readTasks, type TaskSource } from "../tasks/read.js";
import type { Options } from "./options.js";

/** Bounds on what is held in memory, and sent in one request. */
const PART_TASKS_MAX = 5000;
const PART_LENGTH_MAX = 4 * 1024 * 1024;

/** A path, `-` for standard input, or the tasks themselves. */
export type TaskInput = string | Iterable<unknown> | AsyncIterable<unknown>;

/** The tasks as they were when checked: a pipe cannot be read twice, and a file can change. */
export interface TaskSpool {
  /** Its digest is the same for the same tasks, however the file was packed. */
  source: NonNullable<RunRequest["source"]>;
  partFrom(index: number): RawJson[];
  close(): void;
}

/** Chooses the tasks, checks each against what the recipe needs of it, and copies them to a temporary file. `origin` names the run. */
export async function spoolTasks(
  input: TaskInput,
  needs: TaskNeeds,
  options: Options,
  { origin = input, onNotice }: { origin?: TaskInput; onNotice?(message: string): void } = {},
): Promise<TaskSpool> {
  const { where = [], limit = Infinity, samples = 1, task_name } = options;
  const spool = new Spool();
  const hash = createHash("sha256");
  const read = (task: RawJson, field: string): RawJson | undefined =>
    fieldOf(task, field) ?? fieldOf(task, field.replace(/^input\./, ""));
  const isChosen = (task: RawJson): boolean => meets(where, (field) => read(task, field));
  const objection = objectionOf(needs);
  const scripts = scriptsAmong(needs);
  const neverSeen = new Map([
    ...(task_name === undefined ? [] : [[task_name, "--task-name"] as const]),
    ...where.map(([field]) => [field, "--where"] as const),
    ...(needs.hide ?? []).map((field) => [field, "--hide"] as const),
  ]);
  try {
    for await (const task of tasksOf(input, options, {
      onNotice,
      objection: (each) => (isChosen(each) ? objection(each) : undefined),
    })) {
      for (const [field, flag] of neverSeen)
        if (flag !== "--where" ? fieldOf(task, field) : read(task, field)) neverSeen.delete(field);
      if (!isChosen(task)) continue;
      for (const script of scripts) refuseSplicedCode(script, task);
      requireRoom((spool.count + 1) * samples);
      hash.update(`${task.text}\n`);
      spool.add(task.text);
      if (spool.count === limit) break;
    }
    // A mistyped --hide would show the agent the answers.
    for (const [field, flag] of neverSeen)
      throw new BadInputError(`No task has the field "${field}" that ${flag} names.`);
    if (spool.count === 0)
      throw new BadInputError(where.length > 0 ? "No task matches --where." : "There are no tasks.");
  } catch (error) {
    spool.close();
    throw error;
  }
  const digest = hash.digest("hex");
  const file =
    typeof origin !== "string"
      ? `tasks.${digest}`
      : origin === "-" || isGitUrl(origin)
        ? origin
        : resolve(origin);
  return {
    source: { file, digest, count: spool.count },
    partFrom(index) {
      const part: RawJson[] = [];
      for (
        let length = 0;
        index + part.length < spool.count && part.length < PART_TASKS_MAX && length < PART_LENGTH_MAX;
      ) {
        const text = spool.at(index + part.length);
        part.push(new RawJson(text));
        length += text.length;
      }
      return part;
    },
    close: () => spool.close(),
  };
}

async function* tasksOf(
  input: TaskInput,
  options: Options,
  { objection, onNotice }: Pick<TaskSource, "objection" | "onNotice">,
): AsyncGenerator<RawJson> {
  if (typeof input === "string") {
    const { format, tasks_at: tasksAt, columns } = options;
    return yield* readTasks({ path: input, format, tasksAt, columns, objection, onNotice });
  }
  let index = 0;
  for await (const value of input) {
    const task = RawJson.of(value).oneLine();
    const problem = objection?.(task);
    if (problem !== undefined) throw new BadInputError(`Task ${index} ${problem}. Nothing was run.`);
    index++;
    yield task;
  }
}
