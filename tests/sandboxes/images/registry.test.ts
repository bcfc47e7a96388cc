import { execFileSync } from "node:child_process";
import { existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { freePort } from "../../../bench/gateway/free-port.js";
import { fullName, parseReference } from "../../../src/sandboxes/images/reference.js";
import { start } from "../../support/cli.js";
import { lacksTool } from "../../support/requires.js";
import { ENGINES, layoutOf, writeFiles } from "../../support/sandbox.js";
import { scratchFolder } from "../../support/scratch.js";
import { baseLayer, digestOf, layerOf, startRegistry, withImages } from "./rig.js";

const LOGIN = Buffer.from("ada:secret").toString("base64");
/** bcrypt's hash of "secret". */
const HTPASSWD = "ada:$2b$04$aaaaaaaaaaaaaaaaaaaaaexvjmDXZWufZ/0bczk.mMI37N0qwMV6O\n";

test.for([
  ["python", "docker.io/library/python:latest"],
  ["swebench/sweb.eval.x86_64.a_1776_b-1:v2", "docker.io/swebench/sweb.eval.x86_64.a_1776_b-1:v2"],
  ["docker://index.docker.io/debian:12", "docker.io/library/debian:12"],
  ["localhost/a__b", "localhost/a__b:latest"],
  [`host:5000/a/b:tag@${digestOf("")}`, `host:5000/a/b@${digestOf("")}`],
])("%s means what it does to Docker", ([name, full]) => {
  expect(fullName(parseReference(name))).toBe(full);
});

describe.each(ENGINES)("on %s", { timeout: 120_000 }, () => {
  test("a limit on requests, an error and a download that breaks off are waited out", async () => {
    const faults = { manifests: [429, 429, 503], blobs: ["cut", 429, "cut", "flipped"] };
    const registry = await startRegistry((request, response, bytes) => {
      const isFaulty = request.kind === "manifests" || request.name === image.digests[1];
      const fault = isFaulty && faults[request.kind].shift();
      if (fault === "flipped" && ENGINES[0] !== "bubblewrap") return false;
      if (fault === "cut")
        response
          .writeHead(200, { "content-length": bytes.length })
          .write(bytes.subarray(0, 9999), () => response.destroy());
      else if (fault === "flipped") response.end(bytes.toReversed());
      else if (fault) response.writeHead(fault, { "retry-after": "1" }).end();
      return fault;
    });
    const image = registry.push("task", [baseLayer(), layerOf({ name: "whole" }, 1)]);
    const { rows, stderr } = await withImages([image]).each([]);
    expect([rows, faults], stderr).toMatchObject([
      [{ output: "whole", tries: 1 }],
      { manifests: [], blobs: [] },
    ]);
  });
});

describe.runIf(ENGINES.includes("bubblewrap"))("Reins's own pull", () => {
  test("a broken download goes on from where it was", async () => {
    const registry = await startRegistry(({ name, headers }, response, bytes) => {
      if (name !== image.digests[0] || headers.range) return false;
      response.end(bytes.subarray(0, 9999));
      return true;
    });
    const image = registry.push("task", [baseLayer()]);
    expect((await withImages([image]).each([], ["true"])).status).toBe(0);
    expect(registry.requests.at(-1).headers.range).toBe("bytes=9999-");
  });

  test("a hostile image fails its own task with the cause, and spoils no other", async () => {
    const registry = await startRegistry();
    const [base, own, outside, linked] = [
      baseLayer(),
      layerOf({ name: "own" }),
      scratchFolder(),
      scratchFolder(),
    ];
    const renamed = (to, ...first) =>
      execFileSync("tar", [
        "-cP",
        `--transform=s,^file$,${to},`,
        "-C",
        writeFiles(linked, { file: "" }),
        ...first,
        "file",
      ]);
    symlinkSync(outside, join(linked, "link"));
    const swapped = registry.push("swapped", [base, layerOf({ name: "aaa" })]);
    registry.documents.set(swapped.digests[1], registry.documents.get(swapped.digests[1]).toReversed());
    const cases = [
      [registry.push("up", [base, renamed(`${"../".repeat(12)}${outside}/up`)]), "Member name contains '..'"],
      [registry.push("through", [base, renamed("link/through", "link")]), "link/through: Cannot open"],
      [swapped, "has another digest"],
      // It passes its own layer off as one that the good image needs.
      [
        registry.push("liar", [base, layerOf({ name: "lie" })], { diffIds: [base, own].map(digestOf) }),
        "has another digest",
      ],
      [{ image: `${swapped.image}@${digestOf("")}` }, "answered 404"],
      [registry.push("junk", [base, Buffer.alloc(2048, "junk")]), "cannot be unpacked"],
      [
        registry.push("elsewhere", [base], { architecture: "s390x", isIndexed: true }),
        "it is for linux/s390x",
      ],
    ];
    const { each, run, folder } = withImages(cases.map(([image]) => image));
    expect((await each([])).rows.map(({ reason, error }) => [reason, error])).toEqual(
      cases.map(([, cause]) => ["image_failed", expect.stringContaining(cause)]),
    );
    expect(["up", "through"].filter((name) => existsSync(join(outside, name)))).toEqual([]);
    writeFiles(folder, { "good.jsonl": JSON.stringify(registry.push("good", [base, own])) });
    expect((await run(["good.jsonl", "--image", "{{image}}", "--", "cat", "/name"])).rows).toMatchObject([
      { output: "own" },
    ]);
  });

  test.skipIf(lacksTool("zstd"))("layers may be plain, or compressed with zstd", async () => {
    const registry = await startRegistry();
    const compressors = [(tar) => tar, (input) => execFileSync("zstd", { input, maxBuffer: 2 ** 26 })];
    const padded = (name) => Buffer.concat([layerOf({ name }), Buffer.alloc(2 ** 22)]);
    const images = compressors.map((compress, n) =>
      registry.push(`i${n}`, [baseLayer(), padded(`${n}`)], { compress }),
    );
    expect((await withImages(images).each([])).rows).toMatchObject([{ output: "0" }, { output: "1" }]);
  });

  test("a helper's login buys a token, which the store of blobs never sees", async () => {
    const store = await startRegistry();
    const registry = await startRegistry(({ url, kind, headers: { authorization } }, response) => {
      const challenge = `Bearer realm="http://${registry.host}/token",service="it"`;
      if (url === "/token?service=it&scope=repository%3Atask%3Apull" && authorization === `Basic ${LOGIN}`)
        return response.end('{"token":"granted"}');
      if (authorization !== "Bearer granted")
        return response.writeHead(401, { "www-authenticate": challenge }).end();
      return kind === "blobs" && response.writeHead(307, { location: `http://${store.host}${url}` }).end();
    });
    const layers = [baseLayer()];
    store.push("task", layers);
    const { each, home } = withImages([registry.push("task", layers)]);
    expect((await each([], ["true"])).rows[0].error).toContain("answered 401");
    writeFiles(home, {
      ".docker/config.json": JSON.stringify({ credHelpers: { [registry.host]: "test" } }),
      "bin/docker-credential-test": `#!/bin/sh\n[ "$1 $(cat)" = "get ${registry.host}" ] && echo '{"Username":"ada","Secret":"secret"}'`,
    });
    const { status, stderr } = await each([], ["true"], { env: { PATH: `${home}/bin:${process.env.PATH}` } });
    expect([status, store.requests.map(({ headers }) => headers.authorization)], stderr).toEqual([
      0,
      [undefined, undefined],
    ]);
  });

  test("a short name is looked for in the mirror that podman is set up with", async () => {
    const registry = await startRegistry();
    registry.push("hub/swebench/task", [baseLayer()]);
    const { each, home } = withImages([{ image: "swebench/task" }]);
    const mirror = (path) => `location = "${registry.host}/${path}"`;
    writeFiles(home, {
      ".config/containers/registries.conf": `[[registry]]\nprefix = "docker.io"\n${mirror("hub")}\n[[registry.mirror]]\n${mirror("empty")}`,
    });
    expect((await each([], ["true"])).status).toBe(0);
    expect(registry.requests[0].repository).toBe("empty/swebench/task");
  });

  test.skipIf(lacksTool("docker-registry") || lacksTool("skopeo") || lacksTool("openssl"))(
    "a real registry over TLS takes the login that skopeo saved",
    async () => {
      const host = `127.0.0.1:${await freePort()}`;
      const { each, root, startProgram } = withImages([{ image: `${host}/a/b:1` }]);
      const certificate = "req -x509 -newkey rsa:2048 -nodes -subj /CN=r -keyout key -out crt".split(" ");
      execFileSync("openssl", certificate, { cwd: root, stdio: "ignore" });
      writeFiles(root, {
        htpasswd: HTPASSWD,
        "registry.yml": `version: 0.1\nstorage: {filesystem: {rootdirectory: registry}}\nauth: {htpasswd: {realm: r, path: htpasswd}}\nhttp: {addr: "${host}", tls: {certificate: crt, key: key}}`,
      });
      const registry = start("docker-registry", ["serve", "registry.yml"], { cwd: root });
      await expect.poll(() => registry.output.stderr).toContain("listening");
      const env = { XDG_RUNTIME_DIR: join(root, "run") };
      const skopeo = async (args, input) =>
        expect(await startProgram(["skopeo", ...args], { env, input }).result).toMatchObject({ status: 0 });
      await skopeo(["login", "--tls-verify=false", "-u", "ada", "--password-stdin", host], "secret");
      const layout = layoutOf(join(root, "layout"), [baseLayer(), layerOf({ name: "private" })]);
      await skopeo(
        ["copy", "--format=v2s2", "--dest-tls-verify=false", `oci:${layout}`, `docker://${host}/a/b:1`],
        "",
      );
      expect((await each([])).rows[0].error).toContain("answered 401");
      expect((await each([], undefined, { env })).rows).toMatchObject([{ error: null, output: "private" }]);
    },
  );
});
