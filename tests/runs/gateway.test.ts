import { readdirSync, readFileSync, rmSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { startRelay } from "../cli/controller/rig.js";
import { ask, cluster } from "../support/backends.js";
import { KEY, startServe } from "../support/gateway.js";
import { startModelServer } from "../support/model-server.js";
import { lacksShared, lacksTool, sharedFile } from "../support/requires.js";
import { numbered, project } from "../support/run.js";

const RUNS = "/api/reins/runs";
const ECHO = { command: ["echo", "{{n}}"] };
const WAITING = { command: ["sh", "-c", 'echo "$0" >> ran; until [ -e go ]; do sleep 0.02; done', "{{n}}"] };

async function allRows({ send }, name) {
  const rows = [];
  for (let page = { next_after: 0 }; !page.done; rows.push(...page.rows))
    page = (await send("GET", `${RUNS}/${name}/results?after=${page.next_after}&wait=30`)).json();
  return rows;
}

test("a run is safe to start twice, takes more tasks, and gives each final row once", async () => {
  const { gateway } = await cluster([], { echo: ECHO });
  const post = async (path, body) => {
    const { status, json } = await gateway.send("POST", RUNS + path, { body });
    return { status, ...json() };
  };
  const request = { name: "a b", recipe: "echo", tasks: numbered(2), samples: 2 };
  expect([await post("", request), await post("", request)]).toMatchObject(
    Array(2).fill({ name: "a b", total: 4 }),
  );
  expect(await post("", { ...request, tasks: numbered(3) })).toMatchObject({ total: 6 });
  expect(await post("/a%20b/tasks", '{"tasks": [{"n": 107505301260286111}]}')).toMatchObject({ total: 8 });
  expect((await allRows(gateway, "a%20b")).map(({ output }) => output.trim()).sort()).toEqual(
    ["0", "1", "107505301260286111", "2"].flatMap((n) => [n, n]),
  );
  expect(await post("", { ...request, tasks: [{ n: 9 }] })).toMatchObject({
    status: 409,
    detail: expect.stringContaining("task 0 is another"),
  });
  expect(await post("", { ...request, samples: 3 })).toMatchObject({
    status: 409,
    detail: expect.stringContaining("--samples was 2"),
  });
  expect(await post("", { recipe: "echo", tasks: [{ m: 1 }] })).toMatchObject({
    status: 409,
    detail: expect.stringContaining('no field "n"'),
  });
  expect(await post("", { recipe: "eco", tasks: [] })).toMatchObject({
    status: 404,
    detail: expect.stringContaining("that exist: echo"),
  });
  expect((await gateway.send("GET", `${RUNS}/a%20b`)).json()).toMatchObject({
    recipe: { name: "echo" },
    summary: { succeeded: 8 },
    done: true,
  });
  expect((await gateway.send("GET", "/api/reins/overview")).json().runs).toHaveLength(1);
});

test.for([{ command: ["touch", "x"] }, { check: "touch x" }, { recipe: { command: ["touch", "x"] } }])(
  "the routes refuse %j",
  async (extra) => {
    const { send } = await startServe();
    expect((await send("POST", RUNS, { body: { recipe: "r", tasks: [1], ...extra } })).status).toBe(422);
  },
);

test("tasks are cancelled by their index, or all at once", async () => {
  const { gateway, lines } = await cluster([], { r: WAITING }, { flags: ["-j", "1"] });
  await gateway.send("POST", RUNS, { body: { name: "a", recipe: "r", tasks: numbered(4), retries: 3 } });
  await expect.poll(() => lines("ran")).toEqual(["0"]);
  expect((await gateway.send("POST", `${RUNS}/a/cancel`, { body: { tasks: [0, 9] } })).status).toBe(409);
  await gateway.send("POST", `${RUNS}/a/cancel`, { body: { tasks: [1, 0] } });
  await expect.poll(() => lines("ran")).toEqual(["0", "2"]);
  await gateway.send("POST", `${RUNS}/a/cancel`);
  expect(await allRows(gateway, "a")).toMatchObject(Array(4).fill({ reason: "cancelled", tries: 1 }));
});

test("a run waits for its recipe and says so, and a controller whose recipe differs takes none of it", async () => {
  const { start, run, startController, write, lines } = await cluster(
    numbered(2),
    { r: { command: ["sh", "agent.sh"] } },
    { controllers: 0, flags: ["-j", "1"] },
  );
  write("agent.sh", "echo old >> ran; until [ -e go ]; do sleep 0.02; done");
  const client = start("r");
  await expect.poll(() => client.output.stderr).toContain('No controller has a recipe called "r"');
  await startController();
  await expect.poll(() => lines("ran")).toEqual(["old"]);
  write("other.yaml", "command: [sh, -c, echo new >> ran]");
  const other = await startController(["--recipe", "r=other.yaml"]);
  await expect.poll(() => other.output.stderr).toMatch(/Taking none of the run \\"tasks-1\\".*command was/);
  write("go", "");
  expect([(await client.result).status, lines("ran")]).toEqual([0, ["old", "old"]]);
  expect(await run("r", ["--timeout", "5"])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("the controllers decide --timeout"),
  });
});

