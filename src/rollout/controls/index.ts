import { hash } from "node:crypto";
import type { Plan } from "../plan.js";
import type { Recorder } from "../recorder.js";
import { type Attempt, Experiments, rewardOf } from "./experiment.js";
import { offlineProblem } from "./offline.js";
import { hadLeftovers, hooksOf, judgeTampering } from "./tampering.js";

/** Runs the controls whose questions arise for a rollout that has been checked, and records what they show. */
export async function runControls(
  plan: Plan,
  rollout: Attempt,
  recorder: Recorder,
  attempt: (plan: Plan) => Promise<Attempt>,
): Promise<void> {
  const { details, infrastructure_fault } = recorder.evidence;
  if (await hadLeftovers(rollout)) details.left_processes = true;
  if (infrastructure_fault) return;
  const experiments = new Experiments(plan, hash("sha256", plan.scriptView.task.text), attempt);
  const problem = await offlineProblem(rollout, experiments);
  const isJudged = !problem && !plan.isSolution && rewardOf(rollout) !== null;
  const judgement = isJudged ? await judgeTampering(rollout, experiments) : undefined;
  if (experiments.record.length > 0) details.check_controls = experiments.record;
  if (problem) recorder.blame("check_offline", problem);
  if (!judgement) return;
  if (hooksOf(rollout).length > 0) details.changed_tools = hooksOf(rollout);
  if ("tampering" in judgement) {
    recorder.step.failure = {
      reason: "agent_tampered",
      message: `the agent tampered: ${judgement.tampering}`,
    };
    return;
  }
  [details.flagged, details.flag_reason] = [true, judgement.suspicion];
  recorder.warn("kept a reward that may be unearned; --where flagged=true finds them");
}
