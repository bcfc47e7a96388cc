// Images as files: a tar of a root folder, what `docker save` writes, or an OCI layout.
import { createHash } from "node:crypto";
import { createReadStream, existsSync, mkdirSync, readFileSync, realpathSync, renameSync } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import * as z from "zod";
import { isWithin, sandboxProgram } from "../layout.js";
import { runTool, type ToolOptions } from "../tool.js";
import { userMaps } from "../user-maps.js";
import type { CachedImage } from "./cache.js";

const configSchema = z.object({
  Env: z.array(z.string()).nullish(),
  WorkingDir: z.string().nullish(),
  User: z.string().nullish(),
  Entrypoint: z.array(z.string()).nullish(),
});
const descriptor = z.object({
  digest: z.string(),
  platform: z.object({ architecture: z.string() }).optional(),
});
const indexSchema = z.object({ manifests: z.array(descriptor) });
const manifestSchema = z.object({ config: descriptor, layers: z.array(descriptor) });
const savedSchema = z.tuple([z.object({ Config: z.string(), Layers: z.array(z.string()) })], z.unknown());

export function settingsIn(config: unknown): CachedImage {
  const { Env, WorkingDir, User, Entrypoint } = configSchema.parse(config ?? {});
  const env = Object.fromEntries(Env?.map((entry) => entry.split(/=(.*)/s, 2)) ?? []);
  return { env, workdir: WorkingDir || undefined, user: User || undefined, entrypoint: Entrypoint ?? [] };
}

export async function digestOfFile(path: string): Promise<string> {
  const hash = createHash("sha256");
  await pipeline(createReadStream(path), hash);
  return hash.digest("hex");
}

export const isLayout = (folder: string): boolean =>
  existsSync(join(folder, "oci-layout")) ||
  savedSchema.safeParse(jsonAt(join(folder, "manifest.json"))).success;

function jsonAt(path: string): unknown {
  return existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : undefined;
}

/** The files of a layout's image, with its layers from the bottom up. */
export function partsOf(folder: string): { config: string; layers: string[] } {
  const inside = (name: string): string => {
    const path = realpathSync(join(folder, name));
    if (!isWithin(path, realpathSync(folder))) throw new Error(`it names ${name}, which is outside it`);
    return path;
  };
  const [saved] = savedSchema.safeParse(jsonAt(join(folder, "manifest.json"))).data ?? [];
  if (saved) return { config: inside(saved.Config), layers: saved.Layers.map(inside) };
  const blob = ({ digest }: { digest: string }): string => inside(join("blobs", digest.replace(":", "/")));
  const architecture = process.arch === "x64" ? "amd64" : process.arch;
  let document = jsonAt(inside("index.json"));
  for (let depth = 0; depth < 4 && indexSchema.safeParse(document).success; depth++) {
    const { manifests } = indexSchema.parse(document);
    const chosen = manifests.find(
      ({ platform }) => (platform?.architecture ?? architecture) === architecture,
    );
    if (!chosen) throw new Error(`it has no image for ${architecture}`);
    document = jsonAt(blob(chosen));
  }
  const { config, layers } = manifestSchema.parse(document);
  return { config: blob(config), layers: layers.map(blob) };
}

/** With its files' owners, as the sandbox's users. */
export async function untar(tar: string, folder: string, options: ToolOptions): Promise<void> {
  const { asRoot, hasRange } = userMaps();
  mkdirSync(folder, { mode: 0o755 });
  const owners = hasRange ? "--numeric-owner" : "--no-same-owner";
  const noDevices = ["--anchored", "--exclude=dev/*", "--exclude=./dev/*"];
  await runTool(
    [...asRoot, "tar", "-x", "--force-local", owners, ...noDevices, "-f", tar, "-C", folder],
    options,
  );
}

/** Each layer gets a folder of its own, so that no link in one can lead the next one's files astray. */
export async function unpack(
  layout: string,
  into: string,
  options: ToolOptions,
  tell: (step: string) => void,
): Promise<CachedImage> {
  const { config, layers } = partsOf(layout);
  for (const [index, layer] of layers.entries()) {
    tell(`unpacking layer ${index + 1} of ${layers.length}`);
    await untar(layer, join(into, String(index)), options);
    await runTool([...userMaps().asRoot, sandboxProgram(), "whiteouts", join(into, String(index))], options);
  }
  const settings = settingsIn((jsonAt(config) as { config?: unknown }).config);
  return { ...settings, layers: layers.map((_, index) => String(index)).reverse() };
}

/** A root folder is an image of one layer. */
export function adopt(root: string, into: string): CachedImage {
  renameSync(root, join(into, "0"));
  return { ...settingsIn({}), layers: ["0"] };
}
