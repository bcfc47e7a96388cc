// A rollout and its outcome in words.
import type { RolloutDetail, RolloutSummary } from "../schemas/inspection.js";
import { REASON_WORDS } from "../scoring/reasons.js";
import { counted } from "./figures.js";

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
