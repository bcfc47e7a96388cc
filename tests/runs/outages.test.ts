// An outage costs time, and no work.
import { once } from "node:events";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { deferred } from "../../src/scope/deferred.js";
import { startRelay } from "../cli/controller/rig.js";
import { ask, BACKENDS, cluster, impatiently, oneMachine, using, WAIT } from "../support/backends.js";
import { startServe } from "../support/gateway.js";
import { completion, sse, startModelServer } from "../support/model-server.js";
import { chatEvents } from "../support/model-streams.js";
import { numbered } from "../support/run.js";
import { openStore } from "../support/store.js";

const ANSWERED = 'grep -q choices "$REINS_STDOUT_FILE"';
const recipeOf = (agent, more) => ({
  r: { command: ["sh", "-c", agent, "{{n}}"], check: ANSWERED, ...more },
});

/** A model server that can go away, and come back at the same address. */
async function startRestartable() {
  const server = createServer((request, response) =>
    request.resume().on("end", () => response.end(JSON.stringify(completion()))),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  const stop = () => void server.close().closeAllConnections();
  onTestFinished(stop);
  return { url: `http://127.0.0.1:${port}/v1`, stop, restart: () => server.listen(port, "127.0.0.1") };
}

describe.for(BACKENDS)("%s", ([, open]) => {
  test("a model server that restarts makes calls wait, with their agents' clocks stopped", async () => {
    const model = await startRestartable();
    const agent = `${ask()} >/dev/null; ${WAIT}; ${ask()}`;
    const { run, lines, write } = await open(numbered(2), recipeOf(agent, { timeout: "4s" }), {
      flags: ["-j", "2"],
    });
    const result = run("r", using(model));
    await expect.poll(() => lines("ran")).toHaveLength(2);
    model.stop();
    write("go", "");
    // Longer than all the tries of a call together.
    await sleep(20_000);
    model.restart();
    expect((await result).rows).toMatchObject(Array(2).fill({ tries: 1, score: 1 }));
  });

  test("a run stops when its patience runs out, and can be resumed", async () => {
    const model = await startRestartable();
    const agent = `${ask()} >/dev/null; ${WAIT}; ${ask()}`;
    const { run, lines, write } = await open(numbered(3), recipeOf(agent), { flags: ["-j", "2"] });
    const flags = [...using(model), "--model-patience", "1s"];
    const result = run("r", flags);
    await expect.poll(() => lines("ran")).toHaveLength(2);
    model.stop();
    write("go", "");
    expect(await result).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("answered nobody for 1"),
      rows: Array(3).fill({ score: null }),
    });
    model.restart();
    expect(await run("r", [...flags, "--resume"])).toMatchObject({
      status: 0,
      rows: Array(3).fill({ score: 1 }),
    });
  });

  test("agents that all fail before their first call stop the run early, with no mean", async () => {
    const { run, ask } = await open(numbered(60), recipeOf("echo No module named grader >&2; exit 1"), {
      flags: ["-j", "4"],
    });
    const { status, stderr, rows } = await run("r", using(await startModelServer()));
    expect([status, stderr]).toEqual([
      1,
      expect.stringMatching(/stopped.*before its first model call.*No module named grader/),
    ]);
    expect(rows.filter(({ state }) => state === "queuing").length).toBeGreaterThan(40);
    expect(JSON.parse((await ask("report", "--json")).stdout)).toMatchObject({ mean: null, scored: 0 });
  });
});

test("agents that fail early keep their 0 while another is in its first call", async () => {
  const generation = deferred();
  const model = await startModelServer(() => generation.promise);
  const agent = `[ $0 != 0 ] || exec ${ask()}; ${WAIT}; exit 1`;
  const { run, write, lines } = await oneMachine(numbered(14), recipeOf(agent), { flags: ["-j", "2"] });
  const result = run("r", using(model));
  await expect.poll(() => model.calls).toHaveLength(1);
  write("go", "");
  await expect.poll(() => lines("ran")).toHaveLength(13);
  generation.resolve({ body: completion() });
  expect((await result).rows.map(({ score }) => score)).toEqual([1, ...Array(13).fill(0)]);
});

