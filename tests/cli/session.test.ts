import { expect, test } from "vitest";
import { Connection } from "../../src/client/connection.js";
import { SessionsClient } from "../../src/client/sessions-client.js";
import { agent, script } from "../support/acp.js";
import { reins, startReins } from "../support/cli.js";
import { KEY, startServe } from "../support/gateway.js";
import { scratchFolder } from "../support/scratch.js";
import { newMark, survivors } from "../support/survivors.js";

async function serving(...args) {
  const mark = newMark();
  const coder = `coder=${agent(mark)
    .map((word) => `'${word}'`)
    .join(" ")}`;
  const server = await startServe({
    args: ["--acp-agent", coder, ...args],
    env: { REINS_MODEL_KEY: "the-model-servers-key", COPY: KEY },
  });
  const env = { REINS_URL: server.url, REINS_KEY: KEY };
  const sessions = new SessionsClient(new Connection({ url: server.url, key: KEY }));
  const open = async (permissions = "ask") => (await sessions.open({ agent: "coder", permissions })).id;
  return {
    ...server,
    mark,
    env,
    sessions,
    open,
    session: (...words) => reins(["session", ...words], { env }),
  };
}

const waiting = script(({ say, cancelled }) => say("working") && cancelled());

test("a session is opened, prompted twice, listed, shown and closed", async () => {
  const { session, mark } = await serving();
  const cwd = scratchFolder();
  const { stdout } = await session("new", "coder", "--cwd", cwd);
  expect(stdout).toMatch(/^[\da-f]{32}\n$/);
  const id = stdout.slice(0, 8);
  expect(await session("prompt", id, "hi")).toMatchObject({ status: 0, stdout: "You said: hi\n" });
  const act = ({ leave, tell, received }, seconds) => {
    leave("sleep", seconds);
    tell([received.length, process.cwd(), process.env.REINS_MODEL_KEY, process.env.COPY]);
  };
  expect(JSON.parse((await session("prompt", id, script(act, mark))).stdout)).toEqual([4, cwd, null, null]);
  expect((await session("ls")).stdout).toMatch(new RegExp(`${id} +coder +idle`));
  await expect.poll(async () => (await session("show", id)).stdout).toMatch(/State +idle.*sleep/s);

  expect(await session("close", id)).toMatchObject({ status: 0, stdout: "" });
  expect(survivors(mark)).toEqual([]);
  expect(JSON.parse((await session("ls", "--json")).stdout)).toEqual([]);
  expect(JSON.parse((await session("show", id, "--json")).stdout)).toMatchObject({
    state: "closed",
    outcome: { leftovers: 1 },
  });
  expect(await session("prompt", id, "hi")).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("has been closed"),
  });
});

test("a turn is cancelled by `cancel` or by Ctrl-C, and a second prompt meanwhile is refused", async () => {
  const { session, sessions, open, env } = await serving();
  const id = await open();
  const first = startReins(["session", "prompt", id, waiting], { env });
  await expect.poll(() => first.output.stdout).toBe("working");
  expect(await session("prompt", id, "hi")).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("middle of a turn"),
  });
  await session("cancel", id);
  expect(await first.result).toMatchObject({ status: 1, stderr: "reins: the turn ended with cancelled.\n" });

  const second = startReins(["session", "prompt", id, waiting], { env });
  await expect.poll(() => second.output.stdout).toBe("working");
  second.child.kill("SIGINT");
  expect((await second.result).status).toBe(130);
  await expect.poll(() => sessions.get(id)).toMatchObject({ state: "idle" });
});

test("a request for permission goes to whoever sent the prompt", async () => {
  const { session, sessions, open } = await serving();
  const id = await open();
  const asking = script(async ({ askPermission, say }) => void say((await askPermission()).outcome.optionId));
  expect((await session("prompt", id, asking)).stdout).toBe("reject_once\n");
  const lines = [];
  for await (const line of sessions.prompt(id, asking)) {
    if (line.question) await sessions.answer(id, line.question, "allow");
    else lines.push(line);
  }
  expect(lines).toMatchObject([{ update: { content: { text: "allow_once" } } }, { stop_reason: "end_turn" }]);
});

test("a crash gives the agent's own status, and can be looked up afterwards", async () => {
  const { session, open } = await serving();
  const id = await open();
  expect(
    (
      await session(
        "prompt",
        id,
        script(() => console.error("last words") ?? process.exit(7)),
      )
    ).status,
  ).toBe(7);
  expect((await session("show", id)).stdout).toMatch(/closed.*exited with code 7.*last words/s);
});

test("an idle session is evicted unless it is held, and the next prompt says what was forgotten", async () => {
  const { session, sessions, open, send } = await serving("--evict-after", "1s");
  const held = await open();
  await send("POST", `/api/reins/sessions/${held}/holds/nightly`);
  const idle = await open();
  await expect.poll(() => sessions.get(idle)).toMatchObject({ state: "evicted", processes: [] });
  expect(await sessions.get(held)).toMatchObject({ state: "idle", protections: ["a hold: nightly"] });
  expect(await session("prompt", idle, "hi")).toMatchObject({
    stdout: "You said: hi\n",
    stderr: expect.stringContaining("forgotten"),
  });
  await send("DELETE", `/api/reins/sessions/${held}/holds/nightly`);
  await expect.poll(() => sessions.get(held)).toMatchObject({ state: "evicted" });
});

test("above --evict-above, a session is evicted although it has only just gone idle", async () => {
  const { sessions, open, mark } = await serving("--evict-above", "1M");
  const id = await open();
  await expect.poll(() => sessions.get(id), { timeout: 50_000 }).toMatchObject({ state: "evicted" });
  expect(survivors(mark)).toEqual([]);
});

test.each(["SIGTERM", "SIGKILL"])("sessions end with a gateway that gets %s", async (signal) => {
  const { open, child, result, mark, env } = await serving();
  const turn = startReins(["session", "prompt", await open(), waiting], { env });
  await expect.poll(() => turn.output.stdout).toBe("working");
  child.kill(signal);
  await result;
  await expect.poll(() => survivors(mark)).toEqual([]);
  expect(await turn.result).toMatchObject({ status: 125, stderr: expect.stringContaining("went away") });
});

test("only the operator names commands, and each mistake is named", async () => {
  const { session, send, url } = await serving();
  const refused = (words) => ({ status: 2, stderr: expect.stringContaining(words) });
  expect(await session("new", "sh")).toMatchObject(refused("The gateway has: coder"));
  expect(await session("new", "coder", "--cwd", "/no/such/folder")).toMatchObject(refused("/no/such/folder"));
  expect(await session("close", "")).toMatchObject(refused("The id is empty"));
  expect(await session("show", "zzz")).toMatchObject(refused("Session not found"));
  expect(await session("--key", "wrong", "ls")).toMatchObject(refused("Invalid or missing API key"));
  expect((await reins(["session", "ls", "--url", url, "--key", KEY])).status).toBe(0);
  expect((await send("POST", "/api/reins/sessions", { body: { agent: "coder", cwd: "a\0b" } })).status).toBe(
    422,
  );
});
