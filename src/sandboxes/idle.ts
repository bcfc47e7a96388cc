import { pause } from "../scope/deadline.js";
import type { Tree } from "../tree/tree.js";

/** Docker takes seconds to get to the agent, and a task may count on its servers being up by then. */
export const HEAD_START_MS = 5000;
const LOOK_EVERY_MS = 10;
const IDLE_LOOKS = 3;

/** Waits until a tree that has just started has nothing to do, or has ended, or has had its head start. */
export async function untilIdle(tree: Tree, signal: AbortSignal): Promise<void> {
  const endsAt = performance.now() + HEAD_START_MS;
  for (let idleLooks = 0, cpuMs = 0; idleLooks < IDLE_LOOKS && performance.now() < endsAt; ) {
    await pause(LOOK_EVERY_MS, signal);
    const sample = await tree.inspect().catch(() => undefined);
    if (!sample || signal.aborted) return;
    const isBusy = sample.cpuMs > cpuMs || sample.processes.some(({ isRunning }) => isRunning);
    [idleLooks, cpuMs] = [isBusy ? 0 : idleLooks + 1, sample.cpuMs];
  }
}