test("the terminal says why calls wait", async () => {
  const model = await startRestartable();
  const { start, lines, write } = await oneMachine(numbered(1), recipeOf(`${ask()}; ${WAIT}; ${ask()}`));
  const { output } = start("r", using(model));
  await expect.poll(() => lines("ran")).toHaveLength(1);
  model.stop();
  write("go", "");
  await expect.poll(() => output.stderr).toMatch(/stopped answering, so calls wait.*ECONNREFUSED/);
});

test("an address that has never answered is not waited for", async () => {
  const model = await startRestartable();
  model.stop();
  const { run } = await oneMachine(numbered(1), recipeOf(ask()));
  expect((await run("r", using(model))).rows).toMatchObject([{ reason: "model_unreachable", score: null }]);
});

test("a run for training stops at a server that gives no token ids", async () => {
  const model = await startModelServer(() => ({ body: { choices: [{ message: { content: "a" } }] } }));
  const { run } = await oneMachine(numbered(3), recipeOf(ask()), { flags: ["-j", "1"] });
  expect(await run("r", [...using(model), "--train"])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("gave no token ids"),
    rows: [{ reason: "no_token_ids" }, { state: "queuing" }, { state: "queuing" }],
  });
});

test("an agent that gives up a call while Reins is suspended is run again, also if it never sent all of it", async () => {
  const large = impatiently(2).replace(/-d '.*'/, "-d @large.json");
  const agent = `${WAIT}; if [ $0 = 0 ]; then ${impatiently(2)}; else ${large}; fi; echo x >> ended`;
  const { start, lines, write, rows } = await oneMachine(numbered(2), recipeOf(agent), {
    flags: ["-j", "2"],
  });
  write("large.json", JSON.stringify({ messages: [{ role: "user", content: "a".repeat(2e7) }] }));
  const { child, result } = start("r", using(await startModelServer()));
  await expect.poll(() => lines("ran")).toHaveLength(2);
  child.kill("SIGSTOP");
  write("go", "");
  await expect
    .poll(() => lines("ended"))
    .toHaveLength(2)
    .finally(() => child.kill("SIGCONT"));
  await result;
  expect(rows()).toMatchObject(Array(2).fill({ tries: 2, score: 1 }));
});

describe("a gateway's restart", () => {
  async function restart(gateway) {
    await gateway.kill();
    await startServe({ state: gateway.state, port: gateway.port });
  }

  test("makes a call wait, and takes no score from a check or from an agent that needs no model", async () => {
    const restarted = deferred();
    const model = await startModelServer(({ raw }) =>
      raw.includes("slow") ? restarted.promise : { body: completion() },
    );
    const agent = `case $0 in 0) ${ask("slow")};; 1) ${ask()};; 2) ${WAIT}; echo choices;; esac`;
    const { start, gateway, rows, lines, write } = await cluster(
      numbered(3),
      recipeOf(agent, { check: `${WAIT}; ${ANSWERED}` }),
      { flags: ["-j", "3"] },
    );
    const client = start("r", using(model));
    await expect.poll(() => [model.calls.length, lines("ran").length]).toEqual([2, 2]);
    await restart(gateway);
    restarted.resolve({ body: completion() });
    write("go", "");
    await client.result;
    expect(rows()).toMatchObject(Array(3).fill({ tries: 1, score: 1 }));
  });

  test.for([
    ["hides that", "true", 2],
    ["asks again", ask(), 1],
  ])("that breaks a stream whose agent %s", async ([, then, tries]) => {
    const model = await startModelServer(({ number }, response) => {
      if (number > 0) return { body: completion() };
      response
        .writeHead(200, { "content-type": "text/event-stream" })
        .write(sse(chatEvents({ text: "a" })[0]));
    });
    const agent = `${ask().replace("curl", "curl -N")} >> streamed && echo choices || ${then}`;
    const { start, gateway, rows, read } = await cluster(numbered(1), recipeOf(agent));
    const client = start("r", using(model));
    await expect.poll(() => read("streamed")).toContain("data:");
    await restart(gateway);
    await client.result;
    expect(rows()).toMatchObject([{ tries, score: 1 }]);
  });
});

