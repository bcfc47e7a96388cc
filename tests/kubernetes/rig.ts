import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer, request } from "node:https";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { startReins } from "../support/cli.js";
import { ControlPlane, hasControlPlaneTools, NAMESPACE } from "../support/control-plane.js";
import { KEY, startTestGateway } from "../support/gateway.js";
import { lacks } from "../support/requires.js";
import { scratchFolder } from "../support/scratch.js";
import { survivors } from "../support/survivors.js";
import { startNode } from "./node.js";

export const lacksCluster = lacks(
  "etcd, kube-apiserver, kube-controller-manager and kubectl",
  hasControlPlaneTools(),
);

export const JOBS = `/apis/batch/v1/namespaces/${NAMESPACE}/jobs`;

export const TEMPLATE = `apiVersion: batch/v1
kind: Job
metadata:
  name: auto
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: agent
          image: {{ input.image | default("any") }}
          command: [sh, -c, {{ input.script | yaml_escape }}]
          env:
            - name: TEXT
              value: {{ input.text | yaml_escape }}
`;

export const untilRunning = (mark) => expect.poll(() => survivors(mark), { timeout: 50_000 }).toHaveLength(1);
export const untilFile = (file) => `for i in $(seq 999); do [ -e ${file} ] && exit; sleep 0.1; done; exit 1`;

/** One control plane and its node for the tests of a file. */
export function useCluster() {
  const world = {};
  beforeAll(async () => {
    world.cluster = new ControlPlane();
    await world.cluster.start();
    await world.cluster.startControllerManager();
    world.node = await startNode(world.cluster);
  }, 240_000);
  afterAll(async () => {
    await world.node?.stop();
    await world.cluster.stop();
  });
  return world;
}

/** Stands before the API server. `fault(request, response)` may answer itself and return true, or "lose-reply". */
async function startRelay(cluster) {
  const relay = { fault: () => undefined, requests: [] };
  const server = createServer(cluster.tls, (incoming, outgoing) => {
    const { method, url, headers } = incoming;
    relay.requests.push({ method, url, at: performance.now() });
    const fault = relay.fault(incoming, outgoing);
    if (fault === true) return;
    const onward = request(cluster.server + url, { method, headers, ca: cluster.tls.cert }, (answer) => {
      if (fault === "lose-reply") return outgoing.destroy();
      outgoing.writeHead(answer.statusCode, answer.headers).flushHeaders();
      answer.on("error", () => outgoing.destroy()).pipe(outgoing);
    });
    outgoing.on("close", () => outgoing.writableFinished || onward.destroy());
    incoming.pipe(onward.on("error", () => outgoing.destroy()));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return Object.assign(relay, {
    url: `https://127.0.0.1:${server.address().port}`,
    cut: () => server.closeAllConnections(),
    creates: () => relay.requests.filter(({ method }) => method === "POST"),
  });
}

/** A gateway, and controllers that reach the cluster under the deployed Role. Ids are made unique to the test. */
export async function rig({ cluster, node }, given = undefined) {
  const gateway = given ?? (await startTestGateway());
  const relay = await startRelay(cluster);
  const folder = scratchFolder();
  const suffix = randomUUID().slice(0, 8);
  const idOf = (name) => `${name}-${suffix}`;
  const jobNameOf = (name) => `agl-rollout-${idOf(name)}`;
  const env = { KUBECONFIG: cluster.kubeconfig(undefined, relay.url) };
  const settings = [
    `agl_server.url=${gateway.url}`,
    `agl_server.key=${KEY}`,
    `k8s_runner.namespace=${NAMESPACE}`,
  ];
  const statusOf = async (name) => (await gateway.client.getRollout(idOf(name))).status;
  return {
    ...gateway,
    relay,
    folder,
    idOf,
    jobNameOf,
    statusOf,
    startController: (...args) =>
      startReins(["controller", "runner_type=k8s", ...settings, ...args], { cwd: folder, env }),
    enqueue: (name, input, { template = TEMPLATE, ...config } = {}) =>
      gateway.client.createRollouts([
        { rollout_id: idOf(name), input, config: { ...config, k8s: { job_template: template } } },
      ]),
    async ending(name) {
      await expect
        .poll(async () => (await statusOf(name)).state, { timeout: 50_000 })
        .toMatch(/succeeded|failed/);
      return (await statusOf(name)).error_message ?? "succeeded";
    },
    reportOf: (name) => gateway.store.endings.reportOf(idOf(name)),
    async jobOf(name) {
      const { status, text } = await cluster.send("GET", `${JOBS}/${jobNameOf(name)}`);
      return status === 404 ? undefined : JSON.parse(text);
    },
    podsOf: (name) => node.podsOf(jobNameOf(name)),
  };
}
