import type { FullSummary, Group, Usage } from "../../schemas/summary.js";
import { reasonInWords } from "../../scoring/reasons.js";
import { costInWords, counted, formatCount, formatScore, meanInWords } from "../../wording/figures.js";
import { shortId, taskInWords } from "../../wording/rollout.js";
import { warningsOf } from "../../wording/run.js";
import { lastLines, printableLine } from "../printable.js";

const TAIL_LINES_MAX = 8;
const GROUPS_SHOWN_MAX = 5;
const LABEL_WIDTH = 14;

type Row = readonly [label: string, text: string | false];

export function summaryText(summary: FullSummary): string {
  const { causes, usage, replaced, leftovers } = summary;
  const reasons = (fault: string): string =>
    listed(
      summary.reasons
        .filter((each) => each.fault === fault)
        .map(({ reason, count }) => [`(${reasonInWords(reason)})`, count]),
    );
  const rows: Row[] = [
    ["Rollouts", tally(summary)],
    ["Endings", listed(causes.map(({ cause, count }) => [cause || "not started", count]))],
    ...scoreRows(summary),
    ["Left out", reasons("infrastructure")],
    [
      "Model",
      usage.calls + usage.judge_calls > 0 || (summary.model !== null && summary.regrades === null)
        ? usageText(usage)
        : "",
    ],
    ...trainingRows(summary),
    [
      "Retried",
      replaced > 0 &&
        `${counted(replaced, "earlier try", "earlier tries")}, in no other figure but the model's`,
    ],
    ["Leftovers", `${counted(leftovers, "process", "processes")} stopped`],
    ...warningsOf(summary).map((warning): Row => ["WARNING", printableLine(warning, 300)]),
  ];
  const table = rows
    .filter(([, text]) => text)
    .map(([label, text]) => `  ${`${label} `.padEnd(LABEL_WIDTH)}${text}`);
  const groups = summary.last_lines.filter(({ example }) => example?.line).slice(0, GROUPS_SHOWN_MAX);
  return [...table, ...groups.flatMap(excerpt)].join("\n");
}

const listed = (counts: readonly (readonly [string, number])[]): string =>
  counts
    .filter(([, count]) => count > 0)
    .map(([name, count]) => counted(count, printableLine(name), printableLine(name)))
    .join(", ");

function tally({ total, succeeded, failed, running, agent_faults, cut_short, is_live }: FullSummary): string {
  const parts = listed([
    ["succeeded", succeeded],
    ["failed by the agent", agent_faults],
    ["failed by the infrastructure", failed - agent_faults - cut_short],
    ["interrupted", cut_short],
    ["running", is_live ? running : 0],
    ["not run", total - succeeded - failed - (is_live ? running : 0)],
  ]);
  return `${formatCount(total)}: ${parts}`;
}

function usageText(usage: Usage): string {
  const { calls, failed_calls, prompt_tokens, completion_tokens, cached_tokens, judge_calls, control_calls } =
    usage;
  const failed = failed_calls > 0 ? ` (${failed_calls} failed)` : "";
  const cached = cached_tokens > 0 ? ` (${formatCount(cached_tokens)} cached)` : "";
  const tokens = `${counted(prompt_tokens, "prompt token")}${cached}, ${counted(completion_tokens, "completion token")}`;
  return [
    `${counted(calls, "call")}${failed}, ${prompt_tokens + completion_tokens > 0 ? tokens : "no tokens reported"}`,
    usage.cost !== null && `cost ${costInWords(usage)}`,
    judge_calls > 0 && `${counted(judge_calls, "call")} to the judge`,
    control_calls > 0 && counted(control_calls, "control call"),
  ]
    .filter(Boolean)
    .join("; ");
}

function trainingRows({ training, tasks }: FullSummary): Row[] {
  if (!training) return [];
  const { samples, sequences, broke_in_answer, broke_in_history, tasks_without_signal: uniform } = training;
  const breaks = listed([
    ["in an answer, which came back as other tokens", broke_in_answer],
    ["in the history, which the agent rewrote", broke_in_history],
  ]);
  return [
    ["Training", samples > 0 && `${counted(samples, "call")} merged into ${counted(sequences, "sequence")}`],
    ["Prefix broke", breaks],
    [
      "No signal",
      uniform > 0 &&
        `${formatCount(uniform)} of ${counted(tasks, "task")}, whose samples all scored the same`,
    ],
  ];
}

function scoreRows(summary: FullSummary): Row[] {
  const {
    measure,
    mean,
    scored,
    total,
    tasks,
    left_out,
    mean_with_left_out_as_zero: floor,
    pass_at,
    rewards,
  } = summary;
  if (mean === null) return [["Score", `none: 0 of ${counted(total, "rollout")} could be scored`]];
  const denominator = `over ${formatCount(scored)} of ${counted(total, "rollout")}`;
  const error = summary.standard_error === null ? "" : " (standard error)";
  return [
    [measure === "reward" ? "Mean reward" : "Success rate", `${meanInWords(summary)}${error} ${denominator}`],
    [
      "",
      left_out > 0 && `${formatScore(floor ?? 0, measure)} with the ${formatCount(left_out)} left out as 0`,
    ],
    ...pass_at.map(
      ({ k, chance }): Row => [`pass@${k}`, `${chance.toFixed(4)} over ${counted(tasks, "task")}`],
    ),
    ...Object.entries(rewards).map(
      ([name, each]): Row => [
        `  ${printableLine(name, 40)}`,
        formatScore(each.mean, "reward") +
          (each.count < scored ? ` (${counted(scored - each.count, "rollout")} without it, as 0)` : ""),
      ],
    ),
  ];
}

/** One line, for while the run goes on. */
export function groupInWords({ reason, count, example }: Group): string {
  const who =
    count > 1
      ? `${counted(count, "rollout")} so far`
      : `Task ${example && printableLine(taskInWords(example) ?? "")}`;
  const what = [...new Set([example?.error, example?.line])].filter(Boolean).join(": ");
  return `${who} ${reason === null ? "scored 0" : "failed"}: ${printableLine(what, 300)}`;
}

function excerpt({ reason, count, example }: Group): string[] {
  if (!example) return [];
  const { id, index, error, tail } = example;
  const one =
    index === null ? `rollout ${shortId(id)}` : `task ${taskInWords(example)} (rollout ${shortId(id)})`;
  const how = reason === null ? "scored 0" : "failed";
  const who =
    count > 1
      ? `${counted(count, "rollout")} ${how} like ${one}`
      : `${one.replace(/^./, (first) => first.toUpperCase())} ${how}`;
  return [
    "",
    `  ${printableLine(who, 600)}: ${error ? printableLine(error, 400) : "it printed"}`,
    ...lastLines(tail, TAIL_LINES_MAX).map((line) => `    | ${line.slice(0, 200)}`),
  ];
}
