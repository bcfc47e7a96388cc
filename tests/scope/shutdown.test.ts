import { expect, test } from "vitest";
import { shutdown } from "../../src/scope/shutdown.js";
import { manualClock, settle } from "../support/manual-clock.js";
import { puppet, watch } from "./puppet.js";

const never = () => new Promise(() => {});

test("a graceful stop that succeeds is never forced", async () => {
  const [owner, clock] = [puppet(), manualClock()];
  const result = shutdown(owner, { clock });
  owner.calls[0].resolve();
  await result;
  await settle();
  expect(owner.calls.map((call) => call.options)).toEqual([{ cause: "shutdown" }]);
  expect(clock.timers).toBe(0);
});

test("each stalled phase spends its own budget and no other", async () => {
  const [owner, clock] = [puppet(), manualClock()];
  let flushedAt = null;
  const flush = () => {
    flushedAt = clock.now();
    return never();
  };
  const result = watch(shutdown(owner, { clock, drain: never, flush }));
  await clock.advance(14_999);
  expect(owner.calls).toEqual([]);
  await clock.advance(1);
  expect(owner.calls.map((call) => call.options)).toEqual([{ cause: "shutdown", force: true }]);
  await clock.advance(16_999);
  expect([flushedAt, result.state]).toEqual([30_000, "pending"]);
  await clock.advance(1);
  expect(result.value.message).toBe("The forced stop did not finish within 15000 ms");
});

test("a second signal skips to the forced stop", async () => {
  const [owner, skip] = [puppet(), new AbortController()];
  const result = shutdown(owner, { clock: manualClock(), skip: skip.signal });
  skip.abort();
  await settle();
  expect(owner.calls[1].options.force).toBe(true);
  owner.calls[1].resolve();
  await result;
});

test("a graceful stop that fails is forced at once", async () => {
  const owner = puppet();
  const result = shutdown(owner, { clock: manualClock() });
  owner.calls[0].reject(new Error("stuck"));
  await settle();
  owner.calls[1].resolve();
  await expect(result).resolves.toBeUndefined();
});

test("a drain that throws is reported, and everything is stopped all the same", async () => {
  const owner = puppet();
  const result = shutdown(owner, {
    clock: manualClock(),
    drain: () => Promise.reject(new Error("no drain")),
  });
  await settle();
  owner.calls[0].resolve();
  await expect(result).rejects.toThrow("no drain");
});
