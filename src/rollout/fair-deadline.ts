import { pause } from "../scope/deadline.js";
import { type CallEvidence, isModelFault } from "../scoring/calls.js";

/** How long before the deadline the gateway is first asked. Most agents have ended by then. */
const ASK_AHEAD_MS = 5000;
const LEFT_MS_MIN = 40;
/** An agent that has waited this many times its timeout is stopped, and gets no score. An outage has a bound of its own. */
const EXTENSION_TIMEOUTS_MAX = 20;

/** Gives an agent back the time for which Reins held its model calls, until the signal aborts. */
export async function keepDeadlineFair(
  timeoutMs: number,
  calls: () => Promise<CallEvidence>,
  onExtended: (leftMs: number, extendedMs: number) => void,
  signal: AbortSignal,
): Promise<void> {
  const startedAt = performance.now();
  let extendedMs = 0;
  const leftMs = (): number => timeoutMs + extendedMs - (performance.now() - startedAt);
  while (leftMs() > LEFT_MS_MIN) {
    await pause(Math.max(leftMs() - ASK_AHEAD_MS, leftMs() / 3), signal);
    // If the gateway does not answer, the verdict sees how much held time was not given back.
    const evidence = signal.aborted ? undefined : await calls().catch(() => undefined);
    if (signal.aborted) return;
    if (!evidence) continue;
    const { held_ms, is_in_outage, main } = evidence;
    // An agent that retries a failing model for ever would otherwise never end.
    if (!is_in_outage && main && isModelFault(main.ending)) continue;
    const owedMs = is_in_outage ? held_ms : Math.min(held_ms, EXTENSION_TIMEOUTS_MAX * timeoutMs);
    if (owedMs <= extendedMs || leftMs() <= 0) continue;
    extendedMs = owedMs;
    onExtended(leftMs(), extendedMs);
  }
}
