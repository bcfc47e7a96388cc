// How figures and outcomes are put into words, by the commands and the dashboard alike.
import type { ComparedRun, Comparison } from "../schemas/evaluation.js";
import type { RolloutDetail, RolloutSummary } from "../schemas/inspection.js";
import type { Cost, FullSummary, Score } from "../schemas/summary.js";
import { REASON_WORDS } from "../scoring/reasons.js";

/** A controller syncs at least three times a lease, which is a minute by default. */
export const SILENT_AFTER_SECONDS = 60;

/** `12,345`. The first `toLocaleString` would take longer than a short run's rollouts do. */
export const formatCount = (count: number): string =>
  String(count).replace(/\B(?<!\.\d*)(?=(\d{3})+\b)/g, ",");

export const counted = (count: number, noun: string, plural = `${noun}s`): string =>
  `${formatCount(count)} ${count === 1 ? noun : plural}`;

/** `850ms`, `12.3s`, `4m 05s`, `2h 07m` or `7d`. */
export function formatDuration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)}ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)}s`;
  if (ms >= 2 * 86_400_000) return `${Math.round(ms / 86_400_000)}d`;
  const seconds = Math.round(ms / 1000);
  const [amount, large, small] = seconds < 3600 ? [seconds, "m", "s"] : [Math.round(seconds / 60), "h", "m"];
  return `${Math.floor(amount / 60)}${large} ${String(amount % 60).padStart(2, "0")}${small}`;
}

/** In local time, such as `2026-03-01 14:05:00`. */
export const formatTime = (seconds: number): string => new Date(seconds * 1000).toLocaleString("sv");

export function formatBytes(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  const amount = bytes / 1024 ** power;
  return `${amount.toFixed(power > 0 && amount < 10 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** Four decimals, or four digits of a smaller number. Whole digits are never dropped, and only 1 reads as 1. */
export function formatReward(reward: number | null): string | null {
  if (reward === null) return null;
  const rounded = Number(Math.abs(reward) < 0.1 ? reward.toPrecision(4) : reward.toFixed(4));
  return String(rounded === 1 && 1 - reward > 1e-12 ? 0.9999 : rounded);
}

export function formatScore(value: number, measure: Score["measure"]): string {
  if (measure === "success") return `${(100 * value).toFixed(1)}%`;
  return value !== 0 && Math.abs(value) < 0.0001 ? value.toExponential(2) : value.toFixed(4);
}

/** With its standard error, if it has one. */
export function meanInWords({ mean, standard_error, measure }: Score): string {
  if (mean === null) return "none";
  return (
    formatScore(mean, measure) + (standard_error === null ? "" : ` ± ${formatScore(standard_error, measure)}`)
  );
}

/** In the unit that the price was given in, such as `0.062` or `at most 0.249`. Null without a price. */
export function costInWords({ cost, cost_is }: Cost): string | null {
  if (cost === null) return null;
  const figure = cost >= 1 ? cost.toFixed(2) : String(Number(cost.toPrecision(3)));
  return cost_is === "exact" ? figure : `${cost_is?.replace("_", " ")} ${figure}`;
}

/** A generated id is told apart by its start. One that a user chose is shown whole. */
export const shortId = (id: string): string => (/^[\da-f]{32}$/.test(id) ? id.slice(0, 8) : id);

/** As a command takes it. A bare number there is always a task's own, so a name that is one stands beside that. */
export function taskInWords({
  index,
  task_name,
}: {
  index: number | null;
  task_name: string | null;
}): string | null {
  if (task_name === null) return index === null ? null : String(index);
  if (index === null || task_name === String(index)) return task_name;
  return /^\d{1,7}(\.\d+)?$/.test(task_name) ? `${index} (named ${task_name})` : task_name;
}

/** An agent that ended well may still have answered wrongly. */
export const statusInWords = ({ status, score }: Pick<RolloutSummary, "status" | "score">): string =>
  status === "succeeded" && score !== null && score < 1 ? (score > 0 ? "partly right" : "wrong") : status;

/** For a list: the line that tells why, before the bare fact. */
export const whyInWords = ({
  error,
  last_line,
}: Pick<RolloutSummary, "error" | "last_line">): string | null =>
  last_line && error && !error.includes(last_line)
    ? `${last_line} (${error})`
    : (error ?? (last_line || null));

const CAUSE_WORDS: Record<string, string> = {
  timeout: "It ran out of time",
  memory: "It went over its memory limit",
  processes: "It went over its limit on processes",
  cancelled: "It was cancelled",
  shutdown: "It was stopped because Reins shut down",
  "spawn-failed": "It could not be started",
  lost: "Whatever was watching it died",
  capped: "It was stopped at its cap on model calls or tokens",
  completed: "It finished its turn and was closed",
};

const sentence = (words: string): string => `${words.charAt(0).toUpperCase()}${words.slice(1)}.`;

/** What became of a rollout, in sentences. */
export function inPlainWords(rollout: RolloutDetail): string {
  const { state, status, outcome, fault, reason, stage } = rollout;
  if (state === "queuing") return "It is waiting for a free slot.";
  if (status === "interrupted" && state === "running")
    return "Its run was killed while it was under way. --resume settles it.";
  if (status === "stopping") return "It was cancelled, and is being stopped.";
  if (state === "running") return stage && stage !== "agent" ? `Its ${stage} is running.` : "It is running.";
  const blame = fault === "infrastructure" ? ["This is not held against the agent, so it has no score."] : [];
  // What decided it comes first, since the agent's own ending may have been a good one.
  const isAgents =
    !reason ||
    outcome?.cause === reason ||
    /^agent_(exit|signal|timeout|memory|processes|lost|failed)$/.test(reason);
  const lead = isAgents
    ? []
    : [
        reason === "cancelled" || reason === "shutdown"
          ? `${CAUSE_WORDS[reason]}.`
          : sentence(REASON_WORDS[reason]),
      ];
  if (!outcome) return [lead[0] ?? `It ${state}, and no process's ending was reported.`, ...blame].join(" ");

  const { cause, exit_code, signal, leftovers, clean, ownership } = outcome;
  const end = signal ? `was ended by ${signal}` : exit_code === null ? "" : `exited with code ${exit_code}`;
  // A prompt alone starts no process.
  if (ownership === null && leftovers === 0) {
    const ended = exit_code === 0 ? "The model answered" : (CAUSE_WORDS[cause] ?? "The model gave no answer");
    return [...lead, `${ended}.`, ...blame].join(" ");
  }
  const first =
    cause === "completed" && rollout.failure ? "Its turn failed, and it was closed" : CAUSE_WORDS[cause];
  const own = first
    ? `${first}${end && `, and then ${end}`}.`
    : `${isAgents ? "It" : "The agent"} ${end || "ended"}.`;
  const sentences = [...lead, own];
  if (leftovers)
    sentences.push(`Reins stopped ${counted(leftovers, "leftover process", "leftover processes")}.`);
  if (!clean) sentences.push("Cleanup was not confirmed: some of its processes may still be running.");
  else
    sentences.push(
      ownership === "process-group" ? "Its process group is empty." : "Nothing is left running.",
    );
  return [...sentences, ...blame].join(" ");
}

export const signed = (value: number, measure: Score["measure"]): string =>
  `${value > 0 ? "+" : ""}${formatScore(value, measure)}`;

/** What a comparison comes to, in a sentence or two. */
export function comparisonInWords({
  a,
  b,
  tasks,
  better,
  worse,
  difference,
  p_value,
  could_be_noise,
}: Comparison): string {
  if (better + worse === 0) return `Every task scored the same in ${a.name} and ${b.name}.`;
  if (difference === 0)
    return `Neither is better: ${counted(better + worse, "task")} changed, and the changes cancel out.`;
  const lead = `${b.name} scored ${difference > 0 ? "higher" : "lower"} than ${a.name}`;
  if (p_value === null) return `${lead}, but that could be noise: they have only one task in common.`;
  const chance = p_value < 0.001 ? "p < 0.001" : `p = ${p_value.toFixed(3)}`;
  if (!could_be_noise) return `${lead}, by more than chance would explain (${chance}).`;
  const why = p_value < 0.05 ? `only ${better + worse} of ${counted(tasks, "task")} changed` : chance;
  return `${lead}, but that could be noise (${why}). More tasks or samples would tell.`;
}

/** What one side of a comparison spent, over its whole run. */
export function spendingOf({
  usage,
  mean_duration_ms,
  regrades,
}: ComparedRun): Record<string, string | null> {
  const { calls, prompt_tokens, completion_tokens } = usage;
  return {
    "Mean time": mean_duration_ms === null ? null : formatDuration(mean_duration_ms),
    "Model calls":
      regrades === null ? (calls > 0 ? formatCount(calls) : null) : `none: it regrades ${regrades}`,
    "Tokens in": calls > 0 ? formatCount(prompt_tokens) : null,
    "Tokens out": calls > 0 ? formatCount(completion_tokens) : null,
    Cost: costInWords(usage),
  };
}

/** A rate and a reward can be told apart only as plain numbers. */
export const measureOf = ({ a, b }: Comparison): Score["measure"] =>
  a.measure === b.measure ? a.measure : "reward";

/** What a reader of the mean should know besides. */
export function warningsOf({
  unconfirmed,
  unrewarded,
  check_faults,
  truncated,
  refused,
  warnings,
}: FullSummary): string[] {
  const counts: [string, number][] = [
    ["cleanup not confirmed, so processes may still be running", unconfirmed],
    [
      "scored 0 because the check timed out, was killed or could not run; see that the agent is the cause",
      check_faults,
    ],
    ["succeeded without a reward, and counted as 0", unrewarded],
    ["had an answer truncated at its limit of tokens", truncated],
    ["had an answer that the model refused to give", refused],
    ...warnings.map(({ warning, count }): [string, number] => [warning, count]),
  ];
  return counts
    .filter(([, count]) => count > 0)
    .map(([warning, count]) => `${counted(count, "rollout")}: ${warning}`);
}

/** As they are typed into a shell. */
export const resumeFlags = (name: string): string =>
  `--resume --name ${/^[\p{L}\p{N}_.-]+$/u.test(name) ? name : `'${name.replaceAll("'", "'\\''")}'`}`;
