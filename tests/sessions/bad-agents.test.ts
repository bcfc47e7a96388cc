import { expect, test } from "vitest";
import { agent, answerOf, inAgent, openSession, script, startHost } from "../support/acp.js";
import { newMark, survivors } from "../support/survivors.js";

const MISDEEDS = {
  "lines that are not ACP": ({ write }) => write("junk\n".repeat(2000)),
  "a message of more than": async ({ write }) => {
    for (let mebibytes = 0; mebibytes < 1000; mebibytes++) await write("x".repeat(2 ** 20));
  },
  'a malformed message: "{\\"jsonrpc': ({ write }) => write('{"jsonrpc": "2.0", "id": 2, "resu\n'),
  "a malformed message": ({ update }) =>
    update({ sessionUpdate: "agent_message_chunk", content: { type: "text" } }),
  "a malformed answer to session/prompt": ({ send }) => send({ id: 2, result: { stopReason: 7 } }),
  "a request that was not made": ({ send }) => send({ id: 99, result: {} }),
  "an unknown session": ({ send }) =>
    send({ method: "session/update", params: { sessionId: "other", update: { sessionUpdate: "x" } } }),
  "requests open at once": ({ askPermission }) => Array.from({ length: 2000 }, () => askPermission()),
  "closed its output": () => process.getBuiltinModule("fs").closeSync(1),
};

test.each(Object.entries(MISDEEDS))(
  "an agent is stopped for %s, while another carries on",
  async (words, misdeed) => {
    const { open } = startHost();
    const mark = newMark();
    const [bad, good] = await Promise.all([
      open({ command: agent(mark), graceMs: 100, onPermission: () => new Promise(() => {}) }),
      open(),
    ]);
    const turn = bad.prompt(`async (tools) => { await (${misdeed})(tools); await tools.never(); }`);
    const error = await turn.result.catch((thrown) => thrown);
    expect(error).toMatchObject({ reason: expect.stringContaining(words), isViolation: true });
    expect(error.reason.length).toBeLessThan(600);
    expect(survivors(mark)).toEqual([]);
    expect(await answerOf(good.prompt("hi"))).toBe("You said: hi");
  },
);

test("a banner and log lines are put up with", async () => {
  const session = await openSession({
    command: agent(
      "--first",
      script(({ write }) => write('Welcome!\n{"level":30}\n[1]\n')),
    ),
  });
  expect(await answerOf(session.prompt("hi"))).toBe("You said: hi");
});

test("a program that never answers is given up on, with what it printed", async () => {
  const opening = openSession({
    command: ["sh", "-c", "echo 'Usage: agent'; sleep 200"],
    answerTimeoutMs: 500,
    graceMs: 0,
  });
  await expect(opening).rejects.toMatchObject({
    message:
      'The agent did not answer initialize within 500 ms. It had printed "Usage: agent", which is not ACP.',
    outcome: { cause: "timeout", clean: true },
  });
});

test("another version of the protocol is refused", async () => {
  const answer = '{"jsonrpc":"2.0","id":0,"result":{"protocolVersion":2}}';
  await expect(openSession({ command: ["sh", "-c", `read request; echo '${answer}'; cat`] })).rejects.toThrow(
    "speaks version 2",
  );
});

test("a request with an unknown id or method is refused, and the session goes on", async () => {
  const session = await openSession();
  const answers = await inAgent(session, ({ call }) =>
    Promise.all([
      call("terminal/output", { terminalId: "none" }),
      call("terminal/create", { command: "true", sessionId: "other" }),
      call("terminal/create", {}),
      call("magic"),
    ]),
  );
  expect(answers.map(({ error }) => error.code)).toEqual([-32002, -32002, -32602, -32601]);
});

const flood = script(async ({ say }) => {
  for (let count = 0; count < 3000; count++) await say("x".repeat(10_000));
});

test("a flood of updates waits for a slow reader, and loses none", async () => {
  let [received, read, lead] = [0, 0, 0];
  const session = await openSession({ onUpdate: () => received++ });
  for await (const _ of session.prompt(flood)) {
    if (read++ === 0) await expect.poll(() => received).toBeGreaterThan(100);
    lead = Math.max(lead, received - read);
    await new Promise(setImmediate);
  }
  expect(read).toBe(3000);
  expect(lead).toBeLessThan(110);
});

test("a flood that nobody reads is dropped, and the turn ends", async () => {
  const turn = (await openSession()).prompt(flood);
  await turn.result;
  expect(turn.droppedUpdates).toBeGreaterThan(2000);
});

test("a reader that has stalled does not hold up a close", async () => {
  const session = await openSession();
  const turn = session.prompt(flood);
  await turn[Symbol.asyncIterator]().next();
  await session.close();
  await Promise.allSettled([turn.result]);
  expect(session.state).toBe("closed");
});
