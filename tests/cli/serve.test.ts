import { expect, test } from "vitest";
import { rolloutUrls } from "../../src/client/urls.js";
import { reins, startReins } from "../support/cli.js";
import { clientsOf, startServe } from "../support/gateway.js";
import { startModelServer } from "../support/model-server.js";
import { scratchFolder } from "../support/scratch.js";

const MODEL = "Qwen/Qwen2.5-7B-Instruct";
const queue = (client, ...ids) => client.createRollouts(ids.map((rollout_id) => ({ rollout_id, input: 0 })));
const statusOf = async (client, id) => (await client.getRollout(id)).status;

test("whatever was acknowledged survives SIGKILL in the middle of writing", async () => {
  const first = await startServe();
  const acknowledged = [];
  const writers = Array.from({ length: 8 }, async (_, writer) => {
    for (let count = 0; count < 10_000; count++) {
      await queue(first.client, `${writer}-${count}`);
      await first.client.postEvent(`${writer}-${count}`, "reward", { value: count });
      acknowledged.push(`${writer}-${count}`);
    }
  });
  await expect.poll(() => acknowledged.length).toBeGreaterThan(100);
  await Promise.all([first.kill(), Promise.allSettled(writers)]);
  const { client, output } = await startServe(first);
  expect(output.stderr).toMatch(/Recovered [\d,]+ queued rollouts/);
  for (const id of acknowledged) expect(await client.listEvents(id)).toHaveLength(1);
});

test("a restart keeps the models, the pause and agents' keys, and renews every lease", async () => {
  const model = await startModelServer();
  const first = await startServe();
  await first.client.registerModels([{ model: MODEL, endpoint: model.url }]);
  await first.client.pauseProxy({ reason: "weights" });
  await queue(first.client, "a");
  const { agent_key, rollout } = await first.claims.claim("a", {
    controller: "c",
    token: "t",
    lease_ms: 3000,
  });
  await first.kill();
  await expect.poll(() => Date.now() / 1000).toBeGreaterThan(rollout.status.updated_at + 3);

  const restartedAt = Date.now() / 1000;
  const { client, url } = await startServe(first);
  const call = () =>
    clientsOf(url, agent_key).send("POST", `${rolloutUrls(url, "a", true).openai}/chat/completions`, {
      body: {},
    });
  expect((await call()).json()).toEqual({ error: "gateway paused", reason: "weights" });
  await client.resumeProxy();
  expect((await call()).status).toBe(200);
  await expect
    .poll(() => statusOf(client, "a"))
    .toMatchObject({ state: "failed", error_message: expect.stringMatching(/^lost/) });
  expect((await statusOf(client, "a")).updated_at).toBeGreaterThan(restartedAt + 3);
});

test("a claim by PATCH carries no lease", async () => {
  const { client, claims } = await startServe();
  await queue(client, "patched", "leased");
  await client.patchRollout("patched", { state: "running" });
  await claims.claim("leased", { controller: "c", token: "t", lease_ms: 100 });
  await expect.poll(() => statusOf(client, "leased")).toMatchObject({ state: "failed" });
  expect(await statusOf(client, "patched")).toMatchObject({ state: "running" });
});

test("agl-server cancels what was unfinished, and forgets the models, the pause and the log of endings", async () => {
  const first = await startServe();
  await first.client.registerModels([{ model: MODEL, endpoint: "http://127.0.0.1:1/v1" }]);
  await first.client.pauseProxy();
  await queue(first.client, "a");
  await first.kill();
  const { client, send, url, output } = await startServe({ ...first, command: "agl-server" });
  expect(output.stderr).toContain("cancelling 1 unfinished rollout");
  expect(await statusOf(client, "a")).toMatchObject({ state: "failed" });
  expect(await client.listFinished()).toEqual({ items: [], next_after: 0, total_terminal: 0 });
  expect(await client.proxyState()).toMatchObject({ paused: false });
  expect((await send("POST", `${rolloutUrls(url, "a", true).openai}/completions`, { body: {} })).status).toBe(
    503,
  );
});

test("a second gateway on the same folder or port is refused, and cancels nothing", async () => {
  const first = await startServe();
  await queue(first.client, "a");
  const sameFolder = await reins(["agl-server", "port=0", "--state", first.state]);
  expect(sameFolder).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("Another gateway is serving"),
  });
  const samePort = await reins(["agl-server", `port=${first.port}`, "--state", scratchFolder()]);
  expect(samePort).toMatchObject({ status: 2, stderr: expect.stringContaining("it is in use") });
  expect(await statusOf(first.client, "a")).toMatchObject({ state: "queuing" });
});

test.each([
  [[], "127.0.0.1"],
  [["key=first", "key="], "127.0.0.1"],
  [["--key", "hush-hush"], "0.0.0.0"],
  [["+key='hush-hush'", "hydra.run.dir=/nowhere"], "0.0.0.0"],
  [["host=0.0.0.0", "--allow-open"], "0.0.0.0"],
  [[`key=\${oc.env:PATH}`, "default_proxy.include_routed_experts=True"], "0.0.0.0"],
  [[`key=\${oc.env:UNSET,''}`, `host=\${oc.env:UNSET,null}`], "127.0.0.1"],
])("with %j it listens on %s, and stops on SIGTERM", async (args, host) => {
  const { child, output, result } = startReins(["serve", "port=0", "--state", scratchFolder(), ...args]);
  await expect.poll(() => output.stderr).toContain(`"host":"${host}"`);
  child.kill("SIGTERM");
  expect(await result).toMatchObject({ status: 143, stdout: "" });
  expect(output.stderr).not.toContain("hush-hush");
});

test.each([
  ["host=0.0.0.0", "Set key=…, or pass --allow-open"],
  ["prot=1", 'Did you mean "port"?'],
  ["model_name=m", 'Did you mean "default_proxy.model_name"?'],
  ["default_proxy.val.temp=1", 'Did you mean "default_proxy.val.temperature"?'],
  ["port=http", "Cannot use port=http."],
  ["--port=70000", "Cannot use --port 70000."],
  [`key=\${oc.env:UNSET}`, "UNSET is not set"],
  ["8080", "not of the form key=value"],
])("%s is refused: %s", async (arg, message) => {
  const result = await reins(["serve", arg, "--state", scratchFolder()]);
  expect(result).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
});
