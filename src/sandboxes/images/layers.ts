// Puts an image into the cache as layers, each of which is fetched and unpacked once.
import { createHash } from "node:crypto";
import { createReadStream, statSync } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { formatBytes } from "../../wording/figures.js";
import { bytesIn } from "../folders.js";
import { runTool } from "../tool.js";
import { userMaps } from "../user-maps.js";
import { build } from "./build.js";
import {
  alone,
  type Hold,
  hasLayer,
  hold,
  type ImageSettings,
  inCache,
  inScratch,
  layerNameOf,
  saveSize,
} from "./cache.js";
import type { Contents } from "./contents.js";
import { bytesOf, shrinkTo } from "./eviction.js";
import type { Job } from "./job.js";
import { contentsInLayout, isLayout } from "./layout.js";
import { parseReference } from "./reference.js";
import { settingsIn } from "./settings.js";
import { type Stored, save } from "./stores.js";
import { unpackLayer, untar } from "./unpack.js";

const LAYERS_AT_ONCE = 3;

interface Part {
  name: string;
  /** Before it is unpacked. */
  bytes: number;
  /** Gives the folder of its files. */
  make(scratch: string, onUnpacked: (bytes: number) => void, signal: AbortSignal): Promise<string>;
}

/** `stored` is the image in a container engine's store, if one has it. */
export async function asLayers(job: Job, stored: Stored | undefined): Promise<Hold> {
  const { source, scratch, options, tally, tell } = job;
  if ("reference" in source && !stored) {
    // Loaded only now, because an HTTP client would slow the start of every other run.
    const { contentsInRegistry } = await import("./registry.js");
    const onDownloaded = (bytes: number): void => {
      tally.downloadedBytes += bytes;
    };
    const reference = parseReference(source.reference);
    const contents = await contentsInRegistry(reference, { ...options, tell, onDownloaded });
    const parts = partsOf(contents, job);
    await job.admit(() => missingBytes(parts));
    tally.wantedBytes = missingBytes(parts);
    const missing = parts.filter(({ name }) => !hasLayer(name)).length;
    if (missing > 0) tell(`pulling ${missing} of ${parts.length} layers, ${formatBytes(tally.wantedBytes)}`);
    return install(contents.settings, parts, job);
  }
  await job.admit();
  const file = "path" in source ? source.path : join(scratch, "saved.tar");
  if (stored) await save(stored.tool, stored.id, file, options);
  if ("context" in source) {
    const tag = `localhost/reins-build:${job.key}`;
    const tool = await build(source, tag, job);
    await save(tool, tag, file, options).finally(() => runTool([tool, "rmi", tag]).catch(() => {}));
  }
  tell("unpacking");
  const folder = statSync(file).isDirectory() ? file : join(scratch, "archive");
  if (folder !== file) await untar(file, folder, options);
  if (isLayout(folder)) {
    const contents = await contentsInLayout(folder);
    return install(contents.settings, partsOf(contents, job), job);
  }
  // A root folder is an image of one layer.
  const hash = createHash("sha256");
  await pipeline(createReadStream(file), hash);
  const name = layerNameOf(job.target.hasUsers, "root", hash.digest("hex"));
  return install(settingsIn({}), [{ name, bytes: 0, make: async () => folder }], job);
}

/** From the top down. An overlay takes no folder twice, and a layer hides all of its own earlier self. */
function partsOf({ layers }: Contents, { target, options }: Job): Part[] {
  const distinct = new Map(layers.toReversed().map((layer) => [layer.digest, layer]));
  return Array.from(distinct.values(), ({ digest, bytes, file }) => ({
    name: layerNameOf(target.hasUsers, digest),
    bytes,
    async make(scratch, onUnpacked, signal) {
      const [path, folder] = [await file(scratch, signal), join(scratch, "files")];
      await unpackLayer({ path, digest }, folder, onUnpacked, { ...options, signal });
      return folder;
    },
  }));
}

const missingBytes = (parts: readonly Part[]): number =>
  parts.reduce((sum, { name, bytes }) => sum + (hasLayer(name) ? 0 : bytes), 0);

export function requireFit(bytes: number, { bytesMax }: Pick<Job, "bytesMax">): void {
  if (bytes > bytesMax)
    throw new Error(`it is larger than the image cache, which holds ${formatBytes(bytesMax)} (--max-images)`);
}

async function install(settings: ImageSettings, parts: readonly Part[], job: Job): Promise<Hold> {
  const { source, key, bytesMax, tally, options } = job;
  const layers = parts.map(({ name }) => name);
  const presentBytes = (): number => bytesOf(layers.filter(hasLayer));
  const held = (await hold(key, { name: source.name, ...settings, layers })) as Hold;
  const failed = new AbortController();
  const signal = AbortSignal.any([failed.signal, ...(options.signal ? [options.signal] : [])]);
  let unpackedBytes = presentBytes();
  const onUnpacked = (bytes: number): void => {
    unpackedBytes += bytes;
    requireFit(unpackedBytes, job);
  };

  async function add({ name, make }: Part): Promise<void> {
    if (hasLayer(name)) return;
    await inScratch(name, async (scratch) => {
      const folder = await make(scratch, onUnpacked, signal);
      const bytes = await bytesIn(folder);
      saveSize(name, bytes);
      // As a sandbox's root, since the folder itself may be another user's, or read-only.
      await runTool([...userMaps().asRoot, "mv", "-T", folder, inCache(name)]);
      tally.addedBytes += bytes;
    });
  }

  try {
    requireFit(unpackedBytes + missingBytes(parts), job);
    await shrinkTo(bytesMax - missingBytes(parts));
    // The largest first, since the image is ready only once that is.
    const waiting = parts.filter(({ name }) => !hasLayer(name)).sort((a, b) => a.bytes - b.bytes);
    const work = async (): Promise<void> => {
      for (let part = waiting.pop(); part; part = waiting.pop())
        await alone(part.name, signal, add.bind(null, part));
    };
    await Promise.all(
      Array.from({ length: LAYERS_AT_ONCE }, () => work().catch((error) => failed.abort(error))),
    );
    signal.throwIfAborted();
    requireFit(presentBytes(), job);
    return held;
  } catch (error) {
    held.release(false);
    throw error;
  }
}
