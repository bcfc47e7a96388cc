import { expect, onTestFinished, test, vi } from "vitest";
import { watchDisk } from "../../src/sandboxes/disk-watch.js";

test.for([
  ["this machine's disk", 5000, undefined],
  ["another disk", 60_000, async () => 1],
])(
  "on %s, a sandbox over its limit is found although the free room never fell",
  async ([, waitMs, freeBytes]) => {
    vi.useFakeTimers();
    const onExcess = vi.fn();
    // No real disk falls by a tenth of this limit.
    const end = watchDisk({ bytesMax: 2 ** 60, measure: async () => 2 ** 61, freeBytes, onExcess });
    onTestFinished(() => {
      end();
      vi.useRealTimers();
    });
    await vi.advanceTimersByTimeAsync(waitMs - 1000);
    expect(onExcess).not.toHaveBeenCalled();
    await vi.advanceTimersByTimeAsync(4000);
    expect(onExcess).toHaveBeenCalledOnce();
  },
);
