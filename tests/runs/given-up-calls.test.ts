// Who made an agent give up its call? It can wait at its controller, on the network, at the gateway and for the model.
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { Network } from "../../chaos/network.js";
import { deferred } from "../../src/scope/deferred.js";
import { ask, cluster, impatiently, oneMachine, using, WAIT } from "../support/backends.js";
import { startServe } from "../support/gateway.js";
import { completion, startModelServer } from "../support/model-server.js";
import { lacksTool } from "../support/requires.js";
import { numbered, project } from "../support/run.js";

const RUN_AGAIN = { tries: 2, score: 1 };
const KEPT_ZERO = { tries: 1, score: 0 };
const tryFor = (seconds) => `${impatiently(seconds, "two")} && echo got it`;
const recipeOf = (agent, more) => ({
  r: { command: ["sh", "-c", agent], check: 'grep -q "got it" "$REINS_STDOUT_FILE"', ...more },
});

/** One agent, which has had an answer. At `go` it makes an impatient call, and then goes on whatever happens. */
async function startAgent(model, { patience = 2, next = ask("three") } = {}) {
  const agent = `${ask("one")}; ${WAIT}; ${tryFor(patience)}; echo x >> ended; ${next}`;
  const rig = await cluster(numbered(1), recipeOf(agent), { controllers: 0 });
  const network = new Network();
  network.targetPort = rig.gateway.port;
  onTestFinished(() => network.close());
  const flags = ["--url", await network.listen(), "--recipe", "r=r.yaml", "--state", "controller"];
  const controller = await rig.startController(flags);
  const { result } = rig.start("r", using(model));
  await expect.poll(() => rig.lines("ran")).toHaveLength(1);
  return {
    network,
    controller,
    gateway: rig.gateway,
    restartController: () => rig.startController(flags),
    go: () => rig.write("go", ""),
    gaveUp: () => expect.poll(() => rig.lines("ended")).toHaveLength(1),
    rows: () => result.then(() => rig.rows()),
  };
}

/** A model that answers at once, except to the first try of the impatient call. */
const startModelThat = (answer) =>
  startModelServer(({ number }) => (number === 1 ? answer() : { body: completion() }));
const limitsFor = (ms) => () => ({ status: 429, headers: { "retry-after-ms": String(ms) }, body: {} });
const thinksForever = () => new Promise(() => {});

describe.for([
  ["on one machine", oneMachine, (_, client) => client],
  ["on one machine, with sandboxes", oneMachine, (_, client) => client, true],
  ["as a gateway", cluster, ({ gateway }) => gateway],
  ["as a controller", cluster, ({ controllers }) => controllers[0]],
  ["as a controller of sandboxes", cluster, ({ controllers }) => controllers[0], true],
])("while Reins is suspended %s, no agent gets a 0 for giving up", ([, open, pick, isSandboxed]) => {
  const COUNT = 18;
  const check = test.skipIf(isSandboxed && lacksTool("bwrap"));

  /** Half of the agents end with that call, and the others go on. Their requests are of each of the `lengths`. */
  async function startAgents(model, lengths) {
    const { folder, write } = project([]);
    for (const [index, length] of lengths.entries())
      write(`${index}.json`, JSON.stringify({ messages: [{ role: "user", content: "a".repeat(length) }] }));
    const call = tryFor(3).replace(/-d '.*'/, () => `-d "@${folder}/$((N % ${lengths.length})).json"`);
    const wait = `until [ -e ${folder}/go ]; do sleep 0.1; done`;
    const agent = `${ask("one")}; ${wait}; ${call} || [ $N -lt ${COUNT / 2} ] || ${ask("three")}`;
    const recipe = recipeOf(agent, { env: { N: "input.n" }, mount: isSandboxed && [folder] });
    const rig = await open(numbered(COUNT), recipe, { flags: ["-j", String(COUNT)] });
    const client = rig.start("r", using(model));
    await expect.poll(() => model.calls).toHaveLength(COUNT);
    await sleep(500);
    return {
      go: () => write("go", ""),
      async suspend(meanwhile) {
        const { child } = pick(rig, client);
        child.kill("SIGSTOP");
        meanwhile();
        await sleep(4000);
        child.kill("SIGCONT");
        await client.result;
        return rig.rows();
      },
    };
  }

  function expectNoZero(rows) {
    expect(rows).toMatchObject(Array(COUNT).fill({ score: 1 }));
    expect(rows).toContainEqual(expect.objectContaining(RUN_AGAIN));
  }

  check("a call that Reins had yet to read, even one too long to be sent whole", async () => {
    const { go, suspend } = await startAgents(await startModelServer(), [3, 1e5, 3, 1e5, 3, 8e6]);
    expectNoZero(await suspend(go));
  });

  check("a call whose answer was waiting for Reins", async () => {
    const answer = deferred();
    const model = await startModelServer(({ number }) =>
      number < COUNT ? { body: completion() } : answer.promise,
    );
    const { go, suspend } = await startAgents(model, [3]);
    go();
    await expect.poll(() => model.calls).toHaveLength(2 * COUNT);
    expectNoZero(await suspend(() => answer.resolve({ body: completion() })));
  });
});

