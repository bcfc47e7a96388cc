import type { Logger } from "pino";
import { BadInputError } from "../errors/bad-input.js";
import { noteOutage } from "../runs/outages.js";
import { expireLeases } from "../runs/reports.js";
import { isDone } from "../runs/stopping.js";
import { GATEWAY_RUN } from "../store/rows.js";
import type { Store } from "../store/store.js";

const SWEEP_MS = 250;
/** A longer gap between sweeps means that the gateway itself was away, not its controllers. */
const ABSENCE_MS = 2000;

export interface Recovery {
  queuing: number;
  running: number;
  modelServers: number;
  isPaused: boolean;
  /** By a fresh start. */
  cancelled: number;
}

export interface Queue {
  /** Renews every lease, and from then on ends those that run out. */
  recover(options: { isFresh: boolean; hasModelUrl: boolean }): Promise<Recovery>;
  release(): void;
}

/** Takes charge of a state folder's queue, which one gateway has at a time. */
export function takeQueue(store: Store, log: Logger): Queue {
  const lock = store.runs.hold(GATEWAY_RUN);
  if (!lock) {
    throw new BadInputError(
      `Another gateway is serving ${store.folder}. Stop it, or choose another folder with --state.`,
    );
  }
  let sweeper: NodeJS.Timeout | undefined;
  return {
    async recover({ isFresh, hasModelUrl }) {
      const recovery = await store.write((): Recovery => {
        const cancelled = isFresh ? startAfresh(store) : 0;
        store.claims.renewAll();
        for (const run of store.runs.all().filter(({ is_served }) => is_served))
          for (const id of store.rollouts.ids(["running"], Number.MAX_SAFE_INTEGER, run.id))
            noteOutage(store, id, Date.now(), hasModelUrl);
        const { queuing, running } = store.rollouts.counts();
        const isPaused = store.models.pause() !== null;
        return { queuing, running, modelServers: store.models.all().length, isPaused, cancelled };
      });
      sweeper = sweepLeases(store, log);
      return recovery;
    },
    release() {
      clearInterval(sweeper);
      lock.release();
    },
  };
}

function startAfresh(store: Store): number {
  const cancelled = store.rollouts.abandonAll("cancelled: the gateway was started afresh");
  // What an earlier trainer left would be sampled from the next one's weights, and read by no one.
  for (const run of store.runs.all())
    if (run.id !== GATEWAY_RUN && run.is_served && !isDone(store, run))
      store.runs.stop(run.id, { reason: "interrupted", message: "the gateway was started afresh" });
  store.endings.restartLog();
  store.models.startAfresh();
  return cancelled;
}

function sweepLeases(store: Store, log: Logger): NodeJS.Timeout {
  let sweptAt = Date.now();
  async function sweep(): Promise<void> {
    const wasAway = Date.now() - sweptAt > ABSENCE_MS;
    if (wasAway) {
      await store.write(() => store.claims.renewAll());
    } else if (store.claims.hasExpired()) {
      const lost = await store.write(() => expireLeases(store));
      for (const id of lost) log.warn({ rollout_id: id }, "Lost: its controller's lease ran out");
    }
    sweptAt = Date.now();
  }
  return setInterval(
    () => sweep().catch((err: unknown) => log.error({ err }, "Cannot check the leases")),
    SWEEP_MS,
  );
}
