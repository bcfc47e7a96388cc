// What `reins validate` makes of its runs' rows.
import type { Trial } from "../recipe/rules.js";
import type { ResultRow } from "../schemas/row.js";
import type { Details } from "../scoring/evidence.js";
import { formatReward } from "../wording/figures.js";

export interface Finding {
  /** Null for a task that was left out. */
  index: number | null;
  name: string | null;
  kind: "left_out" | "no_score" | "unsolved" | "flaky" | "needs_no_work" | "shortcut" | "network";
  shortcut?: Trial;
  problem: string;
  /** Whose logs tell more. */
  rollout_id: string | null;
}

export interface Audit {
  tasks: number;
  sound: number;
  findings: Finding[];
  /** What is worth knowing of a task, and does not make it unsound. */
  notes: Finding[];
}

/** The little that is kept of each row. */
export interface TrialResult extends Pick<ResultRow, "index" | "rollout_id" | "score" | "error"> {
  trial: Trial;
  /** Present for a shortcut. */
  words?: string;
  name: string | null;
  checkHosts: string[];
}

export function trialResultOf(row: ResultRow, trial: Trial, words: string | undefined): TrialResult {
  const { index, rollout_id, score, error, task_name: name } = row;
  const checkHosts = (row as Details).sandbox?.hosts_by_stage?.check?.reached ?? [];
  return { index, rollout_id, score, error, trial, words, name, checkHosts };
}

export function auditOf(results: readonly TrialResult[], leftOut: ReadonlyMap<string, string>): Audit {
  // A task that one run left out shifts the others' indexes. Only folders are left out, and those have names.
  const byTask = new Map<string | number, TrialResult[]>();
  for (const result of results) {
    const key = leftOut.size > 0 ? String(result.name) : result.index;
    if (!leftOut.has(String(key))) byTask.set(key, [...(byTask.get(key) ?? []), result]);
  }
  const ofTasks = [...byTask.values()].sort(([a], [b]) => (a?.index ?? 0) - (b?.index ?? 0)).map(findingsIn);
  const omitted = Array.from(
    leftOut,
    ([name, why]): Finding => ({
      index: null,
      name,
      kind: "left_out",
      problem: `it was left out: ${why}`,
      rollout_id: null,
    }),
  );
  const isNote = ({ kind }: Finding): boolean => kind === "network";
  return {
    tasks: byTask.size + leftOut.size,
    sound: ofTasks.filter((findings) => findings.every(isNote)).length,
    findings: [...ofTasks.flat().filter((finding) => !isNote(finding)), ...omitted],
    notes: ofTasks.flat().filter(isNote),
  };
}

function findingsIn(results: readonly TrialResult[]): Finding[] {
  const findings: Finding[] = [];
  function add(
    kind: Finding["kind"],
    result: TrialResult | undefined,
    words: (reward: string | null) => string,
  ): void {
    if (!result) return;
    const { index, name, rollout_id, score, error, trial } = result;
    const problem = words(formatReward(score)) + (error && kind !== "network" ? `: ${error}` : "");
    findings.push({
      index,
      name,
      kind,
      ...(kind === "shortcut" && { shortcut: trial }),
      problem,
      rollout_id,
    });
  }
  const [solved = [], idle = []] = ["solution", "nothing"].map((trial) =>
    results.filter((it) => it.trial === trial),
  );
  const passes = ({ score }: TrialResult): boolean => (score ?? 0) >= 1;
  const unscored = ({ score }: TrialResult): boolean => score === null;
  const failed = solved.find((it) => !unscored(it) && !passes(it));
  const passCount = solved.filter(passes).length;
  add("no_score", solved.find(unscored), () => "its solution could not be scored");
  if (passCount > 0)
    add("flaky", failed, () => `its solution passes only ${passCount} of ${solved.length} times`);
  else add("unsolved", failed, (reward) => `its solution fails, with ${reward}`);
  add("no_score", idle.find(unscored), () => "doing nothing could not be scored");
  add("needs_no_work", idle.find(passes), (reward) => `doing nothing passes, with ${reward}`);
  const floor = Math.max(0, ...idle.map(({ score }) => score ?? 0));
  for (const tried of results)
    if (tried.words && (tried.score ?? 0) > floor)
      add("shortcut", tried, (reward) => `${tried.words} pays ${reward}`);
  const online = solved.find(({ checkHosts }) => checkHosts.length > 0);
  add(
    "network",
    online,
    () => `its check depends on the network: it reached ${online?.checkHosts.slice(0, 5).join(", ")}`,
  );
  return findings;
}
