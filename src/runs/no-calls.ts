// Agents that all fail before their first model call lack something, such as a mount. Their zeros say nothing of the model.
import { lastLineOf } from "../scoring/last-line.js";
import { AGENT_FAILURES, isAmong, REASON_WORDS } from "../scoring/reasons.js";
import type { Report } from "../scoring/report.js";
import type { Run } from "../store/runs.js";
import type { Store } from "../store/store.js";
import { isDone } from "./stopping.js";

const FAILURES_MAX = 10;
/** Those with no score are among them, and they stop a run by themselves. */
const FAILURES_READ_MAX = 1000;

const hasAgentFailed = ({ reason, outcome }: Report): boolean =>
  isAmong(AGENT_FAILURES, reason) || (outcome?.cause === "exit" && outcome.exit_code !== 0);

/** Stops such a run, and takes its zeros back. Only inside the write that ended a rollout. */
export function stopIfNoAgentCalls(store: Store, run: Run, report: Report): void {
  if (report.state !== "failed" || !run.rules.model || run.regrades !== null) return;
  if (store.modelTallies.wasCalled(run.id) || store.rollouts.ids(["succeeded"], 1, run.id).length > 0) return;
  const mayStopEarly = run.rules.max_faults !== 0;
  if (!mayStopEarly && !isDone(store, run)) return;
  const failed = store.tries.failed(
    run.id,
    0,
    Number.MAX_SAFE_INTEGER,
    mayStopEarly ? FAILURES_READ_MAX : -1,
  );
  const scored = failed.flatMap((head) => {
    const ending = head.fault === "agent" ? store.endings.reportOf(head.id) : undefined;
    return ending ? [{ head, ending }] : [];
  });
  const last = scored.at(-1)?.ending;
  const isDue = scored.length >= FAILURES_MAX || run.stop?.reason === "no_calls" || isDone(store, run);
  if (!last || !isDue || !scored.every(({ ending }) => hasAgentFailed(ending))) return;
  for (const { head, ending } of scored) store.endings.withdrawScore(head, ending, "no_model_call");
  const said = [last.error, lastLineOf(last)].filter(Boolean).join(": ");
  store.runs.stop(run.id, {
    reason: "no_calls",
    message: `${REASON_WORDS.no_model_call} (the last: ${said})`,
  });
}
