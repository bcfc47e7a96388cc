import { expect, test, vi } from "vitest";
import { deferred } from "../../src/scope/deferred.js";
import { SessionHost } from "../../src/sessions/index.js";
import { DISPOSAL_MS } from "../../src/sessions/terminals.js";
import { KeeperError } from "../../src/tree/errors.js";
import { unmeasuredOutcome } from "../../src/tree/outcome.js";
import { agent, altered, inAgent, openSession, script, startHost } from "../support/acp.js";
import { manualClock } from "../support/manual-clock.js";
import { newMark, survivors } from "../support/survivors.js";

const startTerminal = (session, mark) =>
  inAgent(
    session,
    ({ call }, seconds) => call("terminal/create", { command: "sleep", args: [seconds] }),
    mark,
  );

test("closing cancels the turn, answers its permission, and asks the agent to close, in that order", async () => {
  const [sent, asked] = [[], deferred()];
  const session = await openSession({
    command: agent("--can", "close"),
    onPermission: () => new Promise(() => asked.resolve()),
    onWire: (from, line) => from === "client" && sent.push(JSON.parse(line)),
  });
  const turn = session.prompt(
    script(({ askPermission, cancelled }) =>
      Promise.all([cancelled(), askPermission()]).then(([ending]) => ending),
    ),
  );
  await asked.promise;
  await session.close();
  expect(sent.slice(3).map(({ method, result }) => method ?? result.outcome.outcome)).toEqual([
    "session/cancel",
    "cancelled",
    "session/close",
  ]);
  expect(await turn.result).toEqual({ stopReason: "cancelled" });
  expect(session.outcome).toMatchObject({ cause: "cancelled", exitCode: 0, clean: true });
  expect(() => session.prompt("hi")).toThrow("has been closed");
});

test("an agent and an MCP server that ignore the end of input and SIGTERM are gone when close resolves", async () => {
  const { host, open } = startHost();
  const mark = newMark();
  const server = {
    name: "stubborn",
    command: "sh",
    args: ["-c", `trap '' TERM; exec sleep ${mark}`],
    env: [],
  };
  const command = agent("--stubborn", "--can", "close", "--mute", "session/close", mark);
  const session = await open({ command, mcpServers: [server], graceMs: 300 });
  await expect.poll(() => survivors(mark)).toHaveLength(2);
  await session.close();
  expect([survivors(mark), host.sessions(), session.state]).toEqual([[], [], "closed"]);
  expect(session.outcome).toMatchObject({ cause: "completed", signal: "SIGKILL", leftovers: 1, clean: true });
});

test("force cuts short a close that is under way", async () => {
  const session = await openSession({ command: agent("--stubborn"), graceMs: 3_600_000 });
  await Promise.all([session.close(), session.close({ force: true })]);
  expect(session.outcome).toMatchObject({ cause: "completed", signal: "SIGKILL" });
});

test("when a terminal's disposal stalls, the agent is stopped all the same, and a retry awaits the same disposal", async () => {
  const [clock, disposal, stop] = [manualClock(), deferred(), vi.fn()];
  const wrap = (tree, command) =>
    command === "sleep"
      ? altered(tree, { stop: stop.mockImplementation(() => disposal.promise.then(() => tree.stop())) })
      : tree;
  const { host, open } = startHost({ clock, wrap });
  const [agentMark, terminalMark] = [newMark(), newMark()];
  const session = await open({ command: agent(agentMark) });
  await startTerminal(session, terminalMark);
  const first = session.close().catch((error) => error);
  await expect.poll(() => session.outcome).toBeDefined();
  expect(survivors(agentMark)).toEqual([]);
  await clock.advance(DISPOSAL_MS);
  expect((await first).message).toContain("did not finish within 30000 ms");
  expect(host.sessions()).toMatchObject([{ state: "cleanup-failed", outcome: { clean: false } }]);

  const retry = session.close();
  disposal.resolve();
  await retry;
  expect(stop).toHaveBeenCalledOnce();
  expect([host.sessions(), survivors(terminalMark), session.error]).toEqual([[], [], undefined]);
});

