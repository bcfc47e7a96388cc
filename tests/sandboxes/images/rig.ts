import { execFileSync } from "node:child_process";
import { hash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { readdirSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { onTestFinished } from "vitest";
import { busyboxIn, machine, tarOf, writeFiles } from "../../support/sandbox.js";
import { scratchFolder } from "../../support/scratch.js";

export const digestOf = (bytes) => `sha256:${hash("sha256", bytes)}`;

/** A layer with these files, and that many MiB of noise. */
export function layerOf(files, mebibytes = 0) {
  const folder = writeFiles(scratchFolder(), {
    ...files,
    noise: randomBytes(mebibytes << 19).toString("hex"),
  });
  execFileSync("chmod", ["755", folder]);
  return tarOf(folder);
}

export const baseLayer = () => tarOf(busyboxIn(scratchFolder()));

/**
 * A registry that can misbehave, as a real one cannot be made to. `intercept(request, response, bytes)` returns true if
 * it has answered.
 */
export async function startRegistry(intercept = () => false) {
  const [documents, requests] = [new Map(), []];
  const server = createServer(async (request, response) => {
    const [, repository, kind, name] = /^\/v2\/(.+)\/(manifests|blobs)\/(.+)$/.exec(request.url) ?? [];
    const bytes = documents.get(name?.includes(":") ? name : repository);
    Object.assign(request, { repository, kind, name });
    requests.push(request);
    if (await intercept(request, response, bytes)) return;
    if (!bytes) return response.writeHead(request.url === "/v2/" ? 200 : 404).end("{}");
    const from = Number(/bytes=(\d+)/.exec(request.headers.range)?.[1] ?? 0);
    const type = kind === "blobs" ? "application/octet-stream" : JSON.parse(bytes).mediaType;
    response.writeHead(from ? 206 : 200, { "content-type": type }).end(bytes.subarray(from));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const host = `127.0.0.1:${server.address().port}`;

  function store(kind, content) {
    const mediaType = `application/vnd.oci.image.${kind}`;
    const bytes = Buffer.isBuffer(content) ? content : Buffer.from(JSON.stringify({ mediaType, ...content }));
    documents.set(digestOf(bytes), bytes);
    return { mediaType, digest: digestOf(bytes), size: bytes.length };
  }

  /** Gives the image's name, and its layers' digests as they are downloaded. */
  function push(repository, tars, { compress = (tar) => gzipSync(tar, { level: 1 }), ...config } = {}) {
    const layers = tars.map((tar) => store("layer.v1.tar+gzip", compress(tar)));
    const platform = {
      os: "linux",
      architecture: config.architecture ?? (process.arch === "x64" ? "amd64" : process.arch),
    };
    const manifest = store("manifest.v1+json", {
      schemaVersion: 2,
      config: store("config.v1+json", {
        ...platform,
        created: "2020-01-01T00:00:00Z",
        history: tars.map(() => ({ created: "2020-01-01T00:00:00Z" })),
        config: { Env: ["PATH=/bin"] },
        rootfs: { type: "layers", diff_ids: config.diffIds ?? tars.map(digestOf) },
      }),
      layers,
    });
    const top = config.isIndexed
      ? store("index.v1+json", { schemaVersion: 2, manifests: [{ ...manifest, platform }] })
      : manifest;
    documents.set(repository, documents.get(top.digest));
    return { image: `${host}/${repository}`, digests: layers.map(({ digest }) => digest) };
  }

  const downloads = (digest) =>
    requests.filter(({ name, method }) => name === digest && method === "GET").length;
  return { host, push, documents, requests, downloads };
}

/** A machine whose tasks name these images. `each` runs a command in each. */
export function withImages(images, options = {}) {
  const made = machine({ ...options, tasks: images.map(({ image }) => ({ image })) });
  const cache = join(made.root, "images");
  return {
    ...made,
    cache,
    each: (flags, command = ["cat", "/name"], options) =>
      made.run(["tasks.jsonl", "--image", "{{image}}", ...flags, "--", ...command], options),
    listed: async () => JSON.parse((await made.reins(["images", "--json"])).stdout),
    layerFolders: () => readdirSync(cache).filter((name) => /^layer-\w+$/.test(name)),
  };
}
