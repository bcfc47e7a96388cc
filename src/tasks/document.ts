import type { RawJson } from "../json/raw-json.js";
import { fieldOf } from "../recipe/placeholders.js";
import { TaskFileError } from "./task-text.js";

const KEY_DEPTH_MAX = 3;

/** The tasks of a file that is one JSON or YAML value: a list, an object that holds one, or a single task. */
export function tasksIn(document: RawJson, tasksAt: string | undefined): RawJson[] {
  const list = tasksAt === undefined ? document : fieldOf(document, tasksAt);
  if (list?.kind === "array") return list.elements();
  const hint = listsIn(document, KEY_DEPTH_MAX)
    .slice(0, 5)
    .map((key) => `--tasks-at ${key}`)
    .join(" or ");
  if (tasksAt !== undefined) throw new TaskFileError(`has no list at "${tasksAt}"${hint && `. Try ${hint}`}`);
  if (hint === "") return [document];
  throw new TaskFileError(
    `is one object with a list inside. If that holds the tasks, add ${hint}. If the object is one task, put it in a list`,
  );
}

/** The paths of what may be lists of tasks. A conversation is part of a task. */
function listsIn(value: RawJson, depth: number): string[] {
  return [...value.members()].flatMap(([key, member]) => {
    const [first] = member.elements();
    if (first?.kind === "object" && !first.get("role")) return [key];
    return depth > 1 ? listsIn(member, depth - 1).map((rest) => `${key}.${rest}`) : [];
  });
}
