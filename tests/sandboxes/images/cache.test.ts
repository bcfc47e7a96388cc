import { execFileSync } from "node:child_process";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { deferred } from "../../../src/scope/deferred.js";
import { KEY, startServe } from "../../support/gateway.js";
import { sh } from "../../support/run.js";
import { ENGINES, USERS, writeFiles } from "../../support/sandbox.js";
import { baseLayer, layerOf, startRegistry, withImages } from "./rig.js";

const MIB = 2 ** 20;

/** Images on one base of 2 MiB, each of which adds its name and 1 MiB. */
function family(registry, count) {
  const base = baseLayer();
  return Array.from({ length: count }, (_, n) =>
    registry.push(`task-${n}`, [base, layerOf({ name: `${n}` }, 1)]),
  );
}

describe.each(ENGINES)("on %s", { timeout: 180_000 }, (engine) => {
  const ownLayers = engine === "bubblewrap";

  test("a data set several times the cache runs, with each image fetched once for all its samples", async () => {
    const registry = await startRegistry();
    const images = family(registry, ownLayers ? 24 : 8);
    const { each, listed } = withImages(images);
    const { rows, stderr } = await each(["--max-images", "6M", "--samples", "2", "-j", "2"]);
    expect(
      rows.map(({ output, tries }) => [output, tries]),
      stderr,
    ).toEqual(rows.map(({ index }) => [`${index}`, 1]));
    expect(rows).toHaveLength(2 * images.length);
    expect(images.map(({ digests }) => registry.downloads(digests[1]))).toEqual(images.map(() => 1));
    const cache = await listed();
    expect(cache.bytes).toBeLessThanOrEqual(6 * MIB);
    expect(cache.images[0]).toMatchObject({ layers: 2, in_use: false });
    expect(cache.images[0].bytes - cache.images[0].shared_bytes).toBeCloseTo(MIB, -5.5);
    if (ownLayers) expect(registry.downloads(images[0].digests[0])).toBe(1);
    else {
      const kept = execFileSync("podman", ["images", "--format={{.Repository}}"], { encoding: "utf8" });
      expect(kept.split("\n").filter((name) => name.startsWith(registry.host))).toHaveLength(
        cache.images.length,
      );
    }
  });

  test("an image for another processor, and one larger than the cache, fail only their own tasks", async () => {
    const registry = await startRegistry();
    const base = baseLayer();
    const { each } = withImages([
      registry.push("foreign", [base], { architecture: "s390x" }),
      registry.push("large", [base, layerOf({ zeros: "0".repeat(8 * MIB) })]),
      registry.push("good", [base, layerOf({ name: "good" })], { isIndexed: true }),
    ]);
    expect((await each(["--max-images", "6M"])).rows).toMatchObject([
      { reason: "image_failed", score: null, error: expect.stringContaining("it is for linux/s390x") },
      { reason: "image_failed", score: null, error: expect.stringContaining("larger than the image cache") },
      { output: "good" },
    ]);
  });

  test("a task's text is never a flag or a path", async () => {
    const names = [
      "--help",
      "../../image",
      "/",
      "oci:/etc",
      "docker-archive:/etc/passwd",
      "a b",
      "",
      "$(id)",
    ];
    const { each, run, folder } = withImages(names.map((image) => ({ image })));
    expect((await each([])).rows.map(({ error }) => error)).toEqual(
      names.map(() => expect.stringContaining("that is no image's name")),
    );
    writeFiles(folder, { "more.jsonl": '{"id":"root"}\n{"id":"../project/root"}\n' });
    execFileSync("tar", ["-x", "--one-top-level=root"], { cwd: folder, input: baseLayer() });
    expect((await run(["more.jsonl", "--image", "./{{id}}", "--", "true"])).rows).toMatchObject([
      { state: "succeeded" },
      { error: expect.stringContaining("must be one plain name") },
    ]);
    expect(await run(["more.jsonl", "--image", "{{nam}}", "--", "true"])).toMatchObject({
      status: 2,
      stderr: expect.stringContaining('no field "nam"'),
    });
  });
});

