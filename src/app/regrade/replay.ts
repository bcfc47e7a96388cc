import { pipeline } from "node:stream";
import { createGunzip } from "node:zlib";
import type { Agent, AgentEnding, AgentStage } from "../../agents/agent.js";
import { logParts } from "../../results/following.js";
import { decode } from "../../sandboxes/archive.js";
import { movedChanges } from "../../sandboxes/changes.js";
import { applyWork } from "../../sandboxes/saved-work.js";
import type { Inspection, RolloutDetail } from "../../schemas/inspection.js";
import { type LogName, TAIL_BYTES } from "../../schemas/logs.js";
import { messageOf } from "../../scope/message.js";
import { AGENT_FAILURES, CHECK_FAILURES, isAmong } from "../../scoring/reasons.js";
import { outcomeFromJson, unmeasuredOutcome } from "../../tree/outcome.js";

/** These say that the old check failed, and nothing of the agent. */
const OF_THE_CHECK = [
  ...CHECK_FAILURES,
  "check_broken",
  "check_not_started",
  "check_lost",
  "check_offline",
  "judge_failed",
] as const;

/** What the new check reads. */
export type Needs = Record<"stdout" | "stderr" | "work", boolean>;

/** Stands in for the agent: it puts back what the same task and sample printed and changed in another run. */
export function replayAgent(inspection: Inspection, runName: string, needs: Needs): Agent {
  return async (stage) => {
    const { index, sample } = await inspection.detail(stage.env.REINS_ROLLOUT_ID ?? "", { exact: true });
    const earlier = await inspection.detail(`${index}.${sample}`, { run: runName });
    const { outcome, fault, reason, error, details } = earlier;
    const ending: AgentEnding = {
      outcome: outcome
        ? { ...outcomeFromJson(outcome), clean: true }
        : unmeasuredOutcome("spawn-failed", true),
      details: { regraded_from: earlier.id, stop_reason: details.stop_reason },
    };
    if (!outcome || (fault === "infrastructure" && !isAmong(OF_THE_CHECK, reason)))
      return {
        ...ending,
        infrastructureFault: {
          reason: "no_score_before",
          message: `it had no score in ${runName}: ${error ?? "it never ended"}`,
        },
      };

    const lacking = (message: string): AgentEnding => ({
      ...ending,
      infrastructureFault: { reason: "not_saved", message },
    });
    const lastStep = (details.saved_work?.bytes.length ?? details.steps?.length ?? 1) - 1;
    if (stage.stepIndex > lastStep) return lacking("its agent never came to this step");
    for (const name of stage.stepIndex === 0 ? (["stdout", "stderr"] as const) : []) {
      const isWhole = await copyLog(inspection, earlier, name, stage);
      if (!isWhole && needs[name]) return lacking(`the check needs its ${name}, which was not saved whole`);
    }
    const hasWholeDiff = stage.stepIndex === 0 && (await copyLog(inspection, earlier, "diff", stage));
    if (needs.work && details.left_processes)
      return lacking("its check ran beside processes that it left or used, which cannot be saved");
    const problem = needs.work && (await restoreWork(inspection, earlier, stage, hasWholeDiff));
    if (problem) return lacking(problem);
    if (stage.stepIndex < lastStep) return { outcome: { ...ending.outcome, cause: "exit", exitCode: 0 } };
    const diff_file = details.diff_file && stage.log("diff").path;
    return { ...ending, failure: failureOf(earlier), details: { ...ending.details, diff_file } };
  };
}

/** Says what is wrong, if it cannot. */
async function restoreWork(
  inspection: Inspection,
  earlier: RolloutDetail,
  stage: AgentStage,
  hasWholeDiff: boolean,
): Promise<string | undefined> {
  const { saved_work, diff_bytes } = earlier.details;
  const notSaved = "the check needs its work, which was not saved whole";
  try {
    if (saved_work) {
      const { workdir, bytes } = saved_work;
      if (bytes.includes(null)) return notSaved;
      const start = bytes.slice(0, stage.stepIndex).reduce((sum: number, size) => sum + (size ?? 0), 0);
      const saved = savedBytes(inspection, earlier.id, start, start + (bytes[stage.stepIndex] ?? 0));
      const changes = decode(pipeline(saved, createGunzip(), () => {}));
      await stage.changes.restore(
        workdir === stage.changes.workdir ? changes : movedChanges(changes, workdir, stage.changes.workdir),
      );
    } else if (stage.stepIndex === 0) {
      // Format 2 has only a diff.
      if (!hasWholeDiff) return notSaved;
      if (diff_bytes)
        await stage.editWork((folder) => applyWork(stage.log("diff").path, folder, stage.scope));
    }
    return undefined;
  } catch (cause) {
    return `its saved work could not be put back: ${messageOf(cause)}`;
  }
}

async function* savedBytes(
  inspection: Inspection,
  id: string,
  start: number,
  end: number,
): AsyncGenerator<Buffer> {
  for (let offset = start; offset < end; ) {
    const bytes = Buffer.from((await inspection.log(id, "changes", offset)).base64, "base64");
    if (bytes.length === 0) throw new Error("it was removed, to keep the logs under their cap");
    yield bytes.subarray(0, end - offset);
    offset += bytes.length;
  }
}

/** Says whether all of it was still there. */
async function copyLog(
  inspection: Inspection,
  { id, details }: RolloutDetail,
  name: LogName,
  stage: AgentStage,
): Promise<boolean> {
  if (name === "diff" && !details.diff_file) return false;
  const log = stage.log(name);
  let isWhole = !details.capped_logs?.includes(name);
  for await (const { bytes, isTail } of logParts(inspection, id, name, false)) {
    log.write(bytes);
    // A tail starts at a whole character, so a full one can be a few bytes short.
    if (isTail && bytes.length > TAIL_BYTES - 4) isWhole = false;
  }
  return isWhole && (name !== "diff" || log.bytes === details.diff_bytes);
}

/** What the outcome cannot tell again: a cap, a refused request, or how a turn ended. */
function failureOf({ failure, fault, reason, error, outcome }: RolloutDetail): AgentEnding["failure"] {
  if (failure) return failure;
  const isOwn = fault === "agent" && !isAmong(OF_THE_CHECK, reason);
  if (!isOwn && outcome?.cause !== "capped") return null;
  return {
    reason: isAmong(AGENT_FAILURES, reason) ? reason : "agent_failed",
    message: (isOwn && error) || "it reached its cap",
  };
}
