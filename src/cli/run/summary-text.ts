import type { Estimate } from "../../results/estimate.js";
import type { Result, ResultRow } from "../../results/results.js";
import type { Summary } from "../../results/summary.js";
import { counted, shortId } from "../../rollout/wording.js";
import type { ModelTally } from "../../store/events.js";
import { lastLines, printableLine } from "../printable.js";

const TAIL_LINES_MAX = 8;
const LABEL_WIDTH = 14;

type Row = readonly [label: string, text: string];

export function summaryText(summary: Summary, usage: ModelTally | undefined): string {
  const rows: Row[] = [
    ["Rollouts", tally(summary)],
    ["Endings", listed([...summary.causes].sort(([, a], [, b]) => b - a))],
    ...scoreRows(summary),
    ["Model", usage ? usageText(usage) : ""],
    ["Retried", summary.retried > 0 ? `${counted(summary.retried, "rollout")} took more than one try` : ""],
    ["Leftovers", `${counted(summary.leftovers, "process", "processes")} stopped`],
    ...warnings(summary).map((warning): Row => ["WARNING", warning]),
  ];
  const table = rows
    .filter(([, text]) => text)
    .map(([label, text]) => `  ${label.padEnd(LABEL_WIDTH)}${text}`);
  return [...table, ...summary.failures.flatMap(failureLines), ...suspectLines(summary)].join("\n");
}

const listed = (counts: readonly (readonly [string, number])[]): string =>
  counts
    .filter(([, count]) => count > 0)
    .map(([name, count]) => counted(count, name, name))
    .join(", ");

function tally({ total, succeeded, agentFaults, infrastructureFaults, unfinished }: Summary): string {
  const parts = listed([
    ["succeeded", succeeded],
    ["failed by the agent", agentFaults],
    ["failed by the infrastructure", infrastructureFaults],
    ["not run", unfinished],
  ]);
  return `${total.toLocaleString("en-US")}: ${parts}`;
}

function usageText({ calls, failed_calls, prompt_tokens, completion_tokens }: ModelTally): string {
  const failed = failed_calls > 0 ? ` (${failed_calls} failed)` : "";
  const tokens = `${counted(prompt_tokens, "prompt token")}, ${counted(completion_tokens, "completion token")}`;
  return `${counted(calls, "call")}${failed}, ${prompt_tokens + completion_tokens > 0 ? tokens : "no tokens reported"}`;
}

function scoreRows({ reward, success, total }: Summary): Row[] {
  const estimate = reward ?? success;
  if (!estimate) return [["Score", `none: 0 of ${counted(total, "rollout")} could be scored`]];
  const format = (value: number): string => (reward ? value.toFixed(4) : `${(100 * value).toFixed(1)}%`);
  const { mean, standardError, count } = estimate;
  const error = standardError === null ? "" : ` ± ${format(standardError)} (standard error)`;
  const denominator = `over ${count.toLocaleString("en-US")} of ${counted(total, "rollout")}`;
  return [
    [reward ? "Mean reward" : "Success rate", `${format(mean)}${error} ${denominator}`],
    ...passRows(estimate),
  ];
}

const passRows = ({ passAt }: Estimate): Row[] =>
  passAt.map(({ k, chance, tasks }) => [`pass@${k}`, `${chance.toFixed(4)} over ${counted(tasks, "task")}`]);

function warnings({ unclean, reward, unrewarded, warnings }: Summary): string[] {
  const counts: [string, number][] = [
    ["cleanup not confirmed, so processes may still be running", unclean],
    ["succeeded without a reward, and left out of the mean", reward ? unrewarded : 0],
    ...warnings,
  ];
  return counts
    .filter(([, count]) => count > 0)
    .map(([warning, count]) => `${counted(count, "rollout")}: ${printableLine(warning)}`);
}

function failureLines({ row, report }: Result): string[] {
  const tail = typeof row.failed_script === "string" ? row[`${row.failed_script}_tail`] : report?.stderr_tail;
  return excerpt(row, printableLine(row.error ?? "", 400), tail);
}

function suspectLines({ suspectCheck }: Summary): string[] {
  const row = suspectCheck?.row;
  return row ? excerpt(row, "scored 0, as all did. Its check printed:", row.check_tail) : [];
}

const excerpt = ({ index, rollout_id }: ResultRow, remark: string, tail: unknown): string[] => [
  "",
  `  Task ${index} (rollout ${shortId(rollout_id)}): ${remark}`,
  ...lastLines(String(tail ?? ""), TAIL_LINES_MAX).map((line) => `    | ${line.slice(0, 200)}`),
];
