import type { RawJson } from "../json/raw-json.js";

const BRACES = /\{\{([^{}]+)\}\}/g;
const WORD = String.raw`[\p{L}\p{N}_][\p{L}\p{M}\p{N}_-]*`;
const PLAIN_NAME = new RegExp(String.raw`^(\.|${WORD}(?:[ .]${WORD})*)$`, "u");

/** Whatever a text has between double braces. */
export const bracedIn = (text: string): string[] =>
  Array.from(text.matchAll(BRACES), ([, name = ""]) => name.trim());

/** Any other name counts only if the task has such a field, so that braces such as Docker's `{{.ID}}` pass through. */
export const isPlainName = (name: string): boolean => PLAIN_NAME.test(name);

const isField = (name: string, task: RawJson | undefined): boolean =>
  isPlainName(name) || (task !== undefined && fieldOf(task, name) !== undefined);

/** The fields that a text names. `.` is the whole task. */
export const placeholdersIn = (text: string, task?: RawJson): string[] =>
  bracedIn(text).filter((name) => isField(name, task));

export const isOnePlaceholder = (text: string, task?: RawJson): boolean =>
  text.match(BRACES)?.[0] === text && placeholdersIn(text, task).length > 0;

/** A column that is itself called `a.b` comes before the path. */
export function fieldOf(task: RawJson, field: string): RawJson | undefined {
  return field === "." ? task : (task.get(field) ?? task.get(...field.split(".")));
}

/** Substitutes once: braces inside a task's own text stay as they are. */
export function fillPlaceholders(text: string, task: RawJson): string {
  return text.replace(BRACES, (braces, name: string) => {
    const value = fieldOf(task, name.trim());
    if (!value && isPlainName(name.trim())) throw new Error(`the task has no field for ${braces}`);
    return value?.asText() ?? braces;
  });
}

/** The field that a mapped variable reads, or undefined if its source is a literal. */
export function mappedField(source: string): string | undefined {
  if (source === "input") return ".";
  return source.startsWith("input.") ? source.slice("input.".length) : undefined;
}