test("a broken network makes calls wait", async () => {
  const { start, gateway, startController, write, lines, rows } = await cluster(
    numbered(1),
    recipeOf(`${WAIT}; ${ask()}`),
    { controllers: 0 },
  );
  const relay = await startRelay(gateway.url);
  await startController(["--url", relay.url, "--recipe", "r=r.yaml"]);
  const client = start("r", using(await startModelServer()));
  await expect.poll(() => lines("ran")).toHaveLength(1);
  relay.fault = () => "refuse";
  relay.cut();
  write("go", "");
  await expect.poll(() => relay.requests.some((line) => line.endsWith("/completions"))).toBe(true);
  await sleep(1000);
  relay.fault = () => undefined;
  await client.result;
  expect(rows()).toMatchObject([{ tries: 1, score: 1 }]);
});

test("a suspended gateway stops the clock of an agent that waits, and repeats one that gives up", async () => {
  const agent = `${WAIT}; [ $0 = 0 ] && exec ${ask()}; ${impatiently(2)}`;
  const { start, gateway, write, lines, rows } = await cluster(
    numbered(2),
    recipeOf(agent, { timeout: "4s" }),
    { flags: ["-j", "2"] },
  );
  const client = start("r", using(await startModelServer()));
  await expect.poll(() => lines("ran")).toHaveLength(2);
  gateway.child.kill("SIGSTOP");
  write("go", "");
  await sleep(6000);
  gateway.child.kill("SIGCONT");
  await client.result;
  expect(rows()).toMatchObject([
    { tries: 1, score: 1 },
    { tries: 2, score: 1 },
  ]);
});

test("in a trainer's queue, an outage takes the score of an agent that met it, and not of one in its check", async () => {
  const model = await startModelServer();
  const agent = `[ $0 = 0 ] || { ${WAIT}; }; ${impatiently(2)}; echo x >> ended`;
  const {
    gateway,
    startController,
    write,
    lines,
    ask: askGateway,
  } = await cluster([], recipeOf(agent, { check: `${WAIT}; ${ANSWERED}` }), { controllers: 0 });
  const relay = await startRelay(gateway.url);
  await startController(["--url", relay.url, "--recipe", "r=r.yaml", "-j", "2"]);
  await gateway.client.registerModels([{ model: "Qwen/Qwen2.5-7B-Instruct", endpoint: model.url }]);
  await gateway.client.createRollouts(numbered(2).map((input) => ({ input })));
  await expect.poll(() => lines("ran")).toHaveLength(2);
  await sleep(1000);
  relay.fault = () => "refuse";
  relay.cut();
  write("go", "");
  await expect.poll(() => lines("ended")).toHaveLength(2);
  await sleep(500);
  relay.fault = () => undefined;
  await expect.poll(async () => (await gateway.client.listFinished()).total_terminal).toBe(2);
  const rows = (await askGateway("export")).stdout.trim().split("\n").map(JSON.parse);
  expect(rows).toMatchObject([{ score: 1 }, { score: null, reason: "gateway_lost" }]);
});

test("a run that was submitted while its controller was silent starts when that is back", async () => {
  const {
    gateway,
    controllers: [controller],
  } = await cluster([], { r: { command: ["echo", "{{n}}"] } });
  const store = openStore(gateway.state);
  await expect.poll(() => store.controllers.all()).toHaveLength(1);
  controller.child.kill("SIGSTOP");
  await sleep(500);
  await store.write(() => {
    store.database.run("UPDATE controllers SET last_contact = last_contact - 3600");
    store.database.run("UPDATE recipes SET loaded_at = loaded_at - 3600");
  });
  await gateway.send("POST", "/api/reins/runs", { body: { name: "a", recipe: "r", tasks: numbered(1) } });
  controller.child.kill("SIGCONT");
  await expect
    .poll(async () => (await gateway.send("GET", "/api/reins/runs/a")).json().summary.succeeded)
    .toBe(1);
});
