import { execFileSync, spawnSync } from "node:child_process";
import { hash, randomBytes } from "node:crypto";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { Scope, spawn } from "../../src/index.js";
import { findProgram, runTool } from "../../src/sandboxes/tool.js";
import type { Figure } from "../figure.js";
import { freePort } from "../gateway/free-port.js";
import { CLI } from "../gateway/servers.js";

const [FEW, MANY, WIDTH] = [50, 500, 4];
const [BASE_BYTES, OWN_BYTES] = [400e6, 2e6];
const DEBIAN = process.env.REINS_TEST_DEBIAN;

const megabytes = (bytes: number): string => `${(bytes / 1e6).toFixed(0)} MB`;
const diskOf = (folder: string): number =>
  1024 * Number.parseInt(String(spawnSync("du", ["-skx", folder]).stdout), 10);

export async function* measure(): AsyncGenerator<Figure> {
  const storage = process.env.CONTAINERS_STORAGE_CONF;
  if (!DEBIAN || !storage || !findProgram("docker-registry"))
    return yield { name: "Images", skipped: "it needs docker-registry, podman and REINS_TEST_DEBIAN" };
  await using scope = new Scope();
  const scratch = mkdtempSync(join(tmpdir(), "reins-bench-"));
  scope.defer(() => rmSync(scratch, { recursive: true, force: true }));
  const images = await publish(await startRegistry(scope, scratch), scratch, DEBIAN);

  async function run(
    count: number,
    flags: string[] = [],
  ): Promise<{ seconds: number; disk: number; memory: number }> {
    const folder = mkdtempSync(join(scratch, "run-"));
    const tasks = images.slice(0, count).map((image) => `${JSON.stringify({ image })}\n`);
    writeFileSync(join(folder, "tasks.jsonl"), tasks.join(""));
    const env = { ...process.env, REINS_IMAGES: join(folder, "images"), REINS_ENGINES: "bubblewrap" };
    const args = [
      CLI,
      "run",
      "tasks.jsonl",
      "--image={{image}}",
      `-j${WIDTH}`,
      ...flags,
      "--",
      "test",
      "-s",
      "/own",
    ];
    const tree = await spawn(process.execPath, args, { cwd: folder, env, stdio: "ignore" });
    const { exitCode, durationMs, peakMemoryBytes } = await tree.done;
    if (exitCode !== 0) throw new Error(`Reins exited with ${exitCode}`);
    return {
      seconds: (durationMs ?? 0) / 1000,
      disk: diskOf(env.REINS_IMAGES),
      memory: peakMemoryBytes ?? 0,
    };
  }

  const ours = await run(FEW);
  const store = (await runTool(["podman", "info", "--format={{.Store.GraphRoot}}"])).trim();
  const [diskBefore, startedAt] = [diskOf(store), performance.now()];
  const command = ["podman", "run", "-q", "--rm", "--tls-verify=false", "{}", "test", "-s", "/own"];
  await runTool(["xargs", `-P${WIDTH}`, "-I{}", ...command], {
    input: images.slice(0, FEW).join("\n"),
    timeoutMs: 0,
  });
  const podman = { seconds: (performance.now() - startedAt) / 1000, disk: diskOf(store) - diskBefore };
  await runTool(["podman", "rmi", ...images.slice(0, FEW)]);
  yield {
    name: `Disk for ${FEW} images on one base, over podman's`,
    value: ours.disk / podman.disk,
    target: { atMost: 1.1 },
    detail: `${megabytes(ours.disk)}, against ${megabytes(podman.disk)}`,
  };
  yield {
    name: "Time of their first run, over podman run",
    value: ours.seconds / podman.seconds,
    target: { atMost: 0.5 },
    detail: `${ours.seconds.toFixed(1)} s, against ${podman.seconds.toFixed(1)} s`,
  };

  const cap = [`--max-images=${Math.round(ours.disk - (FEW / 2) * OWN_BYTES)}`];
  const [few, many] = [await run(FEW, cap), await run(MANY, cap)];
  for (const [measure, atMost] of [
    ["seconds", 12],
    ["disk", 1.1],
    ["memory", 1.3],
  ] as const) {
    const shown = measure === "seconds" ? (seconds: number) => `${seconds.toFixed(1)} s` : megabytes;
    yield {
      name: `${MANY} tasks over ${FEW}, with the cache capped: ${measure}`,
      value: many[measure] / few[measure],
      target: { atMost },
      detail: `${shown(many[measure])}, against ${shown(few[measure])}`,
    };
  }
}