test("a session whose cleanup failed stays listed after its root exits, until a retry succeeds", async () => {
  const stop = vi.fn().mockRejectedValueOnce(new Error("it will not die"));
  const wrap = (tree) => altered(tree, { stop: stop.mockImplementation((options) => tree.stop(options)) });
  const { host, open, trees } = startHost({ wrap });
  const session = await open({ command: agent("--stubborn") });
  const onClosed = vi.fn();
  session.closed.then(onClosed);
  await expect(session.close({ force: true })).rejects.toThrow("it will not die");
  await trees[0].stop({ force: true });
  expect(host.get(session.id)).toMatchObject({
    state: "cleanup-failed",
    error: { message: expect.stringContaining("it will not die") },
  });
  expect(onClosed).not.toHaveBeenCalled();
  await session.close();
  expect(host.sessions()).toEqual([]);
});

test.each([
  ["exits", "process.exit(3)", { cause: "exit", exitCode: 3, signal: null }],
  [
    "is killed",
    'process.kill(process.pid, "SIGTERM")',
    { cause: "signal", exitCode: null, signal: "SIGTERM" },
  ],
])(
  "an agent that %s ends its terminals, and its turn rejects with the true outcome",
  async (_, crash, outcome) => {
    const { host, open } = startHost();
    const session = await open();
    const mark = newMark();
    await startTerminal(session, mark);
    const turn = session.prompt(`async ({ leave, never }) => {
    leave("sleep", "${mark}"); console.error("x".repeat(9000), "last words"); ${crash}; await never(); }`);
    const error = await turn.result.catch((thrown) => thrown);
    expect(error).toMatchObject({ name: "AgentError", outcome: { ...outcome, leftovers: 1, clean: true } });
    expect([error.stderrTail.length, error.message.endsWith("last words")]).toEqual([4096, true]);
    await session.closed;
    expect([survivors(mark), host.sessions(), session.error.outcome.cause]).toEqual([[], [], outcome.cause]);
  },
);

test.each([
  ["exits", "process.exit(3)", "The agent exited with code 3."],
  ["is killed", 'process.kill(process.pid, "SIGKILL")', "The agent was killed by SIGKILL."],
  ["hangs", "", "The agent did not answer session/prompt within 1000 ms."],
])("a session whose agent %s says why from the moment that it is closed", async (_, crash, reason) => {
  const session = await openSession();
  session.prompt(`async ({ never }) => { ${crash}; await never(); }`, { timeoutMs: crash ? 0 : 1000 });
  await session.closed;
  expect(session.error?.reason).toBe(reason);
});

test("an answer that the agent sends just before it exits is not lost", async () => {
  const session = await openSession();
  const turn = session.prompt(script(() => void setImmediate(() => process.exit(0))));
  expect(await turn.result).toEqual({ stopReason: "end_turn" });
});

test("shutdown forces every session at once, those still starting too, when the drain stalls", async () => {
  const { host, open } = startHost();
  const mark = newMark();
  const options = { graceMs: 3_600_000 };
  const sessions = await Promise.all(
    [1, 2].map(() => open({ ...options, command: agent("--stubborn", mark) })),
  );
  const starting = open({ ...options, command: agent("--stubborn", "--mute", "initialize", mark) }).catch(
    (error) => error,
  );
  await expect.poll(() => survivors(mark)).toHaveLength(3);
  expect(host.sessions().map(({ state }) => state)).toEqual(["idle", "idle", "starting"]);
  await host.shutdown({ gracefulMs: 100, drain: () => new Promise(() => {}) });
  expect([survivors(mark), host.sessions()]).toEqual([[], []]);
  expect([...sessions, await starting].map(({ outcome }) => outcome.cause)).toEqual(
    Array(3).fill("shutdown"),
  );
  await expect(open()).rejects.toThrow("shutting down");
});

test("a closed session can be collected, and its host keeps no timer", async () => {
  const clock = manualClock();
  await using host = new SessionHost({ runtime: { clock } });
  const reference = await host.open({ command: agent() }).then(async (session) => {
    await session.close();
    return new WeakRef(session);
  });
  await clock.advance(1000);
  expect(clock.timers).toBe(0);
  const isCollected = () => {
    globalThis.gc();
    return reference.deref() === undefined;
  };
  await expect.poll(isCollected).toBe(true);
});

test("a session whose keeper was lost during its start, with no cleanup confirmed, is not called closed", async () => {
  const spawn = () =>
    Promise.reject(new KeeperError("given up", { outcome: unmeasuredOutcome("lost", false) }));
  const host = new SessionHost({ runtime: { spawn, clock: manualClock() } });
  await expect(host.open({ command: agent() })).rejects.toThrow("given up");
  expect(host.sessions()).toMatchObject([{ state: "cleanup-failed" }]);
  expect(await host.sessions()[0].decided).toBe("lost");
});
