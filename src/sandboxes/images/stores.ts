// The programs that keep images of their own: podman, buildah and Docker.
import { ENGINES, engineNames } from "../engines.js";
import { findProgram, runTool, ToolError, type ToolOptions } from "../tool.js";
import { type ImageSettings, layerNameOf } from "./cache.js";
import { fullName, isOnLoopback, type Reference } from "./reference.js";
import { type RetryOptions, retrying, TemporaryError } from "./retry.js";
import { settingsIn } from "./settings.js";

const RATE_LIMITED = /toomanyrequests|too many requests|\b429\b/i;
const BROKEN_OFF = /unexpected EOF|connection reset|timeout|status:? (code )?5\d\d|: 5\d\d [A-Z]/;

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

  /** From the bottom up. Only the history gives sizes, so a layer is known by all the steps that led to it. */
  async function steps(): Promise<[identity: string, bytes: number][]> {
    if (tool === "buildah") {
      const { layers = [] }: { layers?: { digest: string; size: number }[] } = JSON.parse(found.Manifest);
      return layers.map(({ digest, size }) => [digest, size]);
    }
    const history = await runTool([
      tool,
      "history",
      "--human=false",
      "--format={{.Size}} {{.CreatedAt}}",
      id,
    ]);
    const lines = history.trim().split("\n").reverse();
    const sized = lines.map((line): [string, number] => [line, Number.parseInt(line, 10) || 0]);
    const total = sized.reduce((sum, [, bytes]) => sum + bytes, 0);
    return [...sized, [id, total > 0 ? 0 : found.Size]];
  }

  return {
    tool,
    id,
    // podman keeps the healthcheck apart.
    settings: settingsIn(
      found.Config instanceof Object ? { Healthcheck: found.Healthcheck, ...found.Config } : {},
    ),
    platform: found.OCIv1 ?? { os: found.Os, architecture: found.Architecture },
    async sizes() {
      const digests: string[] = found.RootFS?.Layers ?? [];
      const filled = (await steps()).filter(([, bytes]) => bytes > 0);
      // Steps of different images can look alike, and their layers then tell them apart.
      const spare = Math.max(0, digests.length - filled.length);
      const named = filled.map(([, bytes], index): [string, number] => [
        layerNameOf(tool, filled.slice(0, index + 1), spare === 0 ? digests[index] : null),
        bytes,
      ]);
      return new Map(named);
    },
  };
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