test("a run outlives its client and a restart of its gateway, and keeps its model's key sealed", async () => {
  const model = await startModelServer();
  const recipe = { command: ["sh", "-c", `${WAITING.command[2]}; ${ask()}`, "{{n}}"] };
  const { start, gateway, lines, write, rows, path } = await cluster(
    numbered(3),
    { r: recipe },
    { flags: ["-j", "1"] },
  );
  const flags = ["--resume", "--model", "m", "--model-url", model.url];
  const first = start("r", flags, { env: { REINS_MODEL_KEY: "sk-of-the-run" } });
  await expect.poll(() => lines("ran")).toHaveLength(1);
  first.child.kill("SIGKILL");
  const second = start("r", flags);
  await expect.poll(() => second.output.stderr).toContain("Resuming");
  await gateway.kill();
  await startServe({ state: gateway.state, port: gateway.port });
  write("go", "");
  expect((await second.result).status).toBe(0);
  expect([rows().map(({ tries }) => tries), lines("ran")]).toEqual([
    [1, 1, 1],
    ["0", "1", "2"],
  ]);
  expect(model.calls.map(({ headers }) => headers.authorization)).toEqual(
    Array(3).fill("Bearer sk-of-the-run"),
  );
  for (const name of readdirSync(gateway.state).filter((file) => file.startsWith("reins.db")))
    expect(readFileSync(path(`gateway/${name}`)).includes("sk-of-the-run")).toBe(false);
});

test("two runs compare two models, each with its own key and settings", async () => {
  const [a, b] = [await startModelServer(), await startModelServer()];
  const { gateway } = await cluster([], { r: { command: ["sh", "-c", ask()] } });
  const models = {
    a: { name: "ma", url: a.url, key: "ka", temperature: 0.2 },
    b: { name: "mb", url: b.url },
  };
  for (const [name, model] of Object.entries(models))
    await gateway.send("POST", RUNS, { body: { name, recipe: "r", tasks: [1], model } });
  await Promise.all([allRows(gateway, "a"), allRows(gateway, "b")]);
  expect(a.calls).toMatchObject([
    { headers: { authorization: "Bearer ka" }, body: { model: "ma", temperature: 0.2 } },
  ]);
  expect([b.calls[0].headers.authorization, b.calls[0].body.model, b.calls[0].body.temperature]).toEqual([
    undefined,
    "mb",
    undefined,
  ]);
  expect((await gateway.send("GET", `${RUNS}/a`)).text).not.toContain('ka"');
});

test("a trainer's rollout gets the recipe that it names, with its fields hidden and its check's reward", async () => {
  const recipes = {
    a: { command: ["cat"], hide: ["answer"], check: "grep -q answer" },
    b: { command: ["false"] },
  };
  const { gateway, ask: askGateway } = await cluster([], recipes);
  const input = { q: 1, answer: 2 };
  await gateway.client.createRollouts(
    ["a", "b"].map((name) => ({ rollout_id: name, input, config: { local: { agent_class: name } } })),
  );
  await expect.poll(async () => (await gateway.client.listFinished()).total_terminal).toBe(2);
  const rows = (await askGateway("export")).stdout.trim().split("\n").map(JSON.parse);
  expect(rows).toMatchObject([{ output: '{"q":1}\n', reward: 1 }, { reason: "agent_exit" }]);
});

test("a client that waits for results does not poll", async () => {
  const { gateway, lines } = await cluster([], { r: { command: ["sh", "-c", "echo >> ran x; sleep 3"] } });
  const relay = await startRelay(gateway.url);
  await project(numbered(1)).run(["--url", relay.url, "--key", KEY, "--recipe", "r"]);
  expect(lines("ran")).toHaveLength(1);
  expect(relay.requests.filter((request) => request.startsWith(`GET ${RUNS}`)).length).toBeLessThanOrEqual(6);
});

test.skipIf(lacksShared("data/humaneval.jsonl") || lacksTool("python3"))(
  "all 164 HumanEval problems pass on two controllers, although one is killed",
  { timeout: 240_000 },
  async () => {
    const grader = fileURLToPath(new URL("../../examples/humaneval/grade.py", import.meta.url));
    const recipe = {
      command: ["printf", "%s", "{{canonical_solution}}"],
      check: `python3 "${grader}" && echo x >> graded && if [ -e hold ]; then echo x >> held; while [ -e hold ]; do sleep 0.02; done; fi`,
    };
    const tasks = readFileSync(sharedFile("data/humaneval.jsonl"), "utf8");
    const { start, controllers, lines, rows, write, path } = await cluster(
      tasks,
      { r: recipe },
      { controllers: 2, flags: ["-j", "2", "--lease", "3s"] },
    );
    const { result } = start("r");
    await expect.poll(() => lines("graded").length, { timeout: 100_000 }).toBeGreaterThanOrEqual(40);
    // With every slot held, the kill cannot fall between two rollouts.
    write("hold", "");
    await expect.poll(() => lines("held")).toHaveLength(4);
    controllers[0].child.kill("SIGKILL");
    await controllers[0].result;
    rmSync(path("hold"));
    expect((await result).status).toBe(0);
    expect(rows().map(({ reward }) => reward)).toEqual(Array(164).fill(1));
    expect(rows().some(({ tries }) => tries === 2)).toBe(true);
  },
);