// What a sandbox's relay does if Reins is suspended just after the answer has left for it.
const LEAVE_UNREAD = `
  const { host, port, pathname } = new URL(process.env.OPENAI_BASE_URL);
  const body = '{"messages":[{"role":"user","content":"hi"}]}';
  const headers = ["host: " + host, "authorization: Bearer " + process.env.OPENAI_API_KEY, "content-length: " + body.length];
  const socket = net.connect(port, "127.0.0.1");
  socket.write(["POST " + pathname + "/chat/completions HTTP/1.1", ...headers, "", body].join("\\r\\n"));
  socket.once("data", () => {
    fs.writeFileSync("ran", "x");
    setInterval(() => fs.existsSync("go") && (socket.resetAndDestroy(), process.exit()), 20);
  });`;

test.for([
  ["on one machine", 3000, RUN_AGAIN, oneMachine, (_, client) => client],
  ["on one machine", 0, KEPT_ZERO, oneMachine, (_, client) => client],
  ["as a controller", 3000, RUN_AGAIN, cluster, ({ controllers }) => controllers[0]],
  ["as a controller", 0, KEPT_ZERO, cluster, ({ controllers }) => controllers[0]],
])(
  "an answer that left in time is reset, with Reins suspended %s for %d ms: %o",
  async ([, ms, row, open, pick]) => {
    const agent = `[ -e go ] && ${tryFor(9)} || "${process.execPath}" leave.js`;
    const rig = await open(numbered(1), recipeOf(agent));
    rig.write("leave.js", `const [fs, net] = [require("fs"), require("net")];${LEAVE_UNREAD}`);
    const client = rig.start("r", using(await startModelServer()));
    await expect.poll(() => rig.lines("ran")).toHaveLength(1);
    const { child } = pick(rig, client);
    child.kill("SIGSTOP");
    rig.write("go", "");
    await sleep(ms);
    child.kill("SIGCONT");
    await client.result;
    expect(rig.rows()).toMatchObject([row]);
  },
);

describe("an agent gets no 0 if it gave up a call", () => {
  // If most of its wait was for the model's limit, it has no score and is not run again.
  const NO_ZERO = expect.toBeOneOf([
    expect.objectContaining(RUN_AGAIN),
    expect.objectContaining({ score: null, reason: "model_rate_limited" }),
  ]);

  test("that the gateway held, and whose answer then met a short silence", async () => {
    const { network, go, gaveUp, rows } = await startAgent(await startModelThat(limitsFor(1700)));
    go();
    await sleep(1500);
    network.silence(true);
    await gaveUp();
    await sleep(200);
    network.silence(false);
    expect(await rows()).toEqual([NO_ZERO]);
  });

  test("that met a short silence, and was then held for a little", async () => {
    const model = await startModelServer(({ number, raw }) => {
      if (number === 1) return limitsFor(900)();
      return number === 2 && raw.includes("two") ? thinksForever() : { body: completion() };
    });
    const { network, go, rows } = await startAgent(model);
    network.silence(true);
    go();
    await sleep(900);
    network.silence(false);
    expect(await rows()).toEqual([NO_ZERO]);
  });

  test("that was held by a gateway which died before it learned of that", async () => {
    const rig = await startAgent(await startModelThat(limitsFor(3000)), { next: "true" });
    const { network, gateway } = rig;
    rig.go();
    await sleep(1800);
    network.silence(true);
    await rig.gaveUp();
    await sleep(300);
    await gateway.kill();
    network.silence(false);
    await startServe({ state: gateway.state, port: gateway.port });
    expect(await rig.rows()).toEqual([NO_ZERO]);
  });

  test("in an outage that its controller did not outlive", async () => {
    const rig = await startAgent(await startModelServer(), { next: "true" });
    const { gateway, controller } = rig;
    await gateway.kill();
    rig.go();
    await expect.poll(() => controller.output.stderr).toContain("Could not report");
    controller.child.kill("SIGKILL");
    await controller.result;
    await startServe({ state: gateway.state, port: gateway.port });
    await rig.restartController();
    expect(await rig.rows()).toMatchObject([RUN_AGAIN]);
  });
});

test.for([
  ["all is well", 0],
  ["the network is silent for a moment", 400],
])("an agent keeps its 0 if it will not wait for the model, and %s", async ([, silenceMs]) => {
  const { network, go, rows } = await startAgent(await startModelThat(thinksForever), { patience: 4 });
  go();
  await sleep(3800);
  network.silence(true);
  await sleep(silenceMs);
  network.silence(false);
  expect(await rows()).toMatchObject([KEPT_ZERO]);
});
