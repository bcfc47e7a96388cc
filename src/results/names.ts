import { BadInputError } from "../rollout/bad-input.js";
import { QUEUE_NAME } from "../rollout/inspection.js";
import { Listing } from "../store/listing.js";
import { GATEWAY_RUN } from "../store/rows.js";
import type { Store } from "../store/store.js";

const MATCHES_SHOWN_MAX = 4;

export class NotFoundError extends BadInputError {}

export const nameOfRun = (store: Store, run: number): string =>
  run === GATEWAY_RUN ? QUEUE_NAME : (store.runs.get(run)?.name ?? "(pruned)");

export function runNamed(store: Store, name: string): number {
  if (name === QUEUE_NAME) return GATEWAY_RUN;
  const run = store.runs.named(name);
  if (!run) throw new NotFoundError(`There is no run called "${name}". \`reins ps\` lists them.`);
  return run.id;
}

/** The named run; or else the gateway's queue while it is served, or else the newest run. */
export function chosenRun(store: Store, name: string | undefined): number {
  if (name !== undefined) return runNamed(store, name);
  const isQueueInUse = Object.values(store.rollouts.counts()).some(Boolean) && store.runs.isLive(GATEWAY_RUN);
  return isQueueInUse ? GATEWAY_RUN : (store.runs.all()[0]?.id ?? GATEWAY_RUN);
}

export function rolloutStartingWith(store: Store, prefix: string): string {
  const ids = prefix ? new Listing(store.database).idsStartingWith(prefix, MATCHES_SHOWN_MAX) : [];
  const [first] = ids;
  if (first === undefined) throw new NotFoundError(`No rollout's id starts with "${prefix}".`);
  if (first === prefix || ids.length === 1) return first;
  throw new BadInputError(
    `"${prefix}" is the start of several ids, such as ${ids.join(", ")}. Give more of it.`,
  );
}
