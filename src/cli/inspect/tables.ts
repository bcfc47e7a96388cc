import type { RolloutSummary } from "../../schemas/inspection.js";
import { failedIn, finishedIn, type RunSummary } from "../../schemas/summary.js";
import { formatDuration, formatReward, formatTime, meanInWords } from "../../wording/figures.js";
import { shortId, statusInWords, taskInWords, whyInWords } from "../../wording/rollout.js";
import { type Colour, type Column, table } from "../table.js";

const STATUS_COLOURS: Record<string, Colour> = {
  running: "cyan",
  succeeded: "green",
  failed: "red",
  unconfirmed: "red",
  wrong: "yellow",
  stopping: "yellow",
  interrupted: "yellow",
};

export const runsTable = (runs: readonly RunSummary[]): string =>
  table(runs, [
    { title: "RUN", value: (run) => run.name },
    { title: "STATUS", value: (run) => run.status, colour: (run) => STATUS_COLOURS[run.status] },
    { title: "DONE", value: (run) => `${finishedIn(run)}/${run.total}`, isNumeric: true },
    {
      title: "RUNNING",
      value: (run) => (run.status === "interrupted" ? null : run.running),
      isNumeric: true,
    },
    {
      title: "FAILED",
      value: failedIn,
      colour: (run) => (failedIn(run) ? "red" : undefined),
      isNumeric: true,
    },
    {
      title: "SCORED",
      value: (run) => run.scored,
      colour: (run) => (run.left_out ? "yellow" : undefined),
      isNumeric: true,
    },
    { title: "MEAN", value: (run) => (run.mean === null ? null : meanInWords(run)), isNumeric: true },
    {
      title: "LEFT",
      value: (run) => run.seconds_left && formatDuration(run.seconds_left * 1000),
      isNumeric: true,
    },
    { title: "STARTED", value: (run) => run.created_at && formatTime(run.created_at).slice(0, -3) },
    {
      title: "MODEL AND AGENT",
      value: (run) => [run.model, run.agent].filter(Boolean).join(", ") || null,
      colour: () => "dim",
    },
  ]);

const SAMPLE_COLUMN: Column<RolloutSummary> = {
  title: "SAMPLE",
  value: ({ sample }) => sample,
  isNumeric: true,
};

export const rolloutsTable = (rollouts: readonly RolloutSummary[]): string =>
  table(rollouts, [
    { title: "ID", value: ({ id }) => shortId(id) },
    { title: "TASK", value: taskInWords },
    ...(rollouts.some(({ sample }) => sample) ? [SAMPLE_COLUMN] : []),
    {
      title: "STATUS",
      value: (rollout) =>
        rollout.status === "running" && (rollout.stage ?? "agent") !== "agent"
          ? `running ${rollout.stage}`
          : statusInWords(rollout),
      colour: (rollout) => STATUS_COLOURS[statusInWords(rollout)],
    },
    { title: "CAUSE", value: ({ cause }) => cause },
    { title: "SCORE", value: ({ score }) => formatReward(score), isNumeric: true },
    {
      title: "TIME",
      value: ({ elapsed_ms }) => (elapsed_ms === null ? null : formatDuration(elapsed_ms)),
      isNumeric: true,
    },
    {
      title: "ERROR OR INPUT",
      value: (rollout) => whyInWords(rollout) ?? rollout.input_preview,
      colour: (rollout) => (whyInWords(rollout) ? undefined : "dim"),
    },
  ]);
