import { PassThrough } from "node:stream";
import { setImmediate } from "node:timers/promises";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { deferred } from "../../src/scope/deferred.js";
import { OUTPUT_BYTES_DEFAULT } from "../../src/sessions/terminals.js";
import { TextTail } from "../../src/sessions/text-tail.js";
import { altered, inAgent, openSession, script, startHost } from "../support/acp.js";
import { newMark, survivors } from "../support/survivors.js";

const create = async (session, line, fields = {}) =>
  (
    await inAgent(session, ({ call }, params) => call("terminal/create", params), {
      command: "sh",
      args: ["-c", line],
      ...fields,
    })
  ).terminalId;
const ask = (session, method, terminalId) =>
  inAgent(session, ({ call }, name, params) => call(name, params), `terminal/${method}`, { terminalId });

async function runToExit(session, line, fields) {
  const id = await create(session, line, fields);
  await ask(session, "wait_for_exit", id);
  return ask(session, "output", id);
}

const withTerminals = (members, options) =>
  startHost({ wrap: (tree, command) => (command === "sh" ? altered(tree, members(tree)) : tree) }).open(
    options,
  );

test("a command runs in the session's folder, with the session's variables and its own", async () => {
  const session = await openSession({ env: { PATH: process.env.PATH, A: "a" } });
  expect(
    await runToExit(session, 'echo "$PWD $A $B" >&2; exit 3', { env: [{ name: "B", value: "b" }] }),
  ).toEqual({
    output: `${session.cwd} a b\n`,
    truncated: false,
    exitStatus: { exitCode: 3, signal: null },
  });
});

test("a whole shell line is taken as a command, and a missing program is an error", async () => {
  const session = await openSession();
  expect((await runToExit(session, "", { command: "echo a | tr a b", args: [] })).output).toBe("b\n");
  const answer = await inAgent(session, ({ call }) =>
    call("terminal/create", { command: "no-such-program" }),
  );
  expect(answer.error.message).toContain("ENOENT");
});

test("the limit drops the beginning at a character boundary, and there is a default one", async () => {
  const session = await openSession();
  expect(await runToExit(session, "printf 一二三", { outputByteLimit: 7 })).toMatchObject({
    output: "二三",
    truncated: true,
  });
  const { output, truncated } = await runToExit(session, "yes | head -c 5000000; printf end");
  expect([output.length, output.slice(-5), truncated]).toEqual([OUTPUT_BYTES_DEFAULT, "y\nend", true]);
});

test("however output is cut into chunks, what is kept is its longest whole ending that fits", async () => {
  const cases = fc.tuple(
    fc.string({ unit: fc.constantFrom(..."aé你😀"), maxLength: 40 }),
    fc.nat(20),
    fc.integer({ min: 1, max: 5 }),
  );
  for (const [text, limit, size] of fc.sample(cases, { seed: 1, numRuns: 200 })) {
    const [tail, stream, bytes] = [new TextTail(limit), new PassThrough(), Buffer.from(text)];
    tail.take(stream);
    for (let at = 0; at < bytes.length; at += size) stream.write(bytes.subarray(at, at + size));
    await setImmediate();
    const kept = [...text];
    while (Buffer.byteLength(kept.join("")) > limit) kept.shift();
    expect(tail.read()).toEqual({ text: kept.join(""), isTruncated: bytes.length > limit });
  }
});

test("a waiter gets the root's exit at once, and background children live until release", async () => {
  const session = await withTerminals(() => ({ inspect: () => new Promise(() => {}) }), {
    memoryBytesMax: 2 ** 32,
  });
  const mark = newMark();
  const id = await create(session, `setsid sleep ${mark} & echo started`);
  expect(await ask(session, "wait_for_exit", id)).toEqual({ exitCode: 0, signal: null });
  expect(session.terminalOutput(id).output).toBe("started\n");
  await expect.poll(() => survivors(mark)).toHaveLength(1);
  expect(await ask(session, "release", id)).toEqual({});
  expect(survivors(mark)).toEqual([]);
  expect((await ask(session, "output", id)).error.message).toContain("not found");
});

test.each([
  ["exits 7 on SIGTERM", "trap 'exit 7' TERM", { exitCode: 7, signal: null }],
  ["ignores SIGTERM", "trap '' TERM", { exitCode: null, signal: "SIGKILL" }],
])("kill keeps the id valid, with the observed exit of a command that %s", async (_, trap, exitStatus) => {
  const session = await openSession({ graceMs: 500 });
  const id = await create(session, `${trap}; echo ready; sleep 200 & wait`);
  await expect.poll(() => session.terminalOutput(id).output).toBe("ready\n");
  await ask(session, "kill", id);
  expect(await ask(session, "wait_for_exit", id)).toEqual(exitStatus);
  expect(await ask(session, "output", id)).toMatchObject({ output: "ready\n", exitStatus });
});

test("concurrent releases share one attempt, and a failed one is reported and can be retried", async () => {
  const attempt = deferred();
  const stop = vi.fn().mockReturnValueOnce(attempt.promise);
  const session = await withTerminals((tree) => ({
    stop: stop.mockImplementation((options) => tree.stop(options)),
  }));
  const mark = newMark();
  const id = await create(session, `sleep ${mark}`);
  const releaseTwice = async ({ call, say }, terminalId) => {
    const releases = [1, 2].map(() => call("terminal/release", { terminalId }));
    await call("terminal/output", { terminalId });
    say("both have arrived");
    say(JSON.stringify(await Promise.all(releases)));
  };
  const said = [];
  for await (const { content } of session.prompt(script(releaseTwice, id))) {
    said.push(content.text);
    attempt.reject(new Error("it will not die"));
  }
  expect(JSON.parse(said[1])).toMatchObject(
    Array(2).fill({ error: { message: expect.stringContaining("it will not die") } }),
  );
  expect(stop).toHaveBeenCalledOnce();
  expect(await ask(session, "release", id)).toEqual({});
  expect(survivors(mark)).toEqual([]);
});

test("a terminal that is still opening when the session closes is cleaned up too", async () => {
  const opened = deferred();
  const { open } = startHost({
    wrap: (tree, command) => (command === "sleep" ? opened.promise.then(() => tree) : tree),
  });
  const session = await open();
  const mark = newMark();
  await inAgent(
    session,
    ({ call }, seconds) => void call("terminal/create", { command: "sleep", args: [seconds] }),
    mark,
  );
  await expect.poll(() => survivors(mark)).toHaveLength(1);
  expect(session.protections).toEqual(["a live terminal"]);
  const closed = session.close();
  await expect.poll(() => session.outcome).toBeDefined();
  expect(session.state).toBe("closing");
  opened.resolve();
  await closed;
  expect(survivors(mark)).toEqual([]);
});
