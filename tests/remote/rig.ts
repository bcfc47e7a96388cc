// What `.ci/with-remotes` provides: a kubelet and a Docker daemon in one guest, and a registry.
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { scratchFolder } from "../support/scratch.js";

const { REINS_TEST_REGISTRY: REGISTRY, REINS_TEST_GUEST: GUEST, KUBECONFIG: ADMIN } = process.env;
/** CI runs these in a step of their own, so their absence elsewhere is a skip even there. */
export const lacksRemotes = REGISTRY === undefined;
if (lacksRemotes)
  console.warn("Skipping the tests that need a kubelet and a Docker daemon (.ci/with-remotes)");
/** The guest is emulated, so CI runs only a short form. */
export const isShort = !process.env.REINS_TEST_SLOW;
export const SLOWLY = { timeout: 200_000, interval: 500 };

const output = async (program, args) =>
  (await promisify(execFile)(program, args, { maxBuffer: 2 ** 26 })).stdout;
export const kubectl = (...args) => output("kubectl", [`--kubeconfig=${ADMIN}`, ...args]);
export const inGuest = (script) => output(GUEST, [script]);
export const survivorsInGuest = async (mark) =>
  (await inGuest("ps -eo args")).split("\n").filter((line) => line === `sleep ${mark}`);

/** A namespace, and a user who has the Role of deploy/ there and no other right. */
export function namespaceWithRole() {
  const name = `test-${randomUUID().slice(0, 8)}`;
  const own = (...args) => kubectl("-n", name, ...args);
  let [folder, config] = [];
  const space = {
    name,
    kubectl: own,
    settings: { engine: "kubernetes", namespace: name, registry: REGISTRY },
    flags: ["--engine", "kubernetes", "--namespace", name, "--registry", REGISTRY],
    pods: async () => JSON.parse(await own("get", "pods", "-o", "json")).items,
    /** The variables with which Reins is that user, and reaches the API server at that port. */
    env(port = 6443) {
      const path = join(folder, `${port}.json`);
      config.clusters[0].cluster.server = `https://127.0.0.1:${port}`;
      writeFileSync(path, JSON.stringify(config));
      return { KUBECONFIG: path };
    },
  };
  beforeAll(async () => {
    folder = mkdtempSync(join(tmpdir(), "reins-test-"));
    await kubectl("create", "namespace", name);
    await own("apply", "-f", "deploy/sandbox-role.yaml");
    await own("create", "serviceaccount", "user");
    await own("create", "rolebinding", "user", "--role=reins-sandboxes", `--serviceaccount=${name}:user`);
    await own("wait", "--for=create", "serviceaccount/default");
    config = JSON.parse(await kubectl("config", "view", "--flatten", "-o", "json"));
    config.users[0].user = { token: (await own("create", "token", "user")).trim() };
  });
  afterAll(async () => {
    await kubectl("delete", "namespace", name, "--wait=false");
    rmSync(folder, { recursive: true });
  });
  return space;
}

/** A way to a port of this machine that can be cut, or fall silent. */
export async function faultyLink(port) {
  const sockets = new Set();
  let isCut = false;
  const server = createServer((near) => {
    if (isCut) return void near.destroy();
    const far = connect({ port, host: "127.0.0.1", allowHalfOpen: true });
    for (const [from, to] of [
      [near, far],
      [far, near],
    ]) {
      sockets.add(from);
      from
        .on("error", () => {})
        .on("close", () => sockets.delete(from) && to.destroy())
        .pipe(to);
    }
  });
  server.allowHalfOpen = true;
  await once(server.listen(0, "127.0.0.1"), "listening");
  const destroyAll = () => sockets.forEach((socket) => void socket.destroy());
  onTestFinished(() => {
    destroyAll();
    server.close();
  });
  return {
    port: server.address().port,
    cut() {
      isCut = true;
      destroyAll();
    },
    mend() {
      isCut = false;
    },
    /** The connections that are open carry nothing more, and nobody is told. */
    silence: () => sockets.forEach((socket) => void socket.unpipe().pause()),
  };
}

/** A file that holds this as JSON, which is YAML too. */
export function fileWith(value) {
  const path = join(scratchFolder(), "file.yaml");
  writeFileSync(path, JSON.stringify(value));
  return path;
}

/** What must be the same wherever a rollout ran. */
export const comparable = (rows) =>
  rows
    .toSorted((a, b) => a.index - b.index)
    .map(({ rollout_id, outcome, sandbox: { engine, image, ...hosts } = {}, ...row }) => ({
      ...Object.fromEntries(Object.entries(row).filter(([key]) => !/_(file|dir|ms)$|^session_id$/.test(key))),
      ...{ hosts, cause: outcome.cause, exit_code: outcome.exit_code, clean: outcome.clean },
      ...(row.steps && { steps: row.steps.map(({ name, reward, rewards }) => ({ name, reward, rewards })) }),
    }));
