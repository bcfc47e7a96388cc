import { BadInputError } from "../errors/bad-input.js";
import { RawJson } from "../json/raw-json.js";
import { fieldsOf } from "../recipe/task-fields.js";
import type { GroupFigures } from "../schemas/evaluation.js";
import type { FullSummary } from "../schemas/summary.js";
import { eachInTurn } from "../scope/in-turn.js";
import { addScore, NO_SCORES, type TaskGroup, type TaskScores } from "../scoring/task-scores.js";
import type { StoredScore } from "../store/results.js";
import type { Run } from "../store/runs.js";
import type { Store } from "../store/store.js";
import { counted } from "../wording/figures.js";
import { estimate } from "./estimate.js";
import { fieldOfResult } from "./rows.js";

const VALUES_MAX = 10_000;
const VALUES_LENGTH_MAX = 16 * 1024 * 1024;
const NO_VALUE = "(none)";

/** The rollouts that share one value, which come in task order. */
class Part {
  readonly #groups = new Map<string, TaskGroup>();
  readonly #named = new Map<string, { sum: number; count: number }>();
  readonly #counts = { total: 0, leftOut: 0, truncated: 0, refused: 0 };
  #task: { index: number; scores: TaskScores } = { index: -1, scores: NO_SCORES };

  add(stored: StoredScore, report: ReturnType<Store["endings"]["reportOf"]>): void {
    const counts = this.#counts;
    counts.total++;
    counts.leftOut += Number(stored.fault === "infrastructure");
    counts.truncated += Number(Boolean(report?.details.truncated_calls));
    counts.refused += Number(Boolean(report?.details.refused_calls));
    const { score } = stored;
    if (score === null) return;
    for (const [name, value] of Object.entries(report?.rewards ?? {})) {
      const { sum, count } = this.#named.get(name) ?? { sum: 0, count: 0 };
      this.#named.set(name, { sum: sum + value, count: count + 1 });
    }
    if (stored.task_index !== this.#task.index) this.#closeTask();
    this.#task = {
      index: stored.task_index,
      scores: addScore(this.#task.scores, score),
    };
  }

  /** By the whole run's measure, so that its parts can be compared. */
  figures({ measure }: FullSummary, samples: number): GroupFigures {
    this.#closeTask();
    const { leftOut, ...counts } = this.#counts;
    const score = estimate({
      groups: [...this.#groups.values()],
      measure,
      leftOut,
      samples,
    });
    const rewards = Array.from(this.#named, ([name, { sum, count }]) => [
      name,
      { mean: sum / score.scored, count },
    ]);
    return { ...score, ...counts, rewards: Object.fromEntries(rewards) };
  }

  #closeTask(): void {
    const { scores } = this.#task;
    this.#task = { index: -1, scores: NO_SCORES };
    if (scores.scored === 0) return;
    const key = `${scores.scored} ${scores.passes}`;
    const group = this.#groups.get(key) ?? { ...scores, tasks: 0, score_sum: 0, task_square_sum: 0 };
    group.tasks++;
    group.score_sum += scores.score_sum;
    group.task_square_sum += scores.score_sum ** 2;
    this.#groups.set(key, group);
  }
}

/** A run's figures for each value of a field. */
export async function breakdownOf(
  store: Store,
  run: Run,
  summary: FullSummary,
  field: string,
): Promise<Record<string, GroupFigures>> {
  const parts = new Map<string, Part>();
  const needsReports = summary.truncated + summary.refused + Object.keys(summary.rewards).length > 0;
  let [length, isKnown, anInput] = [0, false, ""];
  await eachInTurn(store.results.scoresInTaskOrder(run.id), (stored) => {
    const found = fieldOfResult(store, run, stored, field);
    const value = found && found.kind !== "null" ? found.asText() : NO_VALUE;
    [isKnown, anInput] = [isKnown || found !== undefined, stored.input];
    const part = parts.get(value) ?? new Part();
    if (!parts.has(value)) {
      length += value.length;
      if (parts.set(value, part).size > VALUES_MAX || length > VALUES_LENGTH_MAX)
        throw new BadInputError(
          `"${field}" has more than ${counted(VALUES_MAX, "value")}, or very long ones. \`reins export\` gives each task's scores.`,
        );
    }
    part.add(stored, needsReports ? store.endings.reportOf(stored.id) : undefined);
  });
  if (anInput && !isKnown)
    throw new BadInputError(
      `No task of "${run.name}" has the field "${field}"${fieldsOf(new RawJson(anInput))}.`,
    );
  return Object.fromEntries(
    Array.from(parts, ([value, part]) => [value, part.figures(summary, run.samples)]),
  );
}