async function startRegistry(scope: Scope, scratch: string): Promise<string> {
  const [host, settings] = [`127.0.0.1:${await freePort()}`, join(scratch, "registry.yml")];
  const storage = { filesystem: { rootdirectory: join(scratch, "registry") } };
  writeFileSync(settings, JSON.stringify({ version: "0.1", storage, http: { addr: host } }));
  await scope.start(() => spawn("docker-registry", ["serve", settings], { stdio: "ignore" }));
  for (let tries = 0; tries < 100 && !(await fetch(`http://${host}/v2/`).catch(() => {})); tries++)
    await sleep(100);
  return host;
}

/** The base is copies of Debian, so that its files have real sizes and compress as real ones do. */
async function publish(host: string, scratch: string, debian: string): Promise<string[]> {
  const digestOf = (bytes: Buffer): string => `sha256:${hash("sha256", bytes)}`;
  const tarOf = (folder: string): Buffer =>
    execFileSync("tar", ["-c", "-C", folder, "."], { maxBuffer: 2 ** 30 });
  async function put(url: URL | string, body: Buffer, type: string): Promise<void> {
    const answer = await fetch(url, { method: "PUT", body, headers: { "content-type": type } });
    if (!answer.ok) throw new Error(`The registry refused an upload: ${await answer.text()}`);
  }
  async function upload(kind: string, bytes: Buffer): Promise<object> {
    const { headers } = await fetch(`http://${host}/v2/task/blobs/uploads/`, { method: "POST" });
    await put(`${headers.get("location")}&digest=${digestOf(bytes)}`, bytes, "application/octet-stream");
    return { mediaType: `application/vnd.oci.image.${kind}`, digest: digestOf(bytes), size: bytes.length };
  }
  const layerOf = async (tar: Buffer): Promise<{ id: string; descriptor: object }> => ({
    id: digestOf(tar),
    descriptor: await upload("layer.v1.tar+gzip", gzipSync(tar, { level: 1 })),
  });

  const [root, own] = [join(scratch, "base"), join(scratch, "own")];
  for (let folder = root; folder === root || diskOf(root) < BASE_BYTES; folder = join(folder, "opt")) {
    mkdirSync(folder, { recursive: true });
    execFileSync("tar", ["-xf", debian, "-C", folder, "--exclude=./dev/*"]);
  }
  mkdirSync(own);
  const base = await layerOf(tarOf(root));
  const images: string[] = [];
  for (let n = 0; n < MANY; n++) {
    writeFileSync(join(own, "own"), randomBytes(OWN_BYTES));
    const layers = [base, await layerOf(tarOf(own))];
    const rootfs = { type: "layers", diff_ids: layers.map(({ id }) => id) };
    const config = { os: "linux", architecture: process.arch === "x64" ? "amd64" : process.arch, rootfs };
    const manifest = {
      schemaVersion: 2,
      config: await upload("config.v1+json", Buffer.from(JSON.stringify(config))),
      layers: layers.map(({ descriptor }) => descriptor),
    };
    const type = "application/vnd.oci.image.manifest.v1+json";
    await put(`http://${host}/v2/task/manifests/${n}`, Buffer.from(JSON.stringify(manifest)), type);
    images.push(`${host}/task:${n}`);
  }
  return images;
}
