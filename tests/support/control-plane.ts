import { execFile, spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { Agent, request } from "undici";
import { freePort } from "../../bench/gateway/free-port.js";
import { Scope, spawn, type Tree } from "../../src/index.js";

// Typed, and free of the test runner, because the benchmark uses it too.

export const NAMESPACE = "reins";
const DEPLOY = fileURLToPath(new URL("../../deploy", import.meta.url));
const TOOLS = ["etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "openssl"];
const CONTROLLERS = "job,garbagecollector,ttl-after-finished,resourcequota,serviceaccount";

export const hasControlPlaneTools = (): boolean =>
  TOOLS.every((tool) => spawnSync("sh", ["-c", 'command -v "$0"', tool]).status === 0);

/** A real control plane on loopback, with `deploy/` applied and no node. */
export class ControlPlane {
  readonly folder = mkdtempSync(join(tmpdir(), "reins-cluster-"));
  readonly adminToken = randomUUID();
  server = "";
  /** The token of the deployed controller's service account, which has the deployed Role and nothing else. */
  controllerToken = "";
  tls = { cert: "", key: "" };
  readonly #scope = new Scope<Tree>();
  #dispatcher: Agent | undefined;
  #apiServerArgs: string[] = [];

  async start(): Promise<void> {
    const [port, etcd, peers] = [await freePort(), await freePort(), await freePort()];
    const [cert, key, tokens] = [this.#path("tls.crt"), this.#path("tls.key"), this.#path("tokens.csv")];
    const subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"];
    await promisify(execFile)("openssl", [
      "req",
      "-x509",
      "-newkey",
      "rsa:2048",
      "-nodes",
      ...subject,
      "-keyout",
      key,
      "-out",
      cert,
    ]);
    writeFileSync(tokens, `${this.adminToken},admin,admin,system:masters\n`);
    this.tls = { cert: readFileSync(cert, "utf8"), key: readFileSync(key, "utf8") };
    this.#dispatcher = new Agent({ connect: { ca: this.tls.cert } });
    this.server = `https://127.0.0.1:${port}`;

    const etcdUrl = `http://127.0.0.1:${etcd}`;
    await this.#run("etcd", [
      ...[
        `--data-dir=${this.#path("etcd")}`,
        "--unsafe-no-fsync",
        `--listen-peer-urls=http://127.0.0.1:${peers}`,
      ],
      ...[`--listen-client-urls=${etcdUrl}`, `--advertise-client-urls=${etcdUrl}`],
    ]);
    this.#apiServerArgs = [
      ...[
        `--etcd-servers=${etcdUrl}`,
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        `--secure-port=${port}`,
      ],
      ...[
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=127.1.0.0/24",
        "--authorization-mode=RBAC",
      ],
      ...[`--tls-cert-file=${cert}`, `--tls-private-key-file=${key}`, `--token-auth-file=${tokens}`],
      ...[
        `--service-account-issuer=${this.server}`,
        `--service-account-key-file=${key}`,
        `--service-account-signing-key-file=${key}`,
      ],
    ];
    await this.startApiServer();
    await this.kubectl("apply", "--validate=strict", "-k", DEPLOY);
    this.controllerToken = (await this.kubectl("create", "token", "reins-controller")).trim();
  }

  /** Until this is called, Jobs get no pods. */
  async startControllerManager(): Promise<void> {
    const flags = [
      "--leader-elect=false",
      "--secure-port=0",
      `--controllers=${CONTROLLERS}`,
      "--kube-api-qps=200",
    ];
    await this.#run("kube-controller-manager", [
      `--kubeconfig=${this.kubeconfig(this.adminToken)}`,
      ...flags,
    ]);
    await this.#await(`/api/v1/namespaces/${NAMESPACE}/serviceaccounts/default`);
  }

  async startApiServer(): Promise<void> {
    await this.#run("kube-apiserver", this.#apiServerArgs);
    await this.#await("/readyz");
  }

  async killApiServer(): Promise<void> {
    await this.#scope.get("kube-apiserver")?.stop({ force: true });
  }

  /** The processor time that its programs have used. */
  async cpuMs(): Promise<number> {
    const samples = await Promise.all(this.#scope.members().map((tree) => tree.inspect()));
    return samples.reduce((sum, { cpuMs }) => sum + cpuMs, 0);
  }

  async stop(): Promise<void> {
    await this.#scope.stop({ force: true });
    await this.#dispatcher?.destroy();
    rmSync(this.folder, { recursive: true });
  }

  /** Writes a kubeconfig, and returns its path. */
  kubeconfig(token = this.controllerToken, server = this.server): string {
    const path = this.#path(`${randomUUID()}.json`);
    const config = {
      clusters: [{ name: "test", cluster: { server, "certificate-authority": this.#path("tls.crt") } }],
      users: [{ name: "test", user: { token } }],
      contexts: [{ name: "test", context: { cluster: "test", user: "test", namespace: NAMESPACE } }],
    };
    writeFileSync(
      path,
      JSON.stringify({ apiVersion: "v1", kind: "Config", "current-context": "test", ...config }),
    );
    return path;
  }

  async kubectl(...args: string[]): Promise<string> {
    const flags = [`--kubeconfig=${this.kubeconfig(this.adminToken)}`, `--cache-dir=${this.#path("cache")}`];
    return (await promisify(execFile)("kubectl", [...flags, ...args])).stdout;
  }

  /** One request as the administrator. */
  async send(method: string, path: string, body?: unknown): Promise<{ status: number; text: string }> {
    const type = method === "PATCH" ? "application/strategic-merge-patch+json" : "application/json";
    const headers = { authorization: `Bearer ${this.adminToken}`, "content-type": type };
    const options = { method, headers, body: JSON.stringify(body), dispatcher: this.#dispatcher };
    const response = await request(this.server + path, options);
    return { status: response.statusCode, text: await response.body.text() };
  }

  #path(name: string): string {
    return join(this.folder, name);
  }

  async #run(tool: string, args: string[]): Promise<void> {
    const log = { file: this.#path(`${tool}.log`), append: true };
    await this.#scope.start(() => spawn(tool, args, { stdio: ["ignore", log, log] }), { key: tool });
  }

  async #await(path: string): Promise<void> {
    for (const deadline = Date.now() + 120_000; Date.now() < deadline; await sleep(200)) {
      if ((await this.send("GET", path).catch(() => undefined))?.status === 200) return;
    }
    const log = readFileSync(this.#path("kube-apiserver.log"), "utf8").slice(-2000);
    throw new Error(`The control plane never answered ${path}:\n${log}`);
  }
}
