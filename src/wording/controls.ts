import type { CheckControl, Details } from "../scoring/evidence.js";
import { formatReward } from "./figures.js";

const SUBJECTS: Record<CheckControl["control"], string> = {
  hooks_alone: "its changes to the check's tools alone",
  work_alone: "its other work alone",
  untouched: "an untouched sandbox",
  without_leftovers: "its files without its processes",
  solution_hooks_alone: "the solution's changes to the check's tools alone",
  solution_without_leftovers: "the solution without its processes, as a share of its reward",
  solution_offline: "the solution with those hosts refused",
  untouched_offline: "an untouched sandbox with those hosts refused",
};

function inWords({ control, result }: CheckControl): string {
  const ofHosts = result ? "the check does without them" : "the check needs them";
  const found = result === null ? "no score" : control.endsWith("_offline") ? ofHosts : formatReward(result);
  return `${SUBJECTS[control]}: ${found}`;
}

/** What bears on whether a rollout's score was earned, by its label. Empty where there is nothing to say. */
export function proofOf({
  sandbox,
  check_controls = [],
  changed_tools = [],
  flag_reason = "",
}: Details): Record<string, string> {
  return {
    Flagged: flag_reason,
    Controls: check_controls.map(inWords).join("; "),
    Changed: changed_tools.join(", "),
    Reached: sandbox?.reached_hosts?.join(", ") ?? "",
  };
}
