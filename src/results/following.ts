// What takes more than one request of an `Inspection`, on a state folder or through a gateway alike.

import type { Inspection, ListQuery, RolloutDetail, RolloutSummary } from "../schemas/inspection.js";
import type { LogName } from "../schemas/logs.js";
import type { State } from "../schemas/states.js";
import type { Step } from "../schemas/steps.js";
import { pause } from "../scope/deadline.js";

const PAGE_LENGTH_MAX = 1000;
const ASK_EVERY_MS = 100;
const STATES_IN_ORDER: State[] = ["running", "failed", "succeeded", "queuing"];

/** As many as `limit`, over any number of pages. Unless the query orders them, running and failed ones come first. */
export async function firstRollouts(
  inspection: Inspection,
  { limit, ...query }: ListQuery & { limit: number },
): Promise<RolloutSummary[]> {
  const rollouts: RolloutSummary[] = [];
  for (const state of query.state || query.sort || query.search ? [query.state] : STATES_IN_ORDER) {
    for (let cursor: string | null | undefined; cursor !== null && rollouts.length < limit; ) {
      const wanted = Math.min(limit - rollouts.length, PAGE_LENGTH_MAX);
      const page = await inspection.list({ ...query, state, cursor, limit: wanted });
      rollouts.push(...page.items);
      cursor = page.cursor;
    }
  }
  return rollouts;
}

/** Its whole conversation so far. */
export async function* stepsOf(inspection: Inspection, { id }: RolloutDetail): AsyncGenerator<Step> {
  for (let offset = 0; ; ) {
    const { steps, next_offset } = await inspection.steps(id, offset, { exact: true });
    if (steps.length === 0) return;
    yield* steps;
    offset = next_offset;
  }
}

/** A log from its start: what there is so far or, if it `follows`, until nothing more can come. */
export async function* logParts(
  inspection: Inspection,
  id: string,
  name: LogName,
  follows: boolean,
): AsyncGenerator<{ bytes: Buffer; isTail: boolean }> {
  for (let offset = 0; ; ) {
    const chunk = await inspection.log(id, name, offset, { exact: true });
    const isEmpty = chunk.next_offset === chunk.offset;
    if (!isEmpty) yield { bytes: Buffer.from(chunk.base64, "base64"), isTail: chunk.is_tail };
    offset = chunk.next_offset;
    if (chunk.is_complete || (isEmpty && !follows)) return;
    if (isEmpty) await pause(ASK_EVERY_MS);
  }
}

/** The rollout once it has stopped, or as it is after `waitMs`. Undefined if its trainer has deleted it. */
export async function whenStopped(
  inspection: Inspection,
  id: string,
  waitMs: number,
): Promise<RolloutDetail | undefined> {
  for (const deadline = performance.now() + waitMs; ; await pause(ASK_EVERY_MS)) {
    const rollout = await inspection.detail(id, { exact: true }).catch((error: { code?: string }) => {
      if (error.code !== "REINS_BAD_INPUT") throw error;
    });
    if (!rollout) return undefined;
    if (rollout.status !== "stopping" || performance.now() >= deadline) return rollout;
  }
}
