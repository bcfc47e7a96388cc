import { existsSync, lstatSync, readdirSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { messageOf } from "../../scope/message.js";
import type { Image, Target } from "../engine.js";
import { realPath } from "../readable.js";
import { alone, type Hold, hasLayer, hold, inCache, inScratch, keyOf, logOf } from "./cache.js";
import { requireRunnable } from "./contents.js";
import { defaultCap, shrinkTo, sweep } from "./eviction.js";
import { imageAtPath, type PullingTarget, pushedImage, referredImage } from "./for-puller.js";
import { intoStore } from "./into-store.js";
import type { ImageSource, Job, Watcher } from "./job.js";
import { asLayers } from "./layers.js";
import { isLayout } from "./layout.js";
import { Progress } from "./progress.js";
import { fullName, parseReference } from "./reference.js";
import { settingsIn } from "./settings.js";
import { findInStores, inspect } from "./stores.js";

export type { ImageSource, Watcher };

const STEP_MS_MAX = 60 * 60_000;

type Provided = Pick<Hold, "release"> & { image: Image };

/** What `--image` means: a folder or a tar if there is one, and otherwise a reference. */
export function imageSourceOf(name: string, folder: string): ImageSource {
  const path = resolve(folder, name);
  const isPath = existsSync(path) || /^[./]|\.(tar|tgz|tar\.\w+)$/.test(name.replace(/^[\w-]+:.*/, ""));
  return isPath ? { name, path: realPath(path) ?? path } : { name, reference: name };
}

/** Fetches, builds or unpacks an image, unless that has been done or another process is doing it. */
export async function provideImage(
  source: ImageSource,
  target: Target,
  watcher: Watcher = {},
): Promise<Image> {
  const { image, release } = await provide(source, target, watcher).catch((cause) => {
    const verb = "context" in source ? "built" : "had";
    throw new Error(`The image ${source.name} could not be ${verb}: ${messageOf(cause)}`, { cause });
  });
  if (watcher.signal?.aborted) release();
  else watcher.signal?.addEventListener("abort", () => release());
  return image;
}

function forPuller(source: ImageSource, target: PullingTarget, watcher: Watcher): Promise<Image> {
  const { puller, architectures } = target;
  if ("reference" in source) return referredImage(source.name, source.reference, target, watcher);
  if ("path" in source && puller.takesPaths) return imageAtPath(source.name, source.path, target, watcher);
  return pushedImage(source.name, keyOf(identityOf(source), architectures), target, watcher, (imageStore) =>
    provide(source, { imageStore, hasUsers: true, architectures }, watcher),
  );
}

export async function provide(source: ImageSource, target: Target, watcher: Watcher): Promise<Provided> {
  const { name } = source;
  const { imageStore, hasUsers, puller, architectures } = target;
  if ("path" in source && !existsSync(source.path)) throw new Error("there is no such file or folder");
  if (puller) return { image: await forPuller(source, { ...target, puller }, watcher), release() {} };
  if (!imageStore && "path" in source && statSync(source.path).isDirectory() && !isLayout(source.path))
    return { image: { name, ...settingsIn({}), layers: [source.path] }, release() {} };
  const identity = identityOf(source);
  const stored = "reference" in source && !imageStore ? await findInStores(source.reference) : undefined;
  const key = keyOf(imageStore, hasUsers, stored?.id ?? identity);

  async function fromCache(): Promise<Provided | undefined> {
    const held = await hold(key);
    const { layers = [], tagged } = held?.record ?? {};
    if (imageStore) {
      // The store may have it from its user, who may also have removed or replaced what Reins put there.
      const known = "reference" in source ? source.reference.replace("docker://", "") : tagged?.[1];
      const found = known === undefined ? undefined : await inspect(imageStore, known);
      if (found) {
        requireRunnable(found.platform, architectures);
        return { image: { name, ...found.settings, id: found.id }, release: () => held?.release() };
      }
    } else if (held && layers.every(hasLayer)) {
      return { image: { ...held.record, name, layers: layers.map(inCache) }, release: held.release };
    }
    held?.release();
    return undefined;
  }

  const progress = new Progress(name, logOf(key), watcher.onProgress);
  async function fetch(scratch: string): Promise<Provided> {
    const { signal, admit, bytesMax = defaultCap() } = watcher;
    const job: Job = {
      ...{ source, target, key, scratch, bytesMax },
      options: { timeoutMs: STEP_MS_MAX, signal, onOutput: progress.onOutput },
      tally: progress.tally,
      tell: progress.tell,
      admit: async (missingBytes = () => 0) => admit?.(progress.tally, missingBytes),
      holdBase: (reference, tool) =>
        provide(
          { name: reference, reference },
          { imageStore: tool, hasUsers: true, architectures },
          { ...watcher, admit: undefined },
        ),
    };
    swept ??= sweep();
    await swept;
    const held = await (imageStore ? intoStore(job, imageStore) : asLayers(job, stored));
    const provided = await fromCache().finally(() => held.release());
    if (!provided) throw new Error("it was removed as soon as it was ready");
    return provided;
  }

  try {
    const provided = await alone(
      key,
      watcher.signal,
      async () => (await fromCache()) ?? inScratch(key, fetch),
    );
    await shrinkTo(watcher.bytesMax ?? defaultCap());
    return provided;
  } catch (error) {
    throw progress.hasLog ? new Error(`${messageOf(error)} (its log is ${logOf(key)})`) : error;
  } finally {
    progress.end();
  }
}

/** Once for each process. */
let swept: Promise<void> | undefined;

/** Quick to tell, so that a large image costs no more to start than a small one. */
function identityOf(source: ImageSource): unknown {
  if ("reference" in source) return fullName(parseReference(source.reference));
  if ("digest" in source) return source.digest;
  const stampsOf = (path: string): unknown[] => {
    const stats = lstatSync(path);
    const inner = stats.isDirectory() ? readdirSync(path).map((name) => stampsOf(join(path, name))) : [];
    return [path, stats.size, stats.ctimeMs, inner];
  };
  return stampsOf(source.path);
}
