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

test("a disk that fills before the first look is noticed, and an ended watch asks nothing more", async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const [onExcess, freeBytes] = [vi.fn(), vi.fn(async () => 800).mockResolvedValueOnce(1000)];
  const end = watchDisk({ bytesMax: 100, measure: async () => 200, freeBytes, onExcess });
  await vi.advanceTimersByTimeAsync(2000);
  expect(onExcess).toHaveBeenCalledOnce();
  end();
  await vi.advanceTimersByTimeAsync(10_000);
  expect([freeBytes.mock.calls.length, vi.getTimerCount()]).toEqual([2, 0]);
});
