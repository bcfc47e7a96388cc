// The programs that keep images of their own: podman, buildah and Docker.
import { ENGINES, engineNames } from "../engines.js";
import { findProgram, runTool, ToolError, type ToolOptions } from "../tool.js";
import { type ImageSettings, layerNameOf } from "./cache.js";
import { fullName, isOnLoopback, type Reference } from "./reference.js";
import { type RetryOptions, retrying, TemporaryError } from "./retry.js";
import { settingsIn } from "./settings.js";

const RATE_LIMITED = /toomanyrequests|too many requests|\b429\b/i;
const BROKEN_OFF = /unexpected EOF|connection reset|timeout|status:? (code )?5\d\d|: 5\d\d [A-Z]/;

interface Step {
  size: number;
  created?: string;
}

export interface Stored {
  tool: string;
  id: string;
  settings: ImageSettings;
  platform: { os?: string; architecture?: string };
  /** The size of each layer, by its name in the cache. */
  sizes(): Promise<Map<string, number>>;
}

/** buildah shares podman's images. */
export const imageStores = (): string[] =>
  engineNames()
    .flatMap((name) => ENGINES[name].imageStores)
    .filter((tool) => findProgram(tool));

/** Undefined if the store does not have it. */
export async function inspect(tool: string, name: string): Promise<Stored | undefined> {
  const command = tool === "buildah" ? ["inspect", "--type=image"] : ["image", "inspect"];
  const text = await runTool([tool, ...command, name]).catch(() => undefined);
  if (text === undefined) return undefined;
  const [found] = [JSON.parse(text)].flat();
  const id = found.Id ?? found.FromImageID;
  return {
    tool,
    id,
    // podman keeps the healthcheck apart.
    settings: settingsIn(
      found.Config instanceof Object ? { Healthcheck: found.Healthcheck, ...found.Config } : {},
    ),
    platform: found.OCIv1 ?? { os: found.Os, architecture: found.Architecture },
    async sizes() {
      const all: Step[] = tool === "buildah" ? JSON.parse(found.Manifest).layers : await historyOf(tool, id);
      const steps = all.filter(({ size }) => size > 0);
      if (steps.length === 0) return new Map([[layerNameOf(tool, id), found.Size ?? 0]]);
      // A history does not say which layer is whose. Where they cannot be paired, the steps so far stand for a layer.
      const digests: string[] = found.RootFS?.Layers ?? [];
      const chain = digests.length === steps.length ? digests : steps;
      return new Map(steps.map(({ size }, index) => [layerNameOf(tool, chain.slice(0, index + 1)), size]));
    },
  };
}

export async function findInStores(reference: string): Promise<Stored | undefined> {
  for (const tool of imageStores().filter((it, _, all) => it !== "buildah" || !all.includes("podman"))) {
    const stored = await inspect(tool, reference.replace("docker://", ""));
    if (stored) return stored;
  }
  return undefined;
}

/** From the bottom up. Nothing else gives the size of each layer. */
async function historyOf(tool: string, id: string): Promise<Step[]> {
  const format = tool === "docker" ? "{{json .}}" : "json";
  const text = await runTool([tool, "history", "--human=false", `--format=${format}`, id]);
  const lines = tool === "docker" ? text.split("\n").filter(Boolean) : [text];
  return lines
    .flatMap((line) => JSON.parse(line) ?? [])
    .map((step) => ({ size: Number(step.size ?? step.Size), created: step.created ?? step.CreatedAt }))
    .reverse();
}

/** Gives the name that it has in the store. */
export async function pull(
  tool: string,
  reference: Reference,
  options: ToolOptions,
  { tell }: RetryOptions,
): Promise<string> {
  const flags = tool !== "docker" && isOnLoopback(reference) ? ["--tls-verify=false"] : [];
  const once = (): Promise<string> =>
    runTool([tool, "pull", ...flags, fullName(reference)], options).catch((error) => {
      const isRateLimit = RATE_LIMITED.test(error.message);
      const mayPass = error instanceof ToolError && (isRateLimit || BROKEN_OFF.test(error.message));
      throw mayPass ? new TemporaryError(error.message, { isRateLimit }) : error;
    });
  await retrying(once, { signal: options.signal, tell });
  return fullName(reference);
}

export async function save(tool: string, name: string, tar: string, options: ToolOptions): Promise<void> {
  await runTool(
    tool === "buildah" ? [tool, "push", name, `docker-archive:${tar}`] : [tool, "save", "-o", tar, name],
    options,
  );
}
