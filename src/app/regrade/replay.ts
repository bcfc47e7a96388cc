import type { Agent, AgentEnding, AgentStage } from "../../agents/agent.js";
import { logParts } from "../../results/following.js";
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
  "judge_failed",
] as const;

/** What the new check reads. */
export type Needs = Record<"stdout" | "stderr" | "diff", boolean>;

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
    for (const name of ["stdout", "stderr", "diff"] as const) {
      const isWhole = await copyLog(inspection, earlier, name, stage);
      if (!isWhole && needs[name])
        return lacking(`the check needs its ${name === "diff" ? "work" : name}, which was not saved whole`);
    }
    const patch = details.diff_bytes && needs.diff ? stage.log("diff") : undefined;
    try {
      if (patch) await stage.editWork((folder) => applyWork(patch.path, folder, stage.scope));
    } catch (cause) {
      return lacking(`its saved work does not fit the folder that setup has now made: ${messageOf(cause)}`);
    }
    const diff_file = details.diff_file && stage.log("diff").path;
    return { ...ending, failure: failureOf(earlier), details: { ...ending.details, diff_file } };
  };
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
