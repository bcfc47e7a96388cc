import type { RawJson } from "../json/raw-json.js";
import { fieldOf } from "./placeholders.js";

export const NAME_FIELDS = ["name", "id", "task_id", "instance_id"];
const NAME_LENGTH_MAX = 200;

/** What a task is called in summaries, pages and commands. `field` is its run's `task_name`. */
export function taskNameOf(task: RawJson, field: string | undefined): string | null {
  for (const candidate of field === undefined ? NAME_FIELDS : [field]) {
    const value = fieldOf(task, candidate);
    const name = (value?.kind === "string" || value?.kind === "number") && value.asText().trim();
    if (name) return name.slice(0, NAME_LENGTH_MAX).toWellFormed();
  }
  return null;
}
