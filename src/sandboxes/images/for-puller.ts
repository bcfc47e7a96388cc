// Images for an engine that pulls them itself. Reins reads their settings, and pushes what only this machine has.
import { statSync } from "node:fs";
import { messageOf } from "../../scope/message.js";
import type { Image, Puller, Target } from "../engine.js";
import { runTool } from "../tool.js";
import { alone, type Hold, type ImageSettings } from "./cache.js";
import type { Watcher } from "./job.js";
import { contentsInLayout, isLayout } from "./layout.js";
import { fullName, isOnLoopback, parseReference, type Reference } from "./reference.js";
import { settingsIn } from "./settings.js";
import { findInStores, imageStores } from "./stores.js";

const PUSH_MS_MAX = 60 * 60_000;

export type PullingTarget = Target & { puller: Puller };

/** Makes an image ready in that program's store. */
export type Obtain = (imageStore: string) => Promise<Pick<Hold, "release"> & { image: Image }>;

/** It is named by its digest, so that every node runs the same. */
async function inRegistry(
  name: string,
  reference: Reference,
  { architectures }: Target,
  { signal, onProgress }: Watcher,
): Promise<Image> {
  // Loaded only now, because an HTTP client would slow the start of every other run.
  const { contentsInRegistry } = await import("./registry.js");
  const tell = (step: string): void => onProgress?.(`Image ${name}: ${step}`);
  const { settings, digest } = await contentsInRegistry(reference, {
    signal,
    tell,
    architectures,
    onDownloaded() {},
  });
  return { name, ...settings, id: fullName({ ...reference, version: digest }) };
}

/** `key` stands for the image's content. What the registry has under it is neither built nor pushed again. */
export async function pushedImage(
  name: string,
  key: string,
  target: PullingTarget,
  watcher: Watcher,
  obtain: Obtain,
): Promise<Image> {
  const { registry } = target.puller;
  if (registry === undefined)
    throw new Error(
      "only this machine has it. Name a registry that the engine can pull from, with --registry PREFIX",
    );
  const reference = parseReference(`${registry}/reins:${key}`);
  const find = (): Promise<Image> => inRegistry(name, reference, target, watcher);
  async function push(): Promise<Image> {
    const stores = imageStores();
    // buildah can build an image, but cannot import one.
    const tool = stores.find((it) => it !== "buildah") ?? stores[0];
    if (!tool)
      throw new Error("pushing it takes podman or docker. Install one, as with `sudo apt install podman`");
    const { image, release } = await obtain(tool);
    const [id, tag] = [String(image.id), fullName(reference)];
    const options = { signal: watcher.signal, timeoutMs: PUSH_MS_MAX };
    watcher.onProgress?.(`Image ${name}: pushing to ${registry}`);
    try {
      if (tool !== "docker") {
        await runTool(
          [tool, "push", ...(isOnLoopback(reference) ? ["--tls-verify=false"] : []), id, `docker://${tag}`],
          options,
        );
      } else {
        await runTool([tool, "tag", id, tag]);
        await runTool([tool, "push", tag], options).finally(() =>
          runTool([tool, "rmi", tag]).catch(() => {}),
        );
      }
    } finally {
      release();
    }
    return find();
  }
  return alone(`push-${key}`, watcher.signal, () => find().catch(push));
}

/** The engine may have an image, or a login, that this machine lacks. */
export async function referredImage(
  name: string,
  text: string,
  target: PullingTarget,
  watcher: Watcher,
): Promise<Image> {
  const reference = parseReference(text);
  let unread = "it is in no registry";
  // That is how podman and a node's own store name what was never pushed.
  if (reference.host !== "localhost") {
    try {
      return await inRegistry(name, reference, target, watcher);
    } catch (error) {
      watcher.signal?.throwIfAborted();
      unread = messageOf(error);
    }
  }
  const id = fullName(reference);
  const stored = await findInStores(text);
  if (stored) return { name, ...stored.settings, id };
  watcher.onProgress?.(`Image ${name}: ${unread}, so its settings are read by starting it`);
  return { name, ...(await observedSettings(id, target.puller, watcher)), id };
}

export async function imageAtPath(
  name: string,
  path: string,
  { puller }: PullingTarget,
  watcher: Watcher,
): Promise<Image> {
  if (!statSync(path).isDirectory())
    return { name, ...(await observedSettings(path, puller, watcher)), id: path };
  return { name, ...(isLayout(path) ? (await contentsInLayout(path)).settings : settingsIn({})), id: path };
}

async function observedSettings(id: string, puller: Puller, { signal }: Watcher): Promise<ImageSettings> {
  const [User, WorkingDir, ...variables] = (await puller.describe(id, signal)).split("\0").slice(0, -1);
  // Each stage gets its own of these.
  const Env = variables.filter((variable) => !/^(HOME|HOSTNAME|PWD|OLDPWD|SHLVL|_)=/.test(variable));
  return { ...settingsIn({ User: User === "0:0" ? undefined : User, WorkingDir, Env }), isOpaque: true };
}
