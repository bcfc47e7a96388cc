// Patches as SWE-bench's harness reads them.
import { readFileSync } from "node:fs";
import { BadInputError } from "../errors/bad-input.js";
import type { ResultRow } from "../schemas/row.js";
import { logPath, logSize } from "../store/logs.js";
import type { Run } from "../store/runs.js";
import type { Store } from "../store/store.js";

/** Before anything is printed. The harness keeps one patch for each instance, and would drop the others in silence. */
export function requirePredictions({ name, recipe, samples }: Run, where: readonly string[] = []): void {
  if (!recipe.settings.save_work)
    throw new BadInputError(`"${name}" has no patches. Run it again with --save-work.`);
  if (samples > 1 && where.filter((condition) => condition.startsWith("sample=")).length !== 1)
    throw new BadInputError(
      `"${name}" has ${samples} samples of each task. Choose one, as with --where sample=0.`,
    );
}

/** None for a rollout whose agent was kept from finishing, since the harness would count an empty patch as a failure. */
export function* predictions(store: Store, run: Run, row: ResultRow): Generator<object> {
  const { rollout_id: id, index, input, task_name, diff_bytes = 0, score, reason } = row;
  if (score === null && !(row.diff_file && /^(check|judge)_/.test(reason ?? ""))) return;
  const instance_id = input.get("instance_id")?.asText() ?? task_name;
  if (instance_id === null) throw new BadInputError(`Task ${index} has no instance_id, and no name.`);
  const isCapped = (row.capped_logs as string[] | undefined)?.includes("diff");
  if (isCapped || (logSize(store.folder, id, "diff") ?? 0) !== diff_bytes)
    throw new BadInputError(`The patch of ${instance_id} was not kept whole, because of a cap on logs.`);
  yield {
    instance_id,
    model_name_or_path: run.rules.model?.name ?? run.name,
    model_patch: diff_bytes ? readFileSync(logPath(store.folder, id, "diff"), "utf8") : "",
  };
}
