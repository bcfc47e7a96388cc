import { existsSync, lstatSync, mkdirSync, readdirSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { messageOf } from "../../scope/message.js";
import type { Engine, Image } from "../engine.js";
import { realPath } from "../system-folders.js";
import { findProgram, runTool, type ToolOptions } from "../tool.js";
import { adopt, digestOfFile, isLayout, partsOf, settingsIn, unpack, untar } from "./archive.js";
import { alone, type CachedImage, discard, keyOf, put, recall, remember, scratchOf, take } from "./cache.js";
import { build, download, imageStores, inspect, pull, save } from "./tools.js";

const STEP_MS_MAX = 60 * 60_000;
const STILL_WORKING_MS = 15_000;

export type ImageSource = { name: string } & (
  | { reference: string }
  | { path: string }
  | { context: string; digest: string; timeoutMs: number }
);

export interface Watcher extends Pick<ToolOptions, "signal" | "onOutput"> {
  onProgress?(message: string): void;
}

interface Job {
  source: ImageSource;
  /** An empty folder for it to work in. */
  scratch: string;
  options: ToolOptions;
  tell(step: string): void;
}

/** What `--image` means: a folder or a tar if there is one, and otherwise a reference. */
export function imageSourceOf(name: string, folder: string): ImageSource {
  const path = resolve(folder, name);
  const isPath = existsSync(path) || /^[./]|\.(tar|tgz|tar\.\w+)$/.test(name.replace(/^[\w-]+:.*/, ""));
  return isPath ? { name, path: realPath(path) ?? path } : { name, reference: name };
}

/** Fetches, builds or unpacks an image, unless that has been done or another process is doing it. */
export async function provideImage(
  source: ImageSource,
  engine: Engine,
  watcher: Watcher = {},
): Promise<Image> {
  const { name } = source;
  let step = "waiting for another run that wants it too";
  const startedAt = Date.now();
  const say = (suffix = ""): void => watcher.onProgress?.(`Image ${name}: ${step}${suffix}`);
  const timer = setInterval(
    () => say(` (${Math.round((Date.now() - startedAt) / 1000)} s)`),
    STILL_WORKING_MS,
  );
  const tell = (next: string): void => {
    step = next;
    say();
  };
  try {
    if ("path" in source && !existsSync(source.path)) throw new Error("there is no such file or folder");
    if ("reference" in source && source.reference.startsWith("-")) throw new Error("that is no image's name");
    if (!engine.imageStore && "path" in source && isRootFolder(source.path))
      return { name, ...settingsIn({}), layers: [source.path] };
    const stored = "reference" in source ? await findInStores(source.reference, engine) : undefined;
    const aliasOf = (identity: unknown): string => keyOf(engine.name, engine.hasUsers, identity);
    if (stored && engine.imageStore) {
      // If Reins pulled it, it is in use again.
      await take(recall(aliasOf(identityOf(source))));
      return { name, ...stored.image };
    }

    const alias = aliasOf(stored?.image.id ?? identityOf(source));
    const kept = await alone(alias, watcher.signal, async () => {
      const known = await take(recall(alias));
      if (known && (!known.tagged || (await inspect(...known.tagged)))) return known;
      const options = { timeoutMs: STEP_MS_MAX, signal: watcher.signal, onOutput: watcher.onOutput };
      const job = { source, scratch: scratchOf(alias), options, tell };
      await discard(job.scratch);
      mkdirSync(join(job.scratch, "entry"), { recursive: true });
      try {
        const key = await (engine.imageStore
          ? intoStore(job, engine.imageStore, alias)
          : asLayers(job, engine, stored?.tool));
        remember(alias, key);
        return await take(key);
      } finally {
        await discard(job.scratch);
      }
    });
    if (!kept) throw new Error("it was pruned as soon as it was ready");
    return { name, ...kept };
  } catch (cause) {
    const verb = "context" in source ? "built" : "had";
    throw new Error(`The image ${name} could not be ${verb}: ${messageOf(cause)}`, { cause });
  } finally {
    clearInterval(timer);
  }
}

const isRootFolder = (path: string): boolean => statSync(path).isDirectory() && !isLayout(path);

async function findInStores(
  reference: string,
  { imageStore }: Engine,
): Promise<{ tool: string; image: CachedImage } | undefined> {
  const stores = imageStores().filter((tool, _, all) => tool !== "buildah" || !all.includes("podman"));
  for (const tool of imageStore ? [imageStore] : stores) {
    const image = await inspect(tool, reference);
    if (image) return { tool, image };
  }
  return undefined;
}

/** Quick to tell, so that a large image costs no more to start than a small one. */
function identityOf(source: ImageSource): unknown {
  if (!("path" in source)) return "digest" in source ? source.digest : source.reference;
  const stampsOf = (path: string): unknown[] => {
    const stats = lstatSync(path);
    const inner = stats.isDirectory() ? readdirSync(path).map((name) => stampsOf(join(path, name))) : [];
    return [path, stats.size, stats.ctimeMs, inner];
  };
  return stampsOf(source.path);
}

function requireStore(purpose: string): string {
  const [tool] = imageStores();
  if (!tool) throw new Error(`${purpose}. Install one, as with \`sudo apt install buildah\``);
  return tool;
}

/** Returns the store's name for it. */
async function obtain({ source, options, tell }: Job, tool: string, tag: string): Promise<string> {
  tell(`${"context" in source ? "building" : "pulling"} with ${tool}`);
  if ("reference" in source) return pull(tool, source.reference, options);
  if ("context" in source)
    await build(tool, source.context, tag, { ...options, timeoutMs: source.timeoutMs });
  return tag;
}

async function asLayers(job: Job, { hasUsers }: Engine, holder: string | undefined): Promise<string> {
  const { source, scratch, options, tell } = job;
  const [layout, entry] = [join(scratch, "layout"), join(scratch, "entry")];
  let file = "path" in source ? source.path : join(scratch, "saved.tar");
  if ("reference" in source && !holder && findProgram("skopeo")) {
    tell("pulling with skopeo");
    await download(source.reference, layout, options);
    file = layout;
  } else if (!("path" in source)) {
    const need =
      "context" in source
        ? "that takes buildah, podman or docker"
        : "that takes skopeo, buildah, podman or docker";
    const tool = holder ?? requireStore(need);
    const tag = `localhost/reins-build:${keyOf(scratch)}`;
    const name = holder && "reference" in source ? source.reference : await obtain(job, tool, tag);
    await save(tool, name, file, options);
    if (name === tag) await runTool([tool, "rmi", tag]).catch(() => {});
  }
  const isTar = !statSync(file).isDirectory();
  if (isTar) {
    tell("unpacking");
    await untar(file, layout, options);
  }
  const folder = isTar ? layout : file;
  const key = keyOf(hasUsers, await digestOfFile(isLayout(folder) ? partsOf(folder).config : file));
  if (!(await take(key)))
    put(key, entry, isLayout(folder) ? await unpack(folder, entry, options, tell) : adopt(folder, entry));
  return key;
}

async function intoStore(job: Job, tool: string, key: string): Promise<string> {
  const { source, scratch, options, tell } = job;
  const tag = `localhost/reins-image:${key}`;
  let name = tag;
  if ("path" in source) {
    tell(`importing into ${tool}`);
    const isFolder = statSync(source.path).isDirectory();
    const tar = isFolder ? join(scratch, "folder.tar") : source.path;
    const quiet = { ...options, onOutput: undefined };
    if (isFolder) await runTool(["tar", "-cf", tar, "-C", source.path, "."], options);
    const isArchive = /^(\.\/)?(oci-layout|repositories)$/m.test(await runTool(["tar", "-tf", tar], quiet));
    const loaded = await runTool(isArchive ? [tool, "load", "-i", tar] : [tool, "import", tar, tag], quiet);
    if (isArchive) name = /^Loaded image.*?: ([^\s,]+)/m.exec(loaded)?.[1] ?? loaded;
  } else {
    name = await obtain(job, tool, tag);
  }
  if (name !== tag) await runTool([tool, "tag", name, tag]);
  const image = await inspect(tool, tag);
  if (!image) throw new Error(`${tool} does not have it after all`);
  put(key, join(scratch, "entry"), { ...image, id: tag, tagged: [tool, tag] });
  return key;
}
