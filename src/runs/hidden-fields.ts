import { RawJson } from "../json/raw-json.js";
import type { Store } from "../store/store.js";

/** The task as the agent may see it. A field is a name or a path, as in a placeholder. */
export function withoutFields(task: RawJson, fields: readonly string[]): RawJson {
  return fields.reduce((rest, field) => without(without(rest, [field]), field.split(".")), task);
}

function without(value: RawJson, [step = "", ...deeper]: readonly string[]): RawJson {
  const child = value.get(step);
  if (!child) return value;
  const rest = deeper.length > 0 ? without(child, deeper) : undefined;
  if (value.kind === "object") return value.with({ [step]: rest });
  // The other elements keep their places.
  return RawJson.of(value.elements().map((element, at) => (String(at) === step ? (rest ?? null) : element)));
}

/** Only inside a write. */
export function keepWholeTask(store: Store, id: string, task: RawJson): void {
  store.database.run("INSERT INTO whole_tasks SELECT seq, ? FROM rollouts WHERE id = ?", task.text, id);
}

/** Undefined if nothing of the rollout's task is hidden. */
export function wholeTaskOf(store: Store, id: string): RawJson | undefined {
  const sql = "SELECT input FROM whole_tasks JOIN rollouts ON seq = rollout WHERE id = ?";
  const row = store.database.get<{ input: string }>(sql, id);
  return row && new RawJson(row.input);
}
