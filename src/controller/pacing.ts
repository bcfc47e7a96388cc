import type { GatewayWatch } from "../client/gateway-watch.js";
import { pause } from "../scope/deadline.js";
import { deferred } from "../scope/deferred.js";
import type { Runner } from "./ports.js";

const STEP_MS = 250;
/** So many rollouts are always allowed. */
const LIMIT_MIN = 32;
/** In each step: until the gateway first falls behind, and afterwards. */
const [FIRST_GROWTH, LATER_GROWTH] = [1.25, 1.05];
/** A shorter delay only stops the growth. */
const BEHIND_MS = 500;
const SHRINKAGE = 0.8;

/** Lets more rollouts run while the gateway keeps up with their calls, and starts none while it is behind. */
export function paced(runner: Runner, watch: GatewayWatch, onFewer: (message: string) => void): Runner {
  let [running, limit, growth] = [0, LIMIT_MIN, FIRST_GROWTH];
  let [steppedAt, delayedMs] = [performance.now(), 0];
  let finished = deferred();

  function step(): void {
    if (performance.now() - steppedAt < STEP_MS) return;
    const lateMs = Math.max(watch.delayMs, watch.delayedMs - delayedMs);
    if (lateMs > BEHIND_MS && running > LIMIT_MIN) {
      if (growth === FIRST_GROWTH)
        onFewer(
          `Model calls are waiting for Reins with ${running} rollouts running, so it will start fewer at once.`,
        );
      [limit, growth] = [Math.max(LIMIT_MIN, Math.floor(running * SHRINKAGE)), LATER_GROWTH];
    } else if (lateMs === 0 && running >= limit) {
      limit = Math.ceil(running * growth);
    }
    [steppedAt, delayedMs] = [performance.now(), watch.delayedMs];
  }

  return {
    ...runner,
    async room(signal) {
      for (step(); running >= limit && !signal.aborted; step()) {
        finished = deferred();
        await Promise.race([finished.promise, pause(STEP_MS, signal)]);
      }
      return limit - running;
    },
    launch(ticket, claim) {
      const work = runner.launch(ticket, claim);
      running++;
      void work.finished.then(() => {
        running--;
        finished.resolve();
      });
      return work;
    },
  };
}
