import { existsSync, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { join, relative } from "node:path";
import ignore from "ignore";
import type { FileSet } from "../../rollout/plan.js";
import { isWithin } from "../../sandboxes/layout.js";

const IGNORE_FILE = ".harborignore";
const DEPTH_MAX = 64;

/** A task is someone else's, so no link may lead out of it. */
function requireInside(task: string, path: string): void {
  if (!isWithin(realpathSync(path), task))
    throw new Error(`its ${relative(task, path)} is a link that leads out of it`);
}

export function textOf(task: string, name: string): string {
  const path = join(task, name);
  if (!existsSync(path)) throw new Error(`it has no ${name}`);
  requireInside(task, path);
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path)).replace(/\r\n?/g, "\n");
  } catch (cause) {
    throw new Error(`its ${name} cannot be read as UTF-8 text`, { cause });
  }
}

/** A folder's files in name order, with links followed. */
export function filesIn(folder: string, task: string): [name: string, path: string][] {
  const files: [string, string][] = [];
  function walk(parent: string, prefix: string, depth: number): void {
    if (depth > DEPTH_MAX)
      throw new Error(`its ${relative(task, parent).slice(0, 60)}… is a link to a folder above it`);
    const entries = readdirSync(parent, { withFileTypes: true }).sort((a, b) => (a.name < b.name ? -1 : 1));
    for (const entry of entries) {
      const path = join(parent, entry.name);
      const target = entry.isSymbolicLink() ? statSync(path, { throwIfNoEntry: false }) : entry;
      if (target && target !== entry) requireInside(task, path);
      if (target?.isDirectory()) walk(path, `${prefix}${entry.name}/`, depth + 1);
      else if (target?.isFile()) files.push([prefix + entry.name, path]);
    }
  }
  if (!existsSync(folder)) return [];
  requireInside(task, folder);
  walk(folder, "", 0);
  return files;
}

/** What is copied of tests or a solution. A later folder's files replace an earlier one's. */
export function fileSetOf(task: string, ...folders: string[]): FileSet {
  return new Map(
    folders.flatMap((folder) => {
      const files = filesIn(folder, task);
      const rules = files
        .filter(([name]) => name.split("/").at(-1) === IGNORE_FILE)
        .map(([name, path]) => ({
          base: name.slice(0, -IGNORE_FILE.length),
          list: ignore({ ignorecase: false }).add(readFileSync(path, "utf8")),
        }))
        .sort((a, b) => b.base.length - a.base.length);
      const isIgnored = (name: string): boolean => {
        const answers = rules.flatMap(({ base, list }) =>
          name.startsWith(base) ? list.test(name.slice(base.length)) : [],
        );
        return answers.find(({ ignored, unignored }) => ignored || unignored)?.ignored ?? false;
      };
      return files.filter(([name]) => !name.endsWith(IGNORE_FILE) && !isIgnored(name));
    }),
  );
}
