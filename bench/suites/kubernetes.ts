import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { jobFrom } from "../../src/agent-lightning/jobs/manifest.js";
import { aglVariables } from "../../src/agents/gateway-variables.js";
import { GatewayClient } from "../../src/client/index.js";
import { Scope, spawn, type Tree } from "../../src/index.js";
import { RawJson } from "../../src/json/raw-json.js";
import { JOB_DEFAULTS } from "../../src/recipe/job-defaults.js";
import { queuedRollout } from "../../src/schemas/rollout.js";
import { ControlPlane, hasControlPlaneTools, NAMESPACE } from "../../tests/support/control-plane.js";
import { type Figure, median } from "../figure.js";
import { freePort } from "../gateway/free-port.js";

const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
const JOBS = `/apis/batch/v1/namespaces/${NAMESPACE}/jobs`;
const COUNT = 1000;
const ROUNDS = 3;
/** Requests that the plain client keeps in flight, on connections that it keeps open. */
const WIDTHS = [1, 16];
const IDLE_MS = 10_000;

const manifestOf = (name: string, question: string): object => {
  const container = { name: "agent", image: "agent", env: [{ name: "QUESTION", value: question }] };
  const spec = { template: { spec: { restartPolicy: "Never", containers: [container] } } };
  return { apiVersion: "batch/v1", kind: "Job", metadata: { name }, spec };
};
const TEMPLATE = JSON.stringify(manifestOf("auto", "?"), null, 1).replace(
  '"?"',
  "{{ input.question | yaml_escape }}",
);

/** As a controller would send it. Its labels make the controller's watch hear of it. */
function dressedManifestOf(id: string): object {
  const rollout = queuedRollout({ rollout_id: id, input: RawJson.of(id) }, 0);
  const env = aglVariables(rollout, { url: "http://127.0.0.1:8080", key: `reins-${"k".repeat(43)}` });
  const settings = { ...JOB_DEFAULTS, namespace: NAMESPACE };
  return jobFrom(manifestOf(id, id), { id, token: randomUUID() }, rollout, env, settings);
}

async function until(isDone: () => Promise<boolean>): Promise<void> {
  for (const deadline = Date.now() + 300_000; !(await isDone().catch(() => false)); await sleep(100)) {
    if (Date.now() > deadline) throw new Error("The benchmark is stuck.");
  }
}

/** Milliseconds on the clock, and of each party's processor time. */
type Cost = Record<"wall" | "cluster" | "client" | "gateway" | "controller" | "renderer", number>;

async function costOf(read: () => Promise<Cost>, work: () => Promise<void>): Promise<Cost> {
  const before = await read();
  await work();
  const cost = await read();
  for (const party of Object.keys(cost) as (keyof Cost)[]) cost[party] -= before[party];
  return cost;
}

async function spentBy(cluster: ControlPlane, gateway: Tree, controller: Tree): Promise<Cost> {
  const { user, system } = process.cpuUsage();
  const { cpuMs, processes } = await controller.inspect();
  const renderer =
    processes.find(({ pid, name }) => pid !== controller.pid && !name.startsWith("reins-"))?.cpuMs ?? 0;
  return {
    cluster: await cluster.cpuMs(),
    client: (user + system) / 1000,
    gateway: (await gateway.inspect()).cpuMs,
    controller: cpuMs - renderer,
    renderer,
    wall: performance.now(),
  };
}

const medianOf = (costs: Cost[], party: keyof Cost): number => median(costs.map((cost) => cost[party]));

const profileOf = (costs: Cost[], parties: (keyof Cost)[]): string =>
  parties.map((party) => `${party} ${(medianOf(costs, party) / COUNT).toFixed(2)}`).join(", ");

async function sendAll(
  cluster: ControlPlane,
  method: string,
  requests: [path: string, body: object][],
  width = 16,
): Promise<void> {
  const remaining = requests.values();
  const lane = async (): Promise<void> => {
    for (const [path, body] of remaining) {
      const { status, text } = await cluster.send(method, path, body);
      if (status >= 300) throw new Error(text);
    }
  };
  await Promise.all(Array.from({ length: width }, lane));
}

/** By the API server's own count. There is no controller manager to add to it. */
async function requestsServed(cluster: ControlPlane): Promise<number> {
  const { text } = await cluster.send("GET", "/metrics");
  const counts = text.matchAll(/^apiserver_request_total\{.*resource="(?:jobs|pods)".*\} (\d+)$/gm);
  return Array.from(counts).reduce((sum, [, count]) => sum + Number(count), 0);
}

