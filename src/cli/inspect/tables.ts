import type { RolloutSummary, RunSummary } from "../../rollout/inspection.js";
import { formatDuration, formatReward, runStatus, shortId } from "../../rollout/wording.js";
import { type Colour, table } from "../table.js";

const STATE_COLOURS: Record<string, Colour> = {
  running: "cyan",
  succeeded: "green",
  failed: "red",
  interrupted: "yellow",
};

export const runsTable = (runs: readonly RunSummary[]): string =>
  table(runs, [
    { title: "RUN", value: (run) => run.name },
    { title: "STATUS", value: runStatus, colour: (run) => STATE_COLOURS[runStatus(run)] },
    { title: "DONE", value: (run) => `${run.succeeded + run.failed}/${run.total}`, isNumeric: true },
    { title: "RUNNING", value: (run) => run.running, isNumeric: true },
    {
      title: "FAILED",
      value: (run) => run.failed,
      colour: (run) => (run.failed ? "red" : undefined),
      isNumeric: true,
    },
    { title: "REWARD", value: (run) => formatReward(run.mean_reward), isNumeric: true },
    {
      title: "LEFT",
      value: (run) => run.seconds_left && formatDuration(run.seconds_left * 1000),
      isNumeric: true,
    },
  ]);

function timeOf({ duration_ms, state, started_at }: RolloutSummary, now: number): string | null {
  const ms = state === "running" && started_at ? (now - started_at) * 1000 : duration_ms;
  return ms === null ? null : formatDuration(Math.max(ms, 0));
}

export const rolloutsTable = (rollouts: readonly RolloutSummary[], now: number): string =>
  table(rollouts, [
    { title: "ID", value: ({ id }) => shortId(id) },
    { title: "TASK", value: ({ index }) => index, isNumeric: true },
    {
      title: "STATE",
      value: ({ state, is_cancelling }) => (is_cancelling ? "stopping" : state),
      colour: ({ state }) => STATE_COLOURS[state],
    },
    { title: "CAUSE", value: ({ cause }) => cause },
    { title: "REWARD", value: ({ reward }) => formatReward(reward), isNumeric: true },
    { title: "TIME", value: (rollout) => timeOf(rollout, now), isNumeric: true },
    {
      title: "ERROR OR INPUT",
      value: ({ error, input_preview }) => error ?? input_preview,
      colour: ({ error }) => (error ? undefined : "dim"),
    },
  ]);
