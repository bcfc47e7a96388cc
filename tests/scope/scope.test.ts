import { expect, test } from "vitest";
import { deferred } from "../../src/scope/deferred.js";
import { Scope, ScopeClosedError } from "../../src/scope/scope.js";
import { manualClock, settle } from "../support/manual-clock.js";
import { puppet, watch } from "./puppet.js";

test("something still starting is already owned, and is stopped once it has started", async () => {
  const scope = new Scope();
  const starting = deferred();
  let signal: AbortSignal;
  void scope.start((given) => {
    signal = given;
    return starting.promise;
  });
  const stop = watch(scope.stop({ cause: "shutdown" }));
  void scope.stop({ force: true });
  await settle();
  expect([stop.state, scope.size, signal.aborted]).toEqual(["pending", 1, true]);

  const member = puppet();
  starting.resolve(member);
  await settle();
  expect(member.calls.map((call) => call.options)).toEqual([{ force: true, cause: "shutdown" }]);
  member.calls[0].resolve();
  await settle();
  expect([stop.state, scope.size]).toEqual(["resolved", 0]);
});

test("a start that fails leaves nothing owned, and does not fail the stop", async () => {
  const scope = new Scope();
  const starting = deferred();
  const start = watch(scope.start(() => starting.promise));
  const stop = scope.stop();
  starting.reject(new Error("no such program"));
  await stop;
  expect([start.value.message, scope.size]).toEqual(["no such program", 0]);
});

test("once stopping begins nothing is admitted, not even a replacement", async () => {
  const scope = new Scope({ clock: manualClock() });
  const first = scope.add(puppet(), { key: "agent" });
  void scope.stop();
  let wasCreated = false;
  const create = async () => {
    wasCreated = true;
    return puppet();
  };
  await expect(scope.start(create, { key: "agent" })).rejects.toThrow(ScopeClosedError);
  expect(() => scope.add(puppet())).toThrow(ScopeClosedError);
  expect(() => scope.defer(() => {})).toThrow(ScopeClosedError);
  expect(wasCreated).toBe(false);
  expect(scope.get("agent")).toBe(first);
});

test("concurrent stops share one attempt, and force upgrades it even if the graceful call hangs", async () => {
  const scope = new Scope();
  const member = scope.add(puppet());
  const stops = [scope.release(member), scope.stop(), scope.stop()];
  expect(member.calls).toHaveLength(1);
  stops.push(scope.stop({ force: true }), scope.stop({ force: true }));
  expect(member.calls.map((call) => call.options.force)).toEqual([false, true]);
  member.calls[1].resolve();
  await Promise.all(stops);
  expect(scope.size).toBe(0);
});

test("every member is tried at once, and the failures come back together", async () => {
  const scope = new Scope();
  const [first, second, third] = [puppet(), puppet(), puppet()].map((member) => scope.add(member));
  const stop = watch(scope.stop());
  first.calls[0].reject(new Error("first"));
  third.calls[0].reject(new Error("third"));
  await settle();
  expect(stop.state).toBe("pending");
  second.calls[0].resolve();
  await settle();
  expect(stop.value.errors.map((error) => error.message)).toEqual(["first", "third"]);
  expect(scope.members()).toEqual([first, third]);
});

test("stopping a member never removes its replacement", async () => {
  const scope = new Scope();
  const old = scope.add(puppet(), { key: "agent" });
  const release = scope.release(old);
  const replacement = scope.add(puppet(), { key: "agent" });
  expect(scope.size).toBe(2);
  old.calls[0].resolve();
  await release;
  expect(scope.get("agent")).toBe(replacement);
  expect(replacement.calls).toEqual([]);
});

test("a member that ends by itself is dropped", async () => {
  const scope = new Scope();
  scope.add(puppet()).exit();
  await settle();
  expect(scope.size).toBe(0);
});

test("a member that failed to stop stays owned after a late exit, until a retry succeeds", async () => {
  const scope = new Scope();
  const member = scope.add(puppet());
  const first = scope.stop();
  member.calls[0].reject(new Error("stuck"));
  await expect(first).rejects.toThrow("stuck");
  member.exit();
  await settle();
  expect(scope.size).toBe(1);

  const retry = scope.stop();
  member.calls[1].resolve();
  await retry;
  expect(scope.size).toBe(0);
});

test("a stop that missed its deadline is awaited again, not started twice", async () => {
  const clock = manualClock();
  const scope = new Scope({ clock, deadlineMs: 100 });
  const member = scope.add(puppet());
  const first = watch(scope.stop());
  await clock.advance(100);
  expect(first.value.message).toMatch(/within 100 ms/);

  const retry = scope.stop();
  expect(member.calls).toHaveLength(1);
  member.calls[0].resolve();
  await retry;
  expect(clock.timers).toBe(0);
});

test("what members share is torn down only after they have stopped, last first, and once", async () => {
  const scope = new Scope();
  const tornDown = [];
  scope.defer(() => tornDown.push("database"));
  scope.defer(() => tornDown.push("server"));
  const member = scope.add(puppet());
  const first = scope.stop();
  member.calls[0].reject(new Error("stuck"));
  await expect(first).rejects.toThrow();
  expect(tornDown).toEqual([]);

  const retries = [scope.stop(), scope.stop({ force: true })];
  member.calls[1].resolve();
  await Promise.all(retries);
  await scope.stop();
  expect(tornDown).toEqual(["server", "database"]);
});

test("a teardown that throws is reported and retried, and holds back those before it", async () => {
  const scope = new Scope();
  const ran = [];
  scope.defer(() => ran.push("database"));
  scope.defer(() => {
    if (ran.push("server") === 1) throw new Error("busy");
  });
  await expect(scope.stop()).rejects.toThrow("busy");
  await scope.stop();
  expect(ran).toEqual(["server", "server", "database"]);
});

test("one scope's failure does not hold up an independent one", async () => {
  const parent = new Scope({ clock: manualClock() });
  const [stalled, healthy] = [0, 1].map(() => parent.add(new Scope({ clock: manualClock() })));
  stalled.add(puppet());
  let isTornDown = false;
  healthy.defer(() => {
    isTornDown = true;
  });
  void parent.stop();
  await settle();
  expect(isTornDown).toBe(true);
  expect(parent.members()).toEqual([stalled]);
});
