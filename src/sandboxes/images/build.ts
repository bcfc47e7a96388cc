import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { attempt } from "../../scope/attempt.js";
import { runTool } from "../tool.js";
import type { Hold } from "./cache.js";
import { type Feature, needsOf } from "./dockerfile.js";
import type { Build, Job } from "./job.js";
import { parseReference } from "./reference.js";
import { imageStores } from "./stores.js";

/** Leaves the image under that tag, and gives the program whose store it is in. */
export async function build(
  { context, timeoutMs, dockerfile = "Dockerfile", stage, args = {} }: Build,
  tag: string,
  { target: { imageStore }, options, tell, holdBase }: Job,
): Promise<string> {
  const file = resolve(context, dockerfile);
  const { images, features } = needsOf(readFileSync(file, "utf8"), args);
  const sharesStore = (tool: string): boolean => (tool === "docker") === (imageStore === "docker");
  const tools = imageStore ? [imageStore, ...imageStores().filter(sharesStore)] : imageStores();
  const tool = await builderFor(features, tools);
  const store = tool === "buildah" && tools.includes("podman") ? "podman" : tool;
  const bases: Pick<Hold, "release">[] = [];
  try {
    // Pulled here, a short name means what it does to Docker, and the image counts against the cache's cap.
    for (const name of images)
      if (attempt(() => parseReference(name))) bases.push(await holdBase(name, store));
    tell(`building with ${tool}`);
    const flags = tool === "docker" ? [] : ["--format=docker", "--layers"];
    if (stage) flags.push(`--target=${stage}`);
    // One that is passed on from this process may be a key, so the builder reads that itself.
    for (const [name, value] of Object.entries(args))
      flags.push(`--build-arg=${name}${process.env[name] === value ? "" : `=${value}`}`);
    const env = features.length > 0 ? { ...process.env, DOCKER_BUILDKIT: "1" } : undefined;
    const command = [tool, "build", ...flags, "--force-rm", "-t", tag, "-f", file, context];
    await runTool(command, { ...options, timeoutMs, env });
    return store;
  } finally {
    for (const base of bases) base.release();
  }
}

async function builderFor(features: readonly Feature[], tools: readonly string[]): Promise<string> {
  const newest = features.at(-1);
  if (!newest) {
    if (tools[0]) return tools[0];
    throw new Error("that takes buildah, podman or docker. Install one, as with `sudo apt install buildah`");
  }
  for (const tool of tools) {
    const command = tool === "docker" ? [tool, "buildx", "inspect"] : [tool, "--version"];
    const said = await runTool(command).catch(() => undefined);
    if (said === undefined) continue;
    const [version = ""] = /\d+\.\d+/.exec(said) ?? [];
    const least = newest[tool as "buildah" | "podman"];
    if (tool === "docker" || version.localeCompare(least, "en", { numeric: true }) >= 0) return tool;
  }
  throw new Error(
    `its Dockerfile has ${newest.name}, which no builder here knows. Install buildah ${newest.buildah} or podman ${newest.podman} or later, or Docker with buildx`,
  );
}
