import { describe, expect, test } from "vitest";
import { deferred } from "../../src/scope/deferred.js";
import { AgentError } from "../../src/sessions/index.js";
import { CANCEL_MS } from "../../src/sessions/instance.js";
import { agent, answerOf, inAgent, openSession, script, startHost } from "../support/acp.js";
import { manualClock } from "../support/manual-clock.js";
import { newMark, survivors } from "../support/survivors.js";

const methodsSeen = (session) => inAgent(session, ({ received }) => received.map(({ method }) => method));

test("a turn streams its updates, those of unknown kinds and fields too, and then gives its result", async () => {
  const session = await openSession();
  const turn = session.prompt(
    script(({ say, update }) => {
      say("你好");
      update({ sessionUpdate: "from_the_future", extra: 1 });
      return { stopReason: "max_tokens" };
    }),
  );
  expect(session.state).toBe("busy");
  expect(() => session.prompt("another")).toThrow("in the middle of a turn");
  const updates = [];
  for await (const update of turn) updates.push(update);
  expect(updates).toMatchObject([
    { content: { text: "你好" } },
    { sessionUpdate: "from_the_future", extra: 1 },
  ]);
  expect(await turn.result).toEqual({ stopReason: "max_tokens" });
  expect(await answerOf(session.prompt("again"))).toBe("You said: again");
});

test("a message that arrives a byte at a time is intact", async () => {
  const session = await openSession();
  const turn = session.prompt(
    script(async ({ write, received }) => {
      const update = { sessionUpdate: "agent_message_chunk", content: { type: "text", text: "你" } };
      const params = { sessionId: received.at(-1).params.sessionId, update };
      for (const byte of Buffer.from(
        `${JSON.stringify({ jsonrpc: "2.0", method: "session/update", params })}\r\n`,
      )) {
        write(Buffer.of(byte));
        await new Promise((resolve) => setTimeout(resolve, 1));
      }
    }),
  );
  expect(await answerOf(turn)).toBe("你");
});

test("the login, MCP servers, modes and options reach the agent", async () => {
  const server = { name: "tools", command: "true", args: [], env: [] };
  const session = await openSession({
    command: agent("--login"),
    authMethod: "token",
    mode: "code",
    mcpServers: [server],
  });
  expect(session.modes.currentModeId).toBe("code");
  await session.setMode("ask");
  await session.setConfigOption("model", "small");
  expect(await inAgent(session, ({ received }) => received.slice(1, -1))).toMatchObject([
    { method: "authenticate", params: { methodId: "token" } },
    { method: "session/new", params: { cwd: session.cwd, mcpServers: [server] } },
    { method: "session/set_mode", params: { modeId: "code" } },
    { method: "session/set_mode", params: { modeId: "ask" } },
    { method: "session/set_config_option", params: { configId: "model", value: "small" } },
  ]);
  await inAgent(session, ({ update }) =>
    update({ sessionUpdate: "current_mode_update", currentModeId: "plan" }),
  );
  expect(session.modes.currentModeId).toBe("plan");
});

test("a session that needs a login says which methods there are, and leaves nothing", async () => {
  const { host, open } = startHost();
  const mark = newMark();
  await expect(open({ command: agent("--login", mark) })).rejects.toThrow(
    "Authentication required (its login methods: token)",
  );
  expect([host.sessions(), survivors(mark)]).toEqual([[], []]);
});

test("an earlier session is loaded with its history, or resumed, or refused, as the agent can", async () => {
  const { open } = startHost();
  const history = [];
  const loaded = await open({
    command: agent("--can", "load,resume"),
    resume: "old",
    onUpdate: (update) => history.push(update),
  });
  expect([loaded.agentSessionId, loaded.isRestored, history[0].content.text]).toEqual([
    "old",
    true,
    "history",
  ]);
  expect(await methodsSeen(await open({ command: agent("--can", "resume"), resume: "old" }))).toContain(
    "session/resume",
  );
  await expect(open({ resume: "old" })).rejects.toThrow("neither load nor resume");
});

