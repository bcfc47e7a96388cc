import { hash } from "node:crypto";
import { BadInputError } from "../errors/bad-input.js";
import { canonicalText } from "../json/canonical.js";
import { RawJson } from "../json/raw-json.js";
import { type Description, differencesBetween } from "../recipe/description.js";
import { decisiveRules } from "../recipe/rules.js";
import { fieldsOf } from "../recipe/task-fields.js";
import { runNamed } from "../runs/names.js";
import type { ComparedRun, CompareQuery, Comparison, TaskSide } from "../schemas/evaluation.js";
import { eachInTurn } from "../scope/in-turn.js";
import { type PairedScore, Pairing, type Side } from "../store/pairing.js";
import type { Run } from "../store/runs.js";
import type { Store } from "../store/store.js";
import { nameOfTask } from "./names.js";
import { previewOf } from "./rollout-status.js";
import { fieldOfResult } from "./rows.js";
import { summaryOf, usageOf } from "./summary.js";
import { SIGNIFICANCE, tTest } from "./t-test.js";

/** Of the tasks that got better, and of those that got worse. */
const CHANGED_SHOWN_MAX = 50;
/** If fewer tasks changed, a coin could have sent them all one way more often than one time in twenty. */
const CHANGED_FOR_SIGNIFICANCE_MIN = 6;
/** What is left between two means of the same scores, summed in another order. */
const ROUNDING = 1e-12;

/** One task's scores in one run, so far. */
interface Gathered {
  sum: number;
  scored: number;
  worst: PairedScore;
  best: PairedScore;
}

type Change = Omit<Comparison["changed"][number], "input_preview" | "task_name">;

export async function compareRuns(store: Store, query: CompareQuery): Promise<Comparison> {
  const [runA, runB] = [runNamed(store, query.a), runNamed(store, query.b)];
  const [a, b] = [compared(store, runA), compared(store, runB)];
  const pairing = new Pairing();
  const tally = new PairTally(originOf(store, runA) === originOf(store, runB));
  try {
    await addScores(store, runA, query.on, pairing, 0);
    await addScores(store, runB, query.on, pairing, 1);
    await eachInTurn(pairing.sorted(), (score) => tally.add(score));
  } finally {
    pairing.close();
  }
  const { squares, changes, ...figures } = tally.finish();
  if (figures.tasks === 0) {
    const unscored = [a, b].find(({ scored }) => scored === 0);
    throw new BadInputError(
      unscored
        ? `No rollout of "${unscored.name}" has a score, so there is nothing to compare.`
        : `No task has a score in both "${a.name}" and "${b.name}". If their tasks differ in some fields, pair them by one with --on FIELD.`,
    );
  }
  // A regraded run has no address for its model, which is no difference.
  const hasUrls = runA.regrades === null && runB.regrades === null;
  const test = tTest(figures.tasks, figures.difference, squares);
  const task = ({ a: side }: Change): Omit<Comparison["changed"][number], keyof Change> => {
    const input = store.results.of(side.rollout_id)?.input ?? "null";
    return { task_name: nameOfTask(runA, input), input_preview: previewOf(input) };
  };
  return {
    ...{ a, b, ...figures, ...test },
    could_be_noise:
      (test.p_value ?? 1) >= SIGNIFICANCE || figures.better + figures.worse < CHANGED_FOR_SIGNIFICANCE_MIN,
    changed: changes.map((change) => ({ ...task(change), ...change })),
    differences: differencesBetween(described(runA, hasUrls), described(runB, hasUrls)).map(
      ({ name, isFile, before, after }) => ({
        ...{ name, is_file: isFile },
        ...{ a: before ?? null, b: after ?? null },
      }),
    ),
  };
}

const compared = (store: Store, run: Run): ComparedRun => ({
  ...summaryOf(store, run),
  usage: usageOf(store, run),
});

/** The run whose agents made its outputs. */
function originOf(store: Store, { id, regrades }: Run): number {
  const source = regrades === null ? undefined : store.runs.get(regrades);
  return source ? originOf(store, source) : (regrades ?? id);
}

const described = ({ recipe, rules }: Run, hasUrl: boolean): Description => ({
  settings: { ...recipe.settings, ...decisiveRules(rules), model_url: hasUrl ? rules.model?.url : undefined },
  files: recipe.files,
});

