import fc from "fast-check";
import { expect, test } from "vitest";
import { deferred } from "../../src/scope/deferred.js";
import { Scope } from "../../src/scope/scope.js";
import { manualClock, settle } from "../support/manual-clock.js";
import { puppet, watch } from "./puppet.js";

const ACTIONS = [
  "start",
  "start",
  "started",
  "started",
  "start fails",
  "release",
  "stop",
  "succeed",
  "fail",
  "exit",
  "wait",
];
const step = fc.record({
  action: fc.constantFrom(...ACTIONS),
  pick: fc.nat(7),
  force: fc.boolean(),
  pause: fc.boolean(),
});

/** Drives a scope, and keeps its own record of which members are really still alive. */
function world() {
  const clock = manualClock();
  const scope = new Scope({ clock, deadlineMs: 100 });
  const [members, stops, violations] = [[], [], []];
  const alive = () => members.filter((member) => !member.isGone);
  const pending = (member) => member.calls.filter((call) => !call.isAnswered);
  let teardowns = 0;
  scope.defer(() => {
    teardowns++;
    if (alive().length > 0) violations.push("torn down too early");
  });
  const answer = (member, pick, succeeds) => {
    const call = pending(member).at(pick % 2 ? 0 : -1);
    if (!call) return;
    call.isAnswered = true;
    member.isGone ||= succeeds;
    if (succeeds) call.resolve();
    else call.reject(new Error("stuck"));
  };
  const actions = {
    start(_, { pick }) {
      const create = () => {
        if (stops.length > 0) violations.push("admitted while stopping");
        members.push({ ...puppet(), starting: deferred(), isGone: false, hasStarted: false });
        return members.at(-1).starting.promise;
      };
      watch(scope.start(create, { key: `key ${pick % 2}` }));
    },
    started(member) {
      member.hasStarted = !member.isGone || member.hasStarted;
      member.starting.resolve(member);
    },
    "start fails"(member) {
      member.isGone ||= !member.hasStarted;
      member.starting.reject(new Error("no start"));
    },
    release: (member, { force }) => watch(scope.release(member, { force })),
    stop(_, { force }) {
      const stop = scope.stop({ force });
      stops.push(
        watch(stop.then(() => alive().length > 0 && violations.push("resolved with a member alive"))),
      );
    },
    succeed: (member, { pick }) => answer(member, pick, true),
    fail: (member, { pick }) => answer(member, pick, false),
    exit(member) {
      if (!member.hasStarted) return;
      member.isGone = true;
      member.exit();
    },
    wait: () => clock.advance(60),
  };
  return { scope, clock, members, stops, violations, actions, alive, pending, teardowns: () => teardowns };
}

test("under any interleaving, nothing alive is let go, nothing is stopped twice at once, and all settles", async () => {
  const property = fc.asyncProperty(fc.array(step, { maxLength: 40, size: "max" }), async (steps) => {
    const { scope, clock, members, stops, violations, actions, alive, pending, teardowns } = world();
    for (const { action, ...choice } of steps) {
      const member = members[choice.pick % members.length];
      if (member || ["start", "stop", "wait"].includes(action)) await actions[action](member, choice);
      if (choice.pause) await settle();
      expect(scope.size).toBeGreaterThanOrEqual(alive().length);
      for (const each of members) {
        const forces = pending(each).map((call) => call.options.force);
        expect(new Set(forces).size).toBe(forces.length);
      }
    }

    await clock.advance(100);
    expect(stops.filter((stop) => stop.state === "pending")).toEqual([]);
    actions.stop(undefined, { force: true });
    for (const action of ["started", "succeed", "succeed"]) {
      for (const member of members) actions[action](member, { pick: 0 });
      await settle();
    }
    expect([stops.at(-1).state, scope.size, teardowns(), violations]).toEqual(["resolved", 0, 1, []]);
  });
  await fc.assert(property, { seed: 1, numRuns: 1500 });
});