describe.runIf(ENGINES.includes("bubblewrap"))("layers", () => {
  test.for(USERS)("as %s, two runs at once fetch each once, and an image of 100 works", async (user) => {
    const registry = await startRegistry();
    const layers = Array.from({ length: 97 }, (_, n) => layerOf({ [`n/${n}`]: "", name: `${n}` }));
    const tall = registry.push("tall", [baseLayer(), layers[5], ...layers, layers[3]]);
    const { each, layerFolders } = withImages([tall], { user });
    const runs = await Promise.all(
      [1, 2].map(() => each([], ["sh", "-c", "cat /name; echo; ls /n | wc -l"])),
    );
    expect(
      runs.map(({ rows }) => rows),
      runs[0].stderr,
    ).toMatchObject(Array(2).fill([{ output: "3\n97\n" }]));
    expect(new Set(tall.digests.map(registry.downloads))).toEqual(new Set([1]));
    expect(layerFolders()).toHaveLength(98);
  });

  test("the least recently used image goes first, and never one in use", async () => {
    const registry = await startRegistry();
    const [held, a, b, c] = family(registry, 4).map(({ image }) => image);
    const { reins, startReins, listed, folder } = withImages([]);
    const use = (image, ...command) => ["exec", "--max-images", "5500K", "--image", image, "--", ...command];
    const holder = startReins(use(held, "sh", "-c", "echo up; read -r _; cat /name"), { input: undefined });
    await expect.poll(() => holder.output.stdout).toBe("up\n");
    for (const image of [a, b, a, c]) expect(await reins(use(image, "true"))).toMatchObject({ status: 0 });
    expect((await listed()).images.map(({ name }) => name)).toEqual([c, a, held]);

    const pruned = await reins(["prune", "--older-than", "0"]);
    expect([pruned.stdout, existsSync(join(folder, ".reins"))]).toEqual([
      expect.stringContaining("Removed 2 unused images"),
      false,
    ]);
    expect((await reins(["images"])).stdout).toMatch(/in use .*task-0\n\n1 image in/);
    holder.child.stdin.end("\n");
    expect((await holder.result).stdout).toBe("up\n0");
  });

  test("the cache stays near its cap while images wait for their slots", async () => {
    const registry = await startRegistry();
    const { each, layerFolders, cache } = withImages(family(registry, 12));
    let most = 0;
    const timer = setInterval(
      () => (most = Math.max(most, existsSync(cache) ? layerFolders().length : 0)),
      10,
    );
    const { status } = await each(["--max-images", "5500K", "-j", "1"], ["sleep", "0.2"]);
    clearInterval(timer);
    // The base, three images, and one whose size is known only once it is unpacked.
    expect([status, most <= 5]).toEqual([0, true]);
  });

  test("a kill in the middle of a layer leaves nothing that a later run would use", async () => {
    const reached = deferred();
    let stalls = true;
    const registry = await startRegistry((request, response, bytes) => {
      if (!stalls || request.name !== image.digests[1]) return false;
      response.writeHead(200).write(bytes.subarray(0, bytes.length / 2), reached.resolve);
      return true;
    });
    const [image] = family(registry, 1);
    const { each, startReins, cache } = withImages([image]);
    const first = startReins(["run", "tasks.jsonl", "--image", "{{image}}", "--", "true"]);
    await reached.promise;
    first.child.kill("SIGKILL");
    await first.result;
    stalls = false;
    expect((await each([])).rows).toMatchObject([{ output: "0" }]);
    expect(readdirSync(cache).filter((name) => name.startsWith("scratch"))).toEqual([]);
  });

  test("no slot waits for an image, the next are fetched meanwhile, and the run says so", async () => {
    const slow = deferred();
    const registry = await startRegistry(({ name }) => name === images[0].digests[1] && slow.promise);
    const images = family(registry, 4);
    const { startReins, reins } = withImages(images);
    const agent = sh('[ "$(cat /name)" != 3 ] || sleep 1');
    const run = startReins([
      "run",
      "tasks.jsonl",
      "-j",
      "1",
      "--image",
      "{{image}}",
      "--name",
      "r",
      ...agent,
    ]);
    const summary = async () => JSON.parse((await reins(["report", "--run", "r", "--json"])).stdout || "{}");
    await expect
      .poll(summary)
      .toMatchObject({ succeeded: 3, running: 0, fetching: expect.stringContaining("fetching 1 image") });
    slow.resolve(false);
    expect(await run.result).toMatchObject({ status: 0, stderr: expect.stringContaining("task-0: pulling") });
  });

  test("controllers share out the images, and hold none once the run is over", async () => {
    const [registry, { url }] = [await startRegistry(), await startServe()];
    const images = family(registry, 24);
    const recipe = "image: '{{image}}'\ncommand: [sh, -c, 'sleep 0.3; cat /name']";
    const machines = [1, 2].map(() => withImages(images, { files: { "r.yaml": recipe } }));
    for (const { startReins } of machines) {
      const settings = [`agl_server.url=${url}`, `agl_server.key=${KEY}`, "local_runner.maximum_size=1"];
      const { output } = startReins(["controller", "--recipe", "r.yaml", ...settings]);
      await expect.poll(() => output.stderr + output.stdout).toContain("Taking work");
    }
    const { rows } = await machines[0].run(["tasks.jsonl", "--url", url, "--key", KEY, "--recipe", "r"]);
    expect(rows.map(({ output }) => output)).toEqual(images.map((_, n) => `${n}`));
    // Only the last few are fetched by both.
    expect(images.filter(({ digests }) => registry.downloads(digests[1]) > 1).length).toBeLessThanOrEqual(10);
    for (const { listed } of machines)
      await expect.poll(async () => (await listed()).images.filter(({ in_use }) => in_use)).toEqual([]);
  });
});
