import type { Store } from "../store/store.js";

/**
 * Says that a rollout could not reach its gateway at that time. Unless it has called its model since, a call may
 * have failed unseen. `hasModelUrl` is of the gateway's own model. Only inside a write.
 */
export function noteOutage(store: Store, id: string, atMs: number, hasModelUrl: boolean): void {
  const head = store.rollouts.head(id);
  const rules = head?.state === "running" ? store.runs.get(head.run)?.rules : undefined;
  if (!rules || !(rules.model || rules.judge || hasModelUrl || store.models.all().length > 0)) return;
  store.events.amendActivity(id, (activity) => {
    if ((activity.answeredAtMs ?? 0) <= atMs) activity.isCutOff = true;
  });
}
