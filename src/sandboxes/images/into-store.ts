// Puts an image into a container engine's own store. The cache keeps account of it, and removes it in time.
import { statSync } from "node:fs";
import { join } from "node:path";
import { runTool } from "../tool.js";
import { build } from "./build.js";
import { type Hold, hold, saveSize, sizeOf } from "./cache.js";
import { requireRunnable } from "./contents.js";
import { bytesOf } from "./eviction.js";
import type { Job } from "./job.js";
import { requireFit } from "./layers.js";
import { parseReference } from "./reference.js";
import { inspect, pull } from "./stores.js";

export async function intoStore(job: Job, tool: string): Promise<Hold> {
  const { source, key, tally } = job;
  await job.admit();
  const name = await obtain(job, tool, `localhost/reins-image:${key}`);
  const stored = await inspect(tool, name);
  if (!stored) throw new Error(`${tool} does not have it after all`);
  const sizes = await stored.sizes();
  const layers = [...sizes.keys()];
  const held = (await hold(key, {
    name: source.name,
    ...stored.settings,
    layers,
    tagged: [tool, name],
  })) as Hold;
  for (const [layer, bytes] of sizes) {
    tally.addedBytes += bytes - sizeOf(layer);
    saveSize(layer, bytes);
  }
  try {
    requireRunnable(stored.platform, job.target.architectures);
    requireFit(bytesOf(layers), job);
    return held;
  } catch (error) {
    await runTool([tool, "rmi", name]).catch(() => {});
    held.release(false);
    throw error;
  }
}

/** Gives the store's name for it. */
async function obtain(job: Job, tool: string, tag: string): Promise<string> {
  const { source, scratch, options, tell } = job;
  if ("context" in source) return build(source, tag, job).then(() => tag);
  if ("reference" in source) {
    tell(`pulling with ${tool}`);
    return pull(tool, parseReference(source.reference), options, job);
  }
  tell(`importing into ${tool}`);
  const isFolder = statSync(source.path).isDirectory();
  const tar = isFolder ? join(scratch, "folder.tar") : source.path;
  const quiet = { ...options, onOutput: undefined };
  if (isFolder) await runTool(["tar", "-cf", tar, "-C", source.path, "."], options);
  const isArchive = /^(\.\/)?(oci-layout|repositories)$/m.test(await runTool(["tar", "-tf", tar], quiet));
  const loaded = await runTool(isArchive ? [tool, "load", "-i", tar] : [tool, "import", tar, tag], quiet);
  if (isArchive)
    await runTool([tool, "tag", /^Loaded image.*?: ([^\s,]+)/m.exec(loaded)?.[1] ?? loaded, tag]);
  return tag;
}
