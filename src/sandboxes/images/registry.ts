// Pulls an image's description from a registry, and then only the layers that are asked for.
import { hash } from "node:crypto";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { type Contents, contentsOf, type Descriptor, manifestFor } from "./contents.js";
import { isDigest, type Reference } from "./reference.js";
import { brokenOff, documentIn, RegistryConnection } from "./registry-connection.js";
import { locationsOf } from "./registry-settings.js";
import { type RetryOptions, retrying, TemporaryError } from "./retry.js";
import { DigestCheck } from "./unpack.js";

const WRITTEN_AT_ONCE_BYTES = 1024 * 1024;
const accept = ["oci.image.index.v1", "oci.image.manifest.v1"]
  .concat("docker.distribution.manifest.list.v2", "docker.distribution.manifest.v2")
  .map((type) => `application/vnd.${type}+json`)
  .join(", ");

export interface PullOptions extends RetryOptions {
  onDownloaded(bytes: number): void;
  architectures?: readonly string[];
}

/** The digest is that of the manifest that was chosen. */
type Found = Contents & { digest: string };

export async function contentsInRegistry(reference: Reference, options: PullOptions): Promise<Found> {
  let failure: unknown;
  for (const location of locationsOf(reference)) {
    try {
      return await contentsAt(new RegistryConnection(location), location.version, options);
    } catch (error) {
      failure = error;
    }
  }
  throw failure;
}

async function contentsAt(
  connection: RegistryConnection,
  version: string,
  options: PullOptions,
): Promise<Found> {
  let digest = "";
  const read = (kind: string, name: string): Promise<unknown> =>
    retrying(async () => {
      const bytes = await documentIn(await connection.get(`${kind}/${name}`, { accept }, options.signal));
      const found = `sha256:${hash("sha256", bytes)}`;
      if (isDigest(name) && name !== found)
        throw new Error(`what the registry sent as ${name} has another digest`);
      if (kind === "manifests") digest = found;
      return JSON.parse(String(bytes));
    }, options);
  const { config, layers } = await manifestFor(
    await read("manifests", version),
    (inner) => read("manifests", inner),
    options.architectures,
  );
  const blobs = layers.map((layer) => ({
    bytes: layer.size,
    file: (scratch: string, signal: AbortSignal) =>
      download(connection, layer, join(scratch, "blob"), { ...options, signal }),
  }));
  return { ...contentsOf(await read("blobs", config.digest), blobs, options.architectures), digest };
}

/** A download that breaks off goes on from where it was. Nothing is unpacked until its digest is right. */
async function download(
  connection: RegistryConnection,
  { digest, size }: Descriptor,
  path: string,
  options: PullOptions,
): Promise<string> {
  const file = await open(path, "w");
  let [check, furthest] = [new DigestCheck(digest), 0];
  let unwritten: Buffer[] = [];
  let writtenBytes = 0;

  async function flush(): Promise<void> {
    const { bytesWritten } = await file.writev(unwritten, writtenBytes);
    if (writtenBytes + bytesWritten < check.bytes) throw new Error("the disk is full");
    [unwritten, writtenBytes] = [[], check.bytes];
  }

  function startAfresh(): void {
    options.onDownloaded(-check.bytes);
    [check, unwritten, writtenBytes] = [new DigestCheck(digest), [], 0];
  }

  async function* rest(): AsyncGenerator<Buffer> {
    const range = check.bytes > 0 ? `bytes=${check.bytes}-` : undefined;
    const { statusCode, body } = await connection.get(`blobs/${digest}`, { range }, options.signal);
    if (statusCode !== 206) startAfresh();
    try {
      yield* body;
      if (check.bytes < size) throw new Error(`it ended after ${check.bytes} of ${size} bytes`);
    } catch (error) {
      if (check.bytes >= size) return;
      const madeProgress = check.bytes > furthest;
      furthest = Math.max(furthest, check.bytes);
      throw brokenOff(error, madeProgress);
    }
  }

  let wasWrong = false;
  await retrying(async () => {
    for await (const chunk of rest()) {
      check.add(chunk);
      unwritten.push(chunk);
      options.onDownloaded(chunk.length);
      if (check.bytes > size) break;
      if (check.bytes - writtenBytes >= WRITTEN_AT_ONCE_BYTES) await flush();
    }
    if (check.matches()) return flush();
    const message = `what the registry sent as ${digest} has another digest`;
    if (wasWrong) throw new Error(message);
    wasWrong = true;
    startAfresh();
    await file.truncate();
    throw new TemporaryError(message);
  }, options).finally(() => file.close());
  return path;
}
