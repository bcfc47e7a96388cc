import { hash } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Scope, spawn } from "../../src/index.js";
import { runTool } from "../../src/sandboxes/tool.js";
import { ControlPlane, hasControlPlaneTools, NAMESPACE } from "../../tests/support/control-plane.js";
import { costOf, REINS, scratchIn } from "../command.js";
import { type Figure, sideBySide } from "../figure.js";

const COUNT = 1000;
const IDLE_MS = 10_000;
const ROUNDS = 5;

/** No node pulls the image, so its description is all that is needed of it. */
async function serveImage(scope: Scope): Promise<string> {
  const config = JSON.stringify({ rootfs: { diff_ids: [`sha256:${"0".repeat(64)}`] } });
  const blob = { digest: `sha256:${hash("sha256", config)}`, size: config.length };
  const manifest = JSON.stringify({ config: blob, layers: [blob] });
  const server = createServer(({ url }, response) =>
    response.end(url?.includes("/blobs/") ? config : manifest),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  scope.defer(() => void server.close());
  return `127.0.0.1:${(server.address() as AddressInfo).port}/image`;
}

/** By the API server's own count. */
async function metric(cluster: ControlPlane, pattern: RegExp): Promise<number> {
  const { text } = await cluster.send("GET", "/metrics");
  return Array.from(text.matchAll(pattern)).reduce((sum, [, count]) => sum + Number(count), 0);
}
const REQUESTS = /^apiserver_request_total\{.*resource="pods".*\} (\d+)$/gm;
const CREATED = /^apiserver_request_total\{code="201",.*dry_run="",.*resource="pods".*\} (\d+)$/gm;
const WATCHES =
  /^apiserver_longrunning_requests\{.*resource="pods",scope="namespace".*verb="WATCH".*\} (\d+)$/gm;

async function* waiting(scope: Scope): AsyncGenerator<Figure> {
  const cluster = new ControlPlane();
  scope.defer(() => cluster.stop());
  await cluster.start();
  await cluster.kubectl("create", "serviceaccount", "default");
  const [image, env] = [
    await serveImage(scope),
    { ...process.env, KUBECONFIG: cluster.kubeconfig(cluster.adminToken) },
  ];
  async function hold(count: number): Promise<Record<"mebibytes" | "requests" | "watches", number>> {
    const [cwd, before] = [scratchIn(scope), await metric(cluster, CREATED)];
    writeFileSync(join(cwd, "tasks.jsonl"), "{}\n".repeat(count));
    const flags = [
      "-j",
      String(count),
      "--engine=kubernetes",
      `--namespace=${NAMESPACE}`,
      `--image=${image}`,
    ];
    const [program = "", ...args] = [...REINS, "run", "tasks.jsonl", ...flags, "--", "true"];
    await using reins = await spawn(program, args, { cwd, env, stdio: "ignore", graceMs: 120_000 });
    for (let waitedMs = 0; (await metric(cluster, CREATED)) < before + count; waitedMs += 1000) {
      if (waitedMs > 300_000) throw new Error("The benchmark is stuck.");
      await sleep(1000);
    }
    const served = await metric(cluster, REQUESTS);
    await sleep(IDLE_MS);
    const [requests, watches] = [(await metric(cluster, REQUESTS)) - served, await metric(cluster, WATCHES)];
    return { requests, watches, mebibytes: (await reins.inspect()).memoryBytes / 2 ** 20 };
  }
  const [one, all] = [await hold(1), await hold(COUNT)];
  const detail = "by the API server's count";
  yield {
    name: `watches for ${COUNT} waiting pods`,
    value: all.watches,
    unit: "",
    target: { atMost: 1 },
    detail,
  };
  yield {
    name: `requests in ${IDLE_MS / 1000} s of that`,
    value: all.requests,
    unit: "",
    target: { atMost: 0 },
    detail,
  };
  yield {
    name: "memory for each waiting pod",
    value: (all.mebibytes - one.mebibytes) / (COUNT - 1),
    unit: " MiB",
    target: { atMost: 0.5 },
    detail: `${all.mebibytes.toFixed(0)} MiB, and ${one.mebibytes.toFixed(0)} with one`,
  };
}

/** Only Reins also waits until the pod has no process left. */
async function oneRollout(scope: Scope, registry: string): Promise<Figure> {
  const image = `${registry}/busybox:1`;
  const push = `mkdir bin; cp /bin/busybox bin; for name in sh true sleep; do ln -s busybox bin/$name; done
    tar -c bin | podman import - $0; podman push --tls-verify=false $0`;
  await runTool(["sh", "-ec", push, image], { cwd: scratchIn(scope) });
  const folder = scratchIn(scope);
  writeFileSync(join(folder, "tasks.jsonl"), "{}\n");
  const flags = ["--engine=kubernetes", `--image=${image}`, "--setup=true", "--check=true"];
  let count = 0;
  const script = `kubectl run $0 --image=$1 --restart=Never --command -- sleep 999
    kubectl wait --for=condition=Ready --timeout=5m pod/$0
    for stage in setup agent check; do kubectl exec $0 -- true; done
    kubectl delete pod $0 --grace-period=1 --wait=false`;
  const { reins, kubectl } = await sideBySide(ROUNDS, {
    reins: async () =>
      (await costOf([...REINS, "run", "tasks.jsonl", ...flags, "--", "true"], { cwd: folder })).seconds,
    kubectl: async () => (await costOf(["sh", "-ec", script, `bench-${count++}`, image], {})).seconds,
  });
  return {
    name: "time of `reins run` with one rollout of three stages, over kubectl run with an exec for each",
    value: reins / kubectl,
    target: { atMost: 1.2 },
    detail: `${reins.toFixed(1)} s and ${kubectl.toFixed(1)} s`,
  };
}

export async function* measure(): AsyncGenerator<Figure> {
  const scope = new Scope();
  const registry = process.env.REINS_TEST_REGISTRY;
  try {
    yield registry
      ? await oneRollout(scope, registry)
      : { name: "one rollout", skipped: "there is no kubelet (.ci/with-remotes)" };
    if (hasControlPlaneTools()) yield* waiting(scope);
    else yield { name: "waiting pods", skipped: "etcd, kube-apiserver or kubectl is not on PATH" };
  } finally {
    await scope.stop({ force: true });
  }
}
