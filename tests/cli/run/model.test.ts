import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { start } from "../../support/cli.js";
import { completion, startModelServer } from "../../support/model-server.js";
import { lacksShared, lacksTool, sharedFile } from "../../support/requires.js";
import { numbered, project, sh } from "../../support/run.js";

const example = (name) => fileURLToPath(new URL(`../../../examples/gsm8k/${name}`, import.meta.url));

const curl = (url, key, body) =>
  `curl -s -H "authorization: Bearer ${key}" -H content-type:application/json -d ${body} "${url}"`;
/** Sends its task as the request. */
const CALL = curl("$OPENAI_BASE_URL/chat/completions", "$OPENAI_API_KEY", '@"$REINS_TASK_FILE"');
const POST_REWARD = curl("$AGL_EVENT_URL", "$AGL_KEY", `'{"event_type":"reward","data":{"value":0.5}}'`);
const modelFlags = ({ url }) => ["--model", "m", "--model-url", url];

describe.skipIf(lacksTool("curl"))("a run with a model", () => {
  test("passes a request with only its model set, keeps the key from the agent, and counts calls and tokens", async () => {
    const model = await startModelServer();
    const env = {
      REINS_MODEL_KEY: "sk-secret",
      OPENAI_API_KEY: "sk-secret",
      http_proxy: "http://127.0.0.1:9",
    };
    const { rows, stderr } = await project([{ messages: [] }]).run(
      [...modelFlags(model), ...sh(`${CALL}; ${CALL}; ${POST_REWARD}; env | grep -c sk-sec[r]et; true`)],
      { env },
    );
    expect(model.calls[0].body).toEqual({ messages: [], model: "m" });
    expect(model.calls[0].headers.authorization).toBe("Bearer sk-secret");
    expect(rows[0]).toMatchObject({ reward: 0.5, calls: 2, prompt_tokens: 4, completion_tokens: 6 });
    expect(rows[0].output).toMatch(/\}0\n$/);
    expect(stderr).toMatch(/Model +2 calls, 4 prompt tokens, 6 completion tokens/);
  });

  test("a model that breaks down is never a wrong answer, but a bad request is the agent's", async () => {
    const model = await startModelServer(({ body }) => ({
      status: Number(body.messages[0].content) || 200,
      body: completion(),
    }));
    const { rows } = await project(
      [200, 400, 401, 402, 403].map((status) => ({ messages: [{ content: `${status}` }] })),
    ).run([...[...modelFlags(model), "--check", "false"], ...sh(`${CALL}; ${POST_REWARD}`)]);
    expect(rows.map(({ fault, reward }) => [fault, reward])).toEqual([
      ...Array(2).fill([null, 0]),
      ...Array(3).fill(["infrastructure", null]),
    ]);
    expect(rows[2].error).toMatch(/a model call failed with 401.*REINS_MODEL_KEY/);
  });

  test("an agent that times out behind a rate limit is not blamed", async () => {
    const model = await startModelServer(() => ({
      status: 429,
      headers: { "retry-after": "100" },
      body: {},
    }));
    const { rows } = await project(numbered(2)).run([
      ...modelFlags(model),
      "-j",
      "1",
      "--timeout",
      "300ms",
      ...sh(CALL),
    ]);
    expect(rows).toMatchObject(Array(2).fill({ fault: "infrastructure", outcome: { cause: "timeout" } }));
    expect(model.calls).toHaveLength(1);
  });

  test("a spent token budget stops the run, and a larger one continues it", async () => {
    const model = await startModelServer();
    const { run } = project(numbered(4));
    const args = (budget) => [
      ...modelFlags(model),
      "--resume",
      "-j",
      "1",
      "--token-budget",
      budget,
      ...sh(CALL),
    ];
    const stopped = await run(args("10"));
    expect(stopped.stderr).toMatch(/token budget is spent/);
    expect(stopped.rows.map(({ state }) => state)).toEqual(["succeeded", "succeeded", "queuing", "queuing"]);
    expect([stopped.status, (await run(args("99"))).status, model.calls.length]).toEqual([1, 0, 4]);
  });

  test("says when a rollout made no call, or --train got no token ids for some calls", async () => {
    const model = await startModelServer(({ number }) => ({
      body: number ? { choices: [{ message: {} }] } : completion(),
    }));
    const { stderr } = await project([{ agent: "true" }, { agent: `${CALL}; ${CALL}` }]).run([
      ...modelFlags(model),
      "--train",
      ...sh("{{agent}}"),
    ]);
    expect(model.calls[0].body.return_token_ids).toBe(true);
    expect(stderr).toMatch(/WARNING +1 rollout: made no model call/);
    expect(stderr).toMatch(/WARNING +1 rollout: got no token ids/);
  });

  test("an agent that reads its own rollout does not find a hidden field", async () => {
    const readOwn = 'curl -s -H "x-api-key: $AGL_KEY" "$(echo "$AGL_EVENT_URL" | sed s,/attempt/.*,,)"';
    const { rows } = await project([{ q: "shown", answer: "SECRET" }]).run([
      ...[...modelFlags(await startModelServer()), "--hide", "answer"],
      ...sh(readOwn),
    ]);
    expect(JSON.parse(rows[0].output).rollout.input).toEqual({ q: "shown" });
  });
});