test("an error in answer to a prompt fails that turn alone", async () => {
  const session = await openSession();
  const turn = session.prompt(script(() => Promise.reject({ code: -32001, message: "Out of credit" })));
  await expect(answerOf(turn)).rejects.toMatchObject({ name: "RefusalError", code: -32001 });
  expect(await answerOf(session.prompt("hi"))).toBe("You said: hi");
});

describe("cancelling", () => {
  test("ends the turn, and answers a pending permission as cancelled", async () => {
    const asked = deferred();
    const onPermission = (_, signal) => new Promise(() => asked.resolve(signal));
    const session = await openSession({ onPermission });
    const caller = new AbortController();
    const act = async ({ askPermission, tell, cancelled }) => {
      const ending = cancelled();
      tell(await askPermission());
      return ending;
    };
    const turn = session.prompt(script(act), { signal: caller.signal });
    const question = await asked.promise;
    caller.abort();
    expect(JSON.parse(await answerOf(turn))).toEqual({ outcome: { outcome: "cancelled" } });
    expect([await turn.result, question.aborted, session.state]).toEqual([
      { stopReason: "cancelled" },
      true,
      "idle",
    ]);
  });

  test("closes an agent that ignores it", async () => {
    const clock = manualClock();
    const session = await startHost({ clock }).open({ graceMs: 0 });
    const turn = session.prompt(script(({ say, never }) => say("working") && never()));
    for await (const _ of turn) break;
    turn.cancel();
    await clock.advance(CANCEL_MS);
    await expect(turn.result).rejects.toThrow("did not end its turn within 10000 ms of being cancelled");
    await session.closed;
  });
});

test("a timeout stays a timeout when the agent then ends its turn and exits 0", async () => {
  const session = await openSession();
  const error = await session
    .prompt(
      script(({ cancelled }) => cancelled().then(() => {})),
      { timeoutMs: 200 },
    )
    .result.catch((thrown) => thrown);
  expect(error).toBeInstanceOf(AgentError);
  expect(error.outcome).toMatchObject({ cause: "timeout", exitCode: 0, clean: true });
  expect(await session.decided).toBe("timeout");
});

describe("permissions", () => {
  const selected = (optionId) => ({ outcome: "selected", optionId });
  test.each([
    ["no policy", undefined, undefined, selected("reject_once")],
    ["allow", "allow", undefined, selected("allow_once")],
    ["allow, with no way to allow once", "allow", ["reject_once", "allow_always"], selected("allow_always")],
    ["deny, with no way to refuse", "deny", ["allow_once"], { outcome: "cancelled" }],
    ["a callback's option", ({ options }) => options[0], undefined, selected("allow_always")],
    ["a callback's invented option", () => ({ optionId: "sudo" }), undefined, selected("reject_once")],
    [
      "a callback that throws",
      () => Promise.reject(new Error("private")),
      undefined,
      selected("reject_once"),
    ],
  ])("under %s", async (_, onPermission, kinds, outcome) => {
    const session = await openSession({ onPermission });
    expect(
      await inAgent(session, ({ askPermission }, given) => askPermission(given ?? undefined), kinds),
    ).toEqual({ outcome });
  });
});

test("a probe and a login are owned, and leave nothing", async () => {
  const { host } = startHost();
  const mark = newMark();
  const command = agent(
    "--login",
    "--first",
    script(({ leave }, seconds) => leave("sleep", seconds), mark),
  );
  expect((await host.probe({ command })).authMethods).toMatchObject([{ id: "token" }]);
  await host.login({ command, authMethod: "token" });
  await expect(host.login({ command, authMethod: "guess" })).rejects.toThrow("No such login method");
  expect(survivors(mark)).toEqual([]);

  const stalled = host.probe({ command: [...command, "--mute", "initialize"] }).catch((error) => error);
  await expect.poll(() => survivors(mark)).toHaveLength(1);
  await host.shutdown();
  expect([survivors(mark), (await stalled).outcome.cause]).toEqual([[], "shutdown"]);
});

test("a session has the limits of exec", async () => {
  const session = await openSession({ processesMax: 3 });
  const act = ({ leave, never }, mark) => [1, 2, 3, 4].map(() => leave("sleep", mark)) && never();
  await expect(session.prompt(script(act, newMark())).result).rejects.toMatchObject({
    outcome: { cause: "processes" },
  });
});
