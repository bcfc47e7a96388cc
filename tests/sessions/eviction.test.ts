import { describe, expect, test, vi } from "vitest";
import { deferred } from "../../src/scope/deferred.js";
import { agent, altered, answerOf, inAgent, script, startHost } from "../support/acp.js";
import { manualClock } from "../support/manual-clock.js";
import { newMark, survivors } from "../support/survivors.js";

/** Evicts whatever is unprotected, once `begin` has been called. */
function eagerHost({ allow = () => true, ...options } = {}) {
  let hasBegun = false;
  const eviction = { idleMs: 0, allow: (...question) => hasBegun && allow(...question) };
  const rig = startHost({ sampleMs: 20, eviction, ...options });
  const begin = () => {
    hasBegun = true;
  };
  return { ...rig, begin };
}

const untilEvicted = (session) => expect.poll(() => session.state).toBe("evicted");

/** Waits until the session has been sampled, and so considered, several times more. */
async function afterSweeps(session) {
  const since = Date.now();
  await expect.poll(() => session.history().filter(({ at }) => at > since).length).toBeGreaterThan(8);
}

test("only a session that has been idle for long enough is evicted, and only when that is asked for", async () => {
  const clock = manualClock();
  const sampleMs = 600_000;
  const { open } = startHost({ clock, sampleMs, eviction: { idleMs: 1_200_000 } });
  const [idle, used, elsewhere] = await Promise.all([open(), open(), startHost({ clock, sampleMs }).open()]);
  await clock.advance(600_000);
  await used.prompt("hi").result;
  await clock.advance(600_000);
  await untilEvicted(idle);
  expect([used.state, elsewhere.state]).toEqual(["idle", "idle"]);
});

test("the host is shown the live descendants and can refuse; once it agrees they are gone", async () => {
  const allow = vi.fn().mockReturnValueOnce(false).mockRejectedValue(new Error("unsure"));
  const { open, begin } = eagerHost({ allow });
  const [session, mark] = [await open(), newMark()];
  await inAgent(session, ({ leave }, seconds) => leave("sleep", seconds), mark);
  begin();
  await expect.poll(() => allow.mock.calls.length).toBeGreaterThan(2);
  expect(allow).toHaveBeenLastCalledWith(session, [
    expect.objectContaining({ name: "sleep", pid: survivors(mark)[0] }),
  ]);
  expect(session.state).toBe("idle");
  allow.mockResolvedValue(true);
  await untilEvicted(session);
  expect(survivors(mark)).toEqual([]);
});

test("an evicted session comes back with the mode and the options that its host chose", async () => {
  const { open, begin } = eagerHost();
  const session = await open();
  await session.setMode("code");
  await session.setConfigOption("model", "small");
  begin();
  await untilEvicted(session);
  expect(await inAgent(session, ({ received }) => received.slice(2, -1))).toMatchObject([
    { method: "session/set_mode", params: { modeId: "code" } },
    { method: "session/set_config_option", params: { configId: "model", value: "small" } },
  ]);
});

describe("a session is not evicted while it has", () => {
  const sending = (value) => (session) => inAgent(session, ({ update }, given) => update(given), value);
  const plan = (status) => sending({ sessionUpdate: "plan", entries: [{ status: "completed" }, { status }] });
  const terminal = (method, params) => (session) =>
    inAgent(session, ({ call }, ...request) => call(...request), method, params);
  const cases = {
    "a turn in flight": [
      (session) => void session.prompt(script(({ cancelled }) => cancelled())),
      (session) => session.cancel(),
    ],
    "a pending permission": [
      (session) => inAgent(session, ({ askPermission }) => void askPermission()),
      (_, __, decision) => decision.resolve("deny"),
    ],
    "a live terminal": [
      terminal("terminal/create", { command: "sh", args: ["-c", "sleep 200 &"] }),
      terminal("terminal/kill", { terminalId: "terminal-1" }),
    ],
    "an unfinished tool call": [
      sending({ sessionUpdate: "tool_call", toolCallId: "t", title: "Build" }),
      sending({ sessionUpdate: "tool_call_update", toolCallId: "t", status: "failed" }),
    ],
    "an unfinished plan task": [plan("pending"), plan("completed")],
    "a hold: nightly build": [(session) => session.hold("nightly build"), (_, hold) => hold.release()],
    "a busy descendant": [
      (session) =>
        inAgent(session, ({ leave }) =>
          leave("sh", "-c", "echo $$ > busy; exec timeout 60 sha1sum /dev/zero"),
        ),
      (session) =>
        inAgent(session, () =>
          process.kill(Number(process.getBuiltinModule("fs").readFileSync("busy", "utf8"))),
        ),
    ],
  };

  test.each(Object.entries(cases))("%s", async (protection, [start, finish]) => {
    const { open, begin } = eagerHost();
    const decision = deferred();
    const session = await open({ onPermission: () => decision.promise });
    const started = await start(session);
    await expect.poll(() => session.protections).toEqual([protection]);
    begin();
    await afterSweeps(session);
    expect(["idle", "busy"]).toContain(session.state);
    await finish(session, started, decision);
    await untilEvicted(session);
  });

  test("processes that cannot be sampled", async () => {
    const { open, begin } = eagerHost({
      wrap: (tree) => altered(tree, { inspect: () => Promise.reject(new Error("no")) }),
    });
    const session = await open();
    begin();
    await afterSweeps(session);
    expect(session.state).toBe("idle");
    expect(session.history().at(-1)).toMatchObject({ unavailable: true, memoryBytes: null, cpuMs: null });
  });
});