test("a run without a model or an agent class opens no port", async () => {
  const listeners = async (flags) => {
    const { start, read } = project(numbered(1));
    const { child } = start([...flags, ...sh("echo > begun; sleep 99")]);
    await expect.poll(() => read("begun")).not.toBe("");
    const held = execFileSync("ls", ["-l", `/proc/${child.pid}/fd`], { encoding: "utf8" });
    const inodes = readFileSync("/proc/net/tcp", "utf8")
      .split("\n")
      .map((line) => line.trim().split(/ +/)[9]);
    return inodes.filter((inode) => held.includes(`socket:[${inode}]`)).length;
  };
  expect([await listeners([]), await listeners(modelFlags({ url: "http://127.0.0.1:9" }))]).toEqual([0, 1]);
});

describe.skipIf(lacksTool("python3"))("--agent-class", () => {
  test("runs the class, whose posted reward counts", async () => {
    const { run, write } = project([{ score: 0.25 }]);
    write(
      "solver.py",
      `import os, urllib.request
class Solver:
    async def run(self):
        body = '{"event_type": "reward", "data": {"value": %s}}' % os.environ["SCORE"]
        headers = {"x-api-key": os.environ["AGL_KEY"], "content-type": "application/json"}
        urllib.request.urlopen(urllib.request.Request(os.environ["AGL_EVENT_URL"], body.encode(), headers))
`,
    );
    const { rows } = await run(["--agent-class", "solver:Solver", "--env", "SCORE=input.score"]);
    expect(rows).toMatchObject([{ state: "succeeded", reward: 0.25 }]);
  });

  test.each([
    [["--agent-class", "absent:Solver"], /finds no module absent/],
    [["--agent-class", "a:B", "--python", "no-such-python"], /--python/],
    [["--agent-class", "a:B", "--", "true"], /Name one agent/],
    [["--train", "--", "true"], /both --model NAME and --model-url/],
  ])("%j fails once, before anything runs", async (args, message) => {
    const { status, stderr } = await project(numbered(3)).run(args);
    expect([status, stderr]).toEqual([2, expect.stringMatching(message)]);
  });
});

async function gsm8k(file, flags = []) {
  const { output } = start(process.execPath, [example("scripted-model.js"), file, "0"]);
  await expect.poll(() => output.stdout).toContain("/v1");
  const url = /http\S+/.exec(output.stdout)[0];
  const args = [...modelFlags({ url }), "--expect", "answer", "--match", "number", ...flags];
  return project(readFileSync(file, "utf8")).run(args);
}

test("the GSM8K example earns what its scripted model deserves", async () => {
  const { rows, stderr } = await gsm8k(example("sample.jsonl"), [
    "--train",
    "--",
    process.execPath,
    example("agent.js"),
  ]);
  expect(rows.map(({ reward }) => reward)).toEqual([1, 1, 1, 0]);
  expect(stderr).not.toContain("WARNING");
});

test.skipIf(lacksShared("data/gsm8k-test.jsonl"))(
  "all 1,319 GSM8K problems give exactly the scripted share",
  async () => {
    const { rows, stderr } = await gsm8k(sharedFile("data/gsm8k-test.jsonl"), ["--prompt", "{{question}}"]);
    expect(rows.map(({ reward }) => reward)).toEqual(
      Array.from({ length: 1319 }, (_, n) => Number(n % 4 !== 3)),
    );
    expect(stderr).toContain(`${(990 / 1319).toFixed(4)} ±`);
  },
);