async function* rounds(
  cluster: ControlPlane,
  client: GatewayClient,
  gateway: Tree,
  controller: Tree,
): AsyncGenerator<Figure> {
  const timed = (work: () => Promise<void>): Promise<Cost> =>
    costOf(() => spentBy(cluster, gateway, controller), work);
  const [ours, dressed, mebibytes]: [Cost[], Cost[], number[]] = [[], [], []];
  const plain = new Map(WIDTHS.map((width): [number, Cost[]] => [width, []]));
  const requests = { forEachRollout: 0, whileRunning: 0 };
  for (let round = 1; round <= ROUNDS; round++) {
    const ids = Array.from({ length: COUNT }, (_, n) => `${round}-${n}`);
    for (const [width, costs] of plain) {
      const creates = ids.map((id): [string, object] => [JOBS, manifestOf(`plain-${width}-${id}`, id)]);
      costs.push(await timed(() => sendAll(cluster, "POST", creates, width)));
    }
    const likeOurs = ids.map((id): [string, object] => [JOBS, dressedManifestOf(`dressed-${id}`)]);
    dressed.push(await timed(() => sendAll(cluster, "POST", likeOurs)));

    const before = await requestsServed(cluster);
    const config = { k8s: { job_template: TEMPLATE } };
    const hasJob = async (id: string): Promise<boolean> =>
      Boolean((await client.getRollout(id))?.status.k8s_job_name);
    ours.push(
      await timed(async () => {
        await client.createRollouts(ids.map((id) => ({ rollout_id: id, input: { question: id }, config })));
        // Jobs are made in order, with at most 64 under way.
        for (const id of ids.slice(-64).reverse()) await until(() => hasJob(id));
      }),
    );
    if (round === 1) {
      const created = await requestsServed(cluster);
      await sleep(IDLE_MS);
      requests.forEachRollout = (created - before) / COUNT;
      requests.whileRunning = (await requestsServed(cluster)) - created;
    }

    const conditions = ["SuccessCriteriaMet", "Complete"].map((type) => ({ type, status: "True" }));
    const status = { conditions, succeeded: 1, startTime: new Date(), completionTime: new Date() };
    await sendAll(
      cluster,
      "PATCH",
      ids.map((id) => [`${JOBS}/agl-rollout-${id}/status`, { status }]),
    );
    await until(async () => (await client.listFinished({ limit: 1 })).total_terminal === round * COUNT);
    mebibytes.push(Number((await controller.inspect()).memoryBytes) / 2 ** 20);
  }

  for (const [width, costs] of plain) {
    const [oursMs, plainMs] = [medianOf(ours, "wall"), medianOf(costs, "wall")];
    yield {
      name: `time for ${COUNT} rollouts to become Jobs, over a plain client's with ${width} in flight`,
      value: oursMs / plainMs,
      detail: `${oursMs.toFixed(0)} and ${plainMs.toFixed(0)} ms; its CPU ms a Job: ${profileOf(costs, ["cluster", "client"])}`,
    };
  }
  yield {
    name: "time for the client with 16 in flight to send a controller's manifests, under its watch, over its own",
    value: medianOf(dressed, "wall") / medianOf(plain.get(16) ?? [], "wall"),
    detail: `its CPU ms a Job: ${profileOf(dressed, ["cluster", "client", "controller"])}`,
  };
  const parties: (keyof Cost)[] = ["cluster", "client", "gateway", "controller", "renderer"];
  yield {
    name: "CPU time for a rollout to become a Job",
    value: parties.reduce((sum, party) => sum + medianOf(ours, party), 0) / COUNT,
    unit: " ms",
    detail: profileOf(ours, parties),
  };
  yield {
    name: `requests while ${COUNT} Jobs run for ${IDLE_MS / 1000} s`,
    value: requests.whileRunning,
    unit: "",
    target: { atMost: 0 },
    detail: `${requests.forEachRollout.toFixed(2)} to create each`,
  };
  yield {
    name: `controller memory after ${ROUNDS * COUNT} rollouts over ${COUNT}`,
    value: Number(mebibytes.at(-1)) / Number(mebibytes[0]),
    detail: `${mebibytes.map((size) => size.toFixed(0)).join(", ")} MiB`,
  };
}

export async function* measure(): AsyncGenerator<Figure> {
  if (!hasControlPlaneTools()) {
    yield { name: "Kubernetes", skipped: "etcd, kube-apiserver or kubectl is not on PATH" };
    return;
  }
  const cluster = new ControlPlane();
  const scope = new Scope();
  scope.defer(() => cluster.stop());
  try {
    await cluster.start();
    const env = { ...process.env, KUBECONFIG: cluster.kubeconfig(), REINS_KEY: "bench" };
    const reins = (command: string, ...args: string[]): Promise<Tree> =>
      scope.start(() =>
        spawn(process.execPath, [CLI, command, ...args, "--state", join(cluster.folder, command)], {
          env,
          stdio: "ignore",
        }),
      );
    const port = await freePort();
    const url = `http://127.0.0.1:${port}`;
    const gateway = await reins("serve", "host=127.0.0.1", `port=${port}`);
    const settings = [`k8s_runner.namespace=${NAMESPACE}`, "k8s_runner.max_jobs_per_minute=1000000"];
    const controller = await reins("controller", `agl_server.url=${url}`, ...settings);
    const client = new GatewayClient({ url, key: env.REINS_KEY });
    scope.defer(() => client.close());
    await until(async () => (await client.listControllers()).length > 0);
    yield* rounds(cluster, client, gateway, controller);
  } finally {
    await scope.stop({ force: true });
  }
}
