// Pulling and building are left to whichever of the usual programs is installed.
import { join } from "node:path";
import { ENGINES, engineNames } from "../engines.js";
import { findProgram, runTool, type ToolOptions } from "../tool.js";
import { settingsIn } from "./archive.js";
import type { CachedImage } from "./cache.js";

const TRANSPORT = /^(docker:\/\/|(oci|oci-archive|docker-archive|dir|containers-storage|docker-daemon):)/;

/** Those that keep images. buildah shares podman's. */
export const imageStores = (): string[] =>
  engineNames()
    .flatMap((name) => ENGINES[name].imageStores)
    .filter((tool) => findProgram(tool));

/** Undefined if the store does not have it. */
export async function inspect(
  tool: string,
  name: string,
): Promise<(CachedImage & { id: string }) | undefined> {
  const command = tool === "buildah" ? ["inspect", "--type=image"] : ["image", "inspect"];
  const text = await runTool([tool, ...command, name]).catch(() => undefined);
  if (text === undefined) return undefined;
  const [found] = [JSON.parse(text)].flat();
  return {
    ...settingsIn(found.Config instanceof Object ? found.Config : {}),
    id: found.Id ?? found.FromImageID,
  };
}

/** As Docker reads a name: it is Docker Hub's unless it begins with a host. */
const qualified = (reference: string): string =>
  /^([^/]*[.:][^/]*|localhost)\//.test(reference) ? reference : `docker.io/${reference}`;

/** As in Docker, a registry on this machine needs no certificate. */
const isLoopback = (reference: string): boolean =>
  /^(docker:\/\/)?(localhost|127(\.\d+){3})[:/]/.test(reference);

export async function pull(tool: string, reference: string, options: ToolOptions): Promise<string> {
  const name = TRANSPORT.test(reference) ? reference.replace("docker://", "") : qualified(reference);
  const flags = tool !== "docker" && isLoopback(reference) ? ["--tls-verify=false"] : [];
  let printed = "";
  const onOutput = (chunk: Buffer): void => {
    printed = (printed + chunk).slice(-200);
    options.onOutput?.(chunk);
  };
  await runTool([tool, "pull", ...flags, name], { ...options, onOutput });
  return /^[0-9a-f]{64}$/m.exec(printed)?.[0] ?? name;
}

/** Straight from a registry, with no store between. */
export async function download(reference: string, layout: string, options: ToolOptions): Promise<void> {
  const source = TRANSPORT.test(reference) ? reference : `docker://${qualified(reference)}`;
  const flags = isLoopback(reference) ? ["--src-tls-verify=false"] : [];
  await runTool(["skopeo", "copy", "--retry-times=3", ...flags, source, `oci:${layout}:image`], options);
}

export async function build(tool: string, context: string, tag: string, options: ToolOptions): Promise<void> {
  const flags = tool === "docker" ? [] : ["--format=docker", "--layers"];
  await runTool(
    [tool, "build", ...flags, "--force-rm", "-t", tag, "-f", join(context, "Dockerfile"), context],
    options,
  );
}

export async function save(tool: string, name: string, tar: string, options: ToolOptions): Promise<void> {
  await runTool(
    tool === "buildah" ? [tool, "push", name, `docker-archive:${tar}`] : [tool, "save", "-o", tar, name],
    options,
  );
}
