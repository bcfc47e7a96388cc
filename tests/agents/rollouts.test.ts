import { copyFileSync, existsSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { AGENT_SCRIPT, agent, script } from "../support/acp.js";
import { startReins } from "../support/cli.js";
import { KEY, startServe } from "../support/gateway.js";
import { startModelServer } from "../support/model-server.js";
import { project } from "../support/run.js";
import { lacksBubblewrap } from "../support/sandbox.js";
import { scratchFolder } from "../support/scratch.js";
import { newMark, survivors } from "../support/survivors.js";

const ACP = ["--acp", "--prompt", "{{prompt}}", ...(lacksBubblewrap ? ["--no-sandbox"] : [])];
const CHECK = ["--check", 'test -e "$REINS_WORKDIR/done"'];
const tasksOf = (...acts) => acts.map((act) => ({ prompt: typeof act === "string" ? act : script(act) }));

async function solve({ askPermission, call, say }) {
  if ((await askPermission()).outcome.optionId !== "allow_once") return;
  await call("fs/write_text_file", { path: `${process.cwd()}/done`, content: "" });
  await say(process.env.REINS_ROLLOUT_ID);
}

test("each rollout is a fresh session in its own work folder, graded, with its raw transcript kept", async () => {
  const { run, path } = project(tasksOf(solve, solve));
  copyFileSync(AGENT_SCRIPT, path("agent.mjs"));
  const { status, rows } = await run([...ACP, ...CHECK, "--permissions", "allow", "--", "node", "agent.mjs"]);
  expect(status).toBe(0);
  expect(rows).toMatchObject(
    Array(2).fill({
      state: "succeeded",
      reward: 1,
      stop_reason: "end_turn",
      outcome: { cause: "completed" },
    }),
  );
  expect(rows[0].output).not.toBe(rows[1].output);
  const transcript = readFileSync(rows[0].transcript_file, "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect([transcript[0], transcript.at(-1)]).toMatchObject([
    { from: "client", message: { method: "initialize" } },
    { from: "agent", message: { result: { stopReason: "end_turn" } } },
  ]);
});

test("permissions are denied unless allowed, and the summary says so", async () => {
  const { rows, stderr } = await project(tasksOf(solve)).run([...ACP, ...CHECK, "--", ...agent()]);
  expect(rows).toMatchObject([{ reward: 0 }]);
  expect(stderr).toContain("1 rollout: had a request for permission denied; --permissions allow");
});

test("every other ending is the agent's failure, with its true cause, and is still checked", async () => {
  const tasks = tasksOf(
    () => ({ stopReason: "refusal" }),
    () => process.exit(0),
    ({ cancelled }) => cancelled().then(() => {}),
    () => Promise.reject({ code: 1, message: "Out of ideas" }),
    ({ send, never }) => send({ id: 99, result: {} }) && never(),
  );
  const { status, rows } = await project(tasks).run([
    ...ACP,
    "--check",
    "true",
    "--timeout",
    "4s",
    "--",
    ...agent(),
  ]);
  expect(status).toBe(1);
  expect(rows.map(({ fault, reward, outcome, error }) => [fault, reward, outcome.cause, error])).toEqual([
    ["agent", 1, "completed", "the agent's turn ended with refusal"],
    ["agent", 1, "exit", "The agent exited with code 0."],
    ["agent", 1, "timeout", "the agent timed out"],
    ["agent", 1, "completed", "The agent refused session/prompt: Out of ideas"],
    ["agent", 1, "cancelled", expect.stringContaining("a request that was not made")],
  ]);
});

test("an agent that wants a login is the infrastructure's fault, and one that is missing fails the run once", async () => {
  const { run } = project(tasksOf("hi", "hi", "hi"));
  const { rows } = await run([...ACP, "--", ...agent("--login")]);
  expect(rows[0]).toMatchObject({
    fault: "infrastructure",
    reason: "agent_needs_login",
    reward: null,
    error: expect.stringContaining("login methods: token"),
  });
  const { status, stderr } = await run([...ACP, "-j", "1", "--", "no-such-agent"]);
  expect([status, stderr.match(/ENOENT/g).length]).toEqual([2, 1]);
});

test("the code for a login means that only if the agent says so before it does any work", async () => {
  const tasks = tasksOf(
    () => Promise.reject({ code: -32000, message: "Authentication required" }),
    () => Promise.reject({ code: -32000, message: "The tool crashed" }),
    ({ tell }) => {
      tell("working");
      return Promise.reject({ code: -32000, message: "Authentication required" });
    },
  );
  const { rows } = await project(tasks).run([...ACP, "--check", "false", "--", ...agent()]);
  expect(rows.map(({ reason, score }) => [reason, score])).toEqual([
    ["agent_needs_login", null],
    ["agent_failed", 0],
    ["agent_failed", 0],
  ]);
});