test("work that begins while the host is being asked saves the session", async () => {
  const { open, begin } = eagerHost({ allow: (session) => Boolean(session.hold("just in time")) });
  const session = await open();
  begin();
  await expect.poll(() => session.protections).toHaveLength(1);
  await afterSweeps(session);
  expect(session.state).toBe("idle");
});

test.each([
  ["load,resume", "session/resume", true],
  ["load", "session/load", true],
  ["", "session/new", false],
])(
  "a prompt during eviction waits, then finds a fresh agent (that can %j)",
  async (can, method, isRestored) => {
    const stopping = deferred();
    const wrap = (tree) =>
      altered(tree, { stop: (options) => stopping.promise.then(() => tree.stop(options)) });
    const allow = vi.fn().mockReturnValueOnce(true);
    const { open, begin, trees } = eagerHost({ wrap, allow });
    const updates = [];
    const session = await open({ command: agent("--can", can), onUpdate: (update) => updates.push(update) });
    await session.setMode("code");
    await inAgent(session, ({ update }) => update({ sessionUpdate: "plan", entries: [] }));
    begin();
    await expect.poll(() => session.state).toBe("evicting");
    updates.length = 0;
    const answer = inAgent(session, ({ received }) => received.map((message) => message.method));
    await trees[0].done;
    expect(trees).toHaveLength(1);
    stopping.resolve();
    expect(await answer).toEqual(["initialize", method, "session/set_mode", "session/prompt"]);
    // The history that `load` replays holds an unfinished tool call.
    expect([session.isRestored, session.protections, updates.length, session.state]).toEqual([
      isRestored,
      [],
      1,
      "idle",
    ]);
  },
);

test("a failed eviction is retried", async () => {
  const stop = vi.fn().mockRejectedValue(new Error("it will not die"));
  const { open, begin } = eagerHost({ wrap: (tree) => altered(tree, { stop }) });
  const session = await open();
  begin();
  await expect.poll(() => stop.mock.calls.length).toBeGreaterThan(1);
  expect(session.state).toBe("cleanup-failed");
  await expect(answerOf(session.prompt("hi"))).rejects.toThrow("it will not die");
  stop.mockResolvedValue({ clean: true });
  await untilEvicted(session);
});

test("under memory pressure the longest idle go first, three at a sweep", async () => {
  const clock = manualClock();
  const isUnderPressure = vi.fn().mockReturnValueOnce(false).mockReturnValue(true);
  const { open } = startHost({ clock, sampleMs: 60_000, eviction: { isUnderPressure } });
  const sessions = await Promise.all([1, 2, 3, 4, 5].map(() => open()));
  for (const session of sessions.toReversed()) {
    await clock.advance(1000);
    await session.prompt("hi").result;
  }
  using _ = sessions[3].hold("wanted");
  await clock.advance(60_000);
  await expect.poll(() => sessions.every((session) => session.history().length > 0)).toBe(true);
  await clock.advance(60_000);
  await expect
    .poll(() => sessions.map(({ state }) => state))
    .toEqual(["idle", "evicted", "evicted", "idle", "evicted"]);
  expect(isUnderPressure.mock.lastCall[0]).toBeGreaterThan(5 * 2 ** 20);
});