function addScores(
  store: Store,
  run: Run,
  on: string | undefined,
  pairing: Pairing,
  side: Side,
): Promise<void> {
  let last = { input: "", key: "" };
  return eachInTurn(store.results.scoresInTaskOrder(run.id), (stored) => {
    const { score } = stored;
    if (score === null) return;
    if (stored.input !== last.input || on !== undefined) {
      const value = on === undefined ? new RawJson(stored.input) : fieldOfResult(store, run, stored, on);
      if (!value)
        throw new BadInputError(
          `Task ${stored.task_index} of "${run.name}" has no field "${on}"${fieldsOf(new RawJson(stored.input))}.`,
        );
      // A table gives every id as text, so 7 and "7" are one task.
      const text = value.kind === "string" && on !== undefined ? value.asText() : canonicalText(value);
      last = { input: stored.input, key: hash("sha256", text, "base64").slice(0, 20) };
    }
    pairing.add({
      key: last.key,
      side,
      index: stored.task_index,
      sample: stored.sample,
      score,
      id: stored.id,
    });
  });
}

/** Takes scores grouped by task, and holds one task's sums at a time. */
class PairTally {
  readonly #figures = {
    tasks: 0,
    only_in_a: 0,
    only_in_b: 0,
    mean_a: 0,
    mean_b: 0,
    difference: 0,
    better: 0,
    worse: 0,
    squares: 0,
  };
  readonly #changes: Record<"better" | "worse", Change[]> = { better: [], worse: [] };
  #key: string | undefined;
  #sides: (Gathered | undefined)[] = [];

  #last: PairedScore | undefined;
  /** The one sample whose score rose most, and the one whose score fell most. */
  #moved: Partial<Record<"better" | "worse", [a: PairedScore, b: PairedScore]>> = {};

  /** With `hasSameOutputs`, a sample is the same work in both runs. */
  constructor(private readonly hasSameOutputs: boolean) {}

  add(score: PairedScore): void {
    if (score.key !== this.#key) this.#closeTask();
    const last = this.#last;
    this.#last = score;
    if (this.hasSameOutputs && last?.index === score.index && last.sample === score.sample) {
      const kind = score.score > last.score ? "better" : "worse";
      const [a, b] = this.#moved[kind] ?? [score, score];
      if (Math.abs(score.score - last.score) > Math.abs(b.score - a.score)) this.#moved[kind] = [last, score];
    }
    this.#key = score.key;
    const side = this.#sides[score.side] ?? { sum: 0, scored: 0, worst: score, best: score };
    this.#sides[score.side] = {
      sum: side.sum + score.score,
      scored: side.scored + 1,
      worst: score.score < side.worst.score ? score : side.worst,
      best: score.score > side.best.score ? score : side.best,
    };
  }

  finish(): Record<
    "tasks" | "only_in_a" | "only_in_b" | "mean_a" | "mean_b" | "difference" | "better" | "worse" | "squares",
    number
  > & { changes: Change[] } {
    this.#closeTask();
    const { tasks, mean_a, mean_b, difference } = this.#figures;
    return {
      ...this.#figures,
      ...{
        mean_a: mean_a / tasks,
        mean_b: mean_b / tasks,
        difference: Math.abs(difference) < ROUNDING ? 0 : difference,
      },
      changes: [...largest(this.#changes.better), ...largest(this.#changes.worse)],
    };
  }

  #closeTask(): void {
    const [a, b] = this.#sides;
    const figures = this.#figures;
    const moved = this.#moved;
    [this.#sides, this.#moved] = [[], {}];
    if (!a || !b) {
      figures.only_in_a += Number(a !== undefined);
      figures.only_in_b += Number(b !== undefined);
      return;
    }
    const [meanA, meanB] = [a.sum / a.scored, b.sum / b.scored];
    const difference = Math.abs(meanB - meanA) <= ROUNDING * Math.abs(meanA) ? 0 : meanB - meanA;
    // Welford's method, which stays exact when every difference is the same.
    const step = difference - figures.difference;
    figures.difference += step / ++figures.tasks;
    figures.squares += step * (difference - figures.difference);
    figures.mean_a += meanA;
    figures.mean_b += meanB;
    if (difference === 0) return;

    const kind = difference > 0 ? "better" : "worse";
    const sideOf = ({ sum, scored }: Gathered, shown: PairedScore): TaskSide => ({
      index: shown.index,
      mean: sum / scored,
      scored,
      rollout_id: shown.id,
    });
    figures[kind]++;
    const changes = this.#changes[kind];
    const [ofA, ofB] = moved[kind] ?? (difference > 0 ? [a.worst, b.best] : [a.best, b.worst]);
    changes.push({ difference, a: sideOf(a, ofA), b: sideOf(b, ofB) });
    if (changes.length > 10 * CHANGED_SHOWN_MAX) this.#changes[kind] = largest(changes);
  }
}

const largest = (changes: Change[]): Change[] =>
  changes
    .sort((x, y) => Math.abs(y.difference) - Math.abs(x.difference) || x.a.index - y.a.index)
    .slice(0, CHANGED_SHOWN_MAX);
