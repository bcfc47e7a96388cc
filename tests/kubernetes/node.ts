import { once } from "node:events";
import { createServer } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import { Scope, spawn } from "../../src/index.js";
import { Api } from "../../src/kubernetes/api.js";
import { inform } from "../../src/kubernetes/informer.js";
import { NAMESPACE } from "../support/control-plane.js";

const terminated = (exitCode, reason, startedAt = new Date()) => ({
  terminated: { exitCode, reason, startedAt, finishedAt: new Date() },
});

/** What no process can be made to do here, by the name of the pod's image. */
const SCRIPTED = {
  unpullable: {
    phase: "Pending",
    state: { waiting: { reason: "ImagePullBackOff", message: "no such image" } },
  },
  unschedulable: {
    conditions: [{ type: "PodScheduled", status: "False", reason: "Unschedulable", message: "no GPU" }],
  },
  greedy: { phase: "Failed", state: terminated(137, "OOMKilled") },
  unprepared: {
    phase: "Failed",
    initState: terminated(1, "Error"),
    state: { waiting: { reason: "PodInitializing" } },
  },
  evicted: { phase: "Failed", reason: "Evicted", message: "low on disk", state: terminated(137, "Error") },
};

/** As a kubelet expands a variable's value or a command's word. */
const expand = (text, env) =>
  text.replace(/\$\$|\$\(([^)]*)\)/g, (match, name) => (match === "$$" ? "$" : (env[name] ?? match)));

/** Plays the cluster's one node: binds each pod, runs its command as a process, and tells of its state. */
export async function startNode(cluster) {
  const pods = new Map();
  const trees = new Scope();
  const stopped = new AbortController();
  /** While `isDeaf`, it leaves pods running that it is asked to stop. */
  const node = { pods, isDeaf: false };

  async function send(method, path, body) {
    while (!stopped.signal.aborted) {
      const { status } = await cluster.send(method, `/api/v1/${path}`, body).catch(() => ({ status: 503 }));
      if (status < 500 && status !== 429) return;
      await sleep(200);
    }
  }
  const pathOf = (pod) => `namespaces/${NAMESPACE}/pods/${pod.metadata.name}`;
  function setStatus(pod, { state, initState, ...status }) {
    const [{ name, image }] = pod.spec.containers;
    const containerStatuses = state && [
      { name, image, imageID: "", state: { running: null, waiting: null, ...state } },
    ];
    const initContainerStatuses = initState && [{ name: "prepare", image, imageID: "", state: initState }];
    return send("PATCH", `${pathOf(pod)}/status`, {
      status: { ...status, containerStatuses, initContainerStatuses },
    });
  }

  async function run(pod, record) {
    const [{ image, command, env: variables }] = pod.spec.containers;
    if (image !== "unschedulable")
      await send("POST", `${pathOf(pod)}/binding`, {
        metadata: { name: pod.metadata.name },
        target: { name: "test" },
      });
    if (SCRIPTED[image]) return setStatus(pod, SCRIPTED[image]);
    const env = { PATH: process.env.PATH };
    for (const { name, value = "" } of variables) env[name] = expand(value, env);
    const [program, ...args] = command.map((word) => expand(word, env));
    const startedAt = new Date();
    const tree = await trees.start(() => spawn(program, args, { env, stdio: ["ignore", "pipe", "pipe"] }));
    void record.deleted.then(() => tree.stop({ force: true }));
    for (const stream of [tree.stdout, tree.stderr]) stream.on("data", (chunk) => record.log.push(chunk));
    await setStatus(pod, { phase: "Running", state: { running: { startedAt } } });
    const exitCode = (await tree.done).exitCode ?? 137;
    const [phase, reason] = exitCode === 0 ? ["Succeeded", "Completed"] : ["Failed", "Error"];
    await setStatus(pod, { phase, state: terminated(exitCode, reason, startedAt) });
  }

  function onChange(pod) {
    const { name, labels, deletionTimestamp } = pod.metadata;
    if (!pods.has(name)) {
      const record = { job: labels["job-name"], log: [] };
      const asked = new Promise((resolve) => Object.assign(record, { onDeleted: resolve }));
      record.deleted = asked.then(async () => {
        do await sleep(300);
        while (node.isDeaf && !stopped.signal.aborted);
      });
      pods.set(name, record);
      Promise.all([run(pod, record), record.deleted])
        .then(() => setStatus(pod, { phase: "Failed" }))
        .then(() => send("DELETE", pathOf(pod), { gracePeriodSeconds: 0 }))
        .catch((error) => stopped.signal.aborted || Promise.reject(error));
    }
    if (deletionTimestamp) pods.get(name).onDeleted();
  }

  // The API server fetches /containerLogs/NAMESPACE/POD/CONTAINER from the address of the pod's node.
  const logs = createServer(cluster.tls, ({ url }, response) =>
    response.end(Buffer.concat(pods.get(url.split("/")[3]).log)),
  );
  await once(logs.listen(0, "127.0.0.1"), "listening");
  const addresses = [{ type: "InternalIP", address: "127.0.0.1" }];
  const daemonEndpoints = { kubeletEndpoint: { Port: logs.address().port } };
  await send("POST", "nodes", { metadata: { name: "test" }, status: { addresses, daemonEndpoints } });

  const requestOptions = async () => ({
    ca: cluster.tls.cert,
    headers: { authorization: `Bearer ${cluster.adminToken}` },
  });
  const api = new Api({ server: cluster.server, requestOptions }, NAMESPACE);
  void inform(api, "pods", {}, { onChange, onTrouble() {} }, stopped.signal);

  return Object.assign(node, {
    api,
    podsOf: (job) => [...pods.values()].filter((record) => record.job === job).length,
    async stop() {
      stopped.abort();
      api.close();
      logs.close().closeAllConnections();
      await trees.stop({ force: true });
    },
  });
}
