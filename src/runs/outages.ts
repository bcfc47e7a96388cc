// What it means for a rollout that its gateway was away. All of this is only for use inside a write.

import type { OutageEvidence } from "../schemas/claim.js";
import { addOutage } from "../scoring/activity.js";
import type { Store } from "../store/store.js";

/** `hasModelUrl` is of the gateway's own model. */
export function takeOutageEvidence(
  store: Store,
  id: string,
  { outage_ms_ago, call_trouble }: OutageEvidence,
  receivedAtMs: number,
  hasModelUrl: boolean,
): void {
  if (outage_ms_ago !== undefined) noteUnseenCalls(store, id, receivedAtMs - outage_ms_ago, hasModelUrl);
  // A call that was sent twice may have been counted twice against a cap.
  if (call_trouble === "lost" || (call_trouble && store.activities.of(id).cap))
    store.activities.amend(id, (activity) => addOutage(activity, Number.MAX_SAFE_INTEGER));
}

/** For a gateway that is starting. A Job outlives its controller, so nobody else may have seen this outage. */
export function noteOutage(store: Store, id: string, atMs: number, hasModelUrl: boolean): void {
  if (store.claims.outlivesController(id)) noteUnseenCalls(store, id, atMs, hasModelUrl);
}

function noteUnseenCalls(store: Store, id: string, atMs: number, hasModelUrl: boolean): void {
  const head = store.rollouts.head(id);
  const rules = head?.state === "running" ? store.runs.get(head.run)?.rules : undefined;
  if (rules && (rules.model || rules.judge || hasModelUrl || store.models.all().length > 0))
    store.activities.amend(id, (activity) => addOutage(activity, atMs));
}
