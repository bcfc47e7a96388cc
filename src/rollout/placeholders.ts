import type { RawJson } from "../json/raw-json.js";

const WORD = String.raw`[\p{L}\p{N}_][\p{L}\p{M}\p{N}_-]*`;
/** Narrow on purpose, so that other programs' braces, such as Docker's `{{.ID}}`, pass through. */
const PLACEHOLDER = new RegExp(String.raw`\{\{ *(\.|${WORD}(?:[ .]${WORD})*) *\}\}`, "gu");

/** The fields that a text names. `.` is the whole task. */
export const placeholdersIn = (text: string): string[] =>
  Array.from(text.matchAll(PLACEHOLDER), ([, field = ""]) => field);

export const isOnePlaceholder = (text: string): boolean => text.match(PLACEHOLDER)?.[0] === text;

/** A column that is itself called `a.b` comes before the path. */
export function fieldOf(task: RawJson, field: string): RawJson | undefined {
  return field === "." ? task : (task.get(field) ?? task.get(...field.split(".")));
}

/** Substitutes once: braces inside a task's own text stay as they are. */
export function fillPlaceholders(text: string, task: RawJson): string {
  return text.replace(PLACEHOLDER, (placeholder, field: string) => {
    const value = fieldOf(task, field);
    if (!value) throw new Error(`the task has no field for ${placeholder}`);
    return value.asText();
  });
}