test.each([
  [[], 0],
  [["--keep-leftovers"], 1],
])(
  "with %j, what the agent left scores %i in a check that needs it, and is gone afterwards",
  async (flags, reward) => {
    const mark = newMark();
    const { run } = project(tasksOf(script(({ leave }, seconds) => leave("sleep", seconds), mark)));
    const check = ["--check", `grep -qsxz '${mark.replace(".", "[.]")}' /proc/[0-9]*/cmdline`];
    const { rows } = await run([...ACP, "--no-sandbox", ...flags, ...check, "--", ...agent()]);
    expect(rows).toMatchObject([
      { state: "succeeded", reward, outcome: { cause: "completed", leftovers: 1 } },
    ]);
    expect(survivors(mark)).toEqual([]);
  },
);

test("an interrupted turn is not the agent's failure, even if the agent then ends it", async () => {
  const act = ({ call, cancelled }, path) =>
    call("terminal/create", { command: "touch", args: [path] }) && cancelled().then(() => {});
  const started = `${scratchFolder()}/started`;
  const { start, rows } = project(tasksOf(script(act, started)));
  const { child, result } = start([...ACP, "--no-sandbox", "--", ...agent()]);
  await expect.poll(() => existsSync(started)).toBe(true);
  child.kill("SIGINT");
  expect((await result).status).toBe(130);
  expect(rows()).toMatchObject([{ fault: "infrastructure", outcome: { cause: "shutdown" } }]);
});

test("a profile gives a fresh home with its files, and takes the user's own account away", async () => {
  const { run, write } = project(
    tasksOf(({ tell, received }) => {
      const settings = process
        .getBuiltinModule("fs")
        .readFileSync(`${process.env.HOME}/a/settings.json`, "utf8");
      tell({
        env: Object.fromEntries(
          Object.entries(process.env).filter(([name]) => /^(HOME|ANTHROPIC|CLAUDE)/.test(name)),
        ),
        settings,
        mode: received.at(-2).params.modeId,
      });
    }),
  );
  write(
    "mine.json",
    `\ufeff${JSON.stringify({ extends: "claude", mode: "code", files: { "a/settings.json": { model: "\u0024{REINS_MODEL}" } } })}\r\n`,
  );
  const model = ["--model", 'a "model"', "--model-url", (await startModelServer()).url];
  const env = {
    CLAUDE_CODE_OAUTH_TOKEN: "users-own",
    ANTHROPIC_API_KEY: "users-own",
    CLAUDE_CODE_USE_BEDROCK: "users-own",
  };
  const [{ output }] = (await run([...ACP, "--profile", "mine.json", ...model, "--", ...agent()], { env }))
    .rows;
  expect(output).not.toContain("users-own");
  const seen = JSON.parse(output);
  expect(seen).toMatchObject({
    mode: "code",
    env: { ANTHROPIC_BASE_URL: expect.stringContaining("/proxy/rollout/") },
  });
  expect(JSON.parse(seen.settings)).toEqual({ model: 'a "model"' });
  expect(seen.env.HOME).not.toBe(process.env.HOME);
  await expect.poll(() => existsSync(seen.env.HOME)).toBe(false);
});

test.each([
  [["--acp"], "--acp needs a --prompt"],
  [["--prompt", "hi"], "are for --acp"],
  [["--acp", "--prompt", "{{absent}}"], "absent"],
  [[...ACP, "--hide", "prompt"], "prompt"],
  [[...ACP, "--profile", "opencode"], "needs --model"],
  [[...ACP, "--profile", "opencod"], "Choose opencode, claude, codex"],
  [[...ACP, "--profile", "bad.json"], 'Unrecognized key: "enviroment"'],
])("%j is refused: %s", async (flags, message) => {
  const { run, write } = project(tasksOf("hi"));
  write("bad.json", '{"enviroment": {}}');
  expect(await run([...flags, "--", ...agent()])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining(message),
  });
});

test("a controller runs a named ACP agent for a trainer, and its check gives the reward", async () => {
  const { url, client } = await startServe();
  const named = `coder=${agent()
    .map((word) => `'${word}'`)
    .join(" ")}`;
  startReins(
    ["controller", "--url", url, "--key", KEY, "--acp-agent", named, "--permissions", "allow", ...CHECK],
    { cwd: scratchFolder() },
  );
  await client.createRollouts([
    { rollout_id: "a", input: tasksOf(solve)[0], config: { local: { agent_class: "coder" } } },
  ]);
  await expect.poll(async () => (await client.getRollout("a")).status.state).toBe("succeeded");
  expect((await client.listEvents("a", { type: "reward" })).map(({ data }) => data.value().value)).toEqual([
    1,
  ]);
});
