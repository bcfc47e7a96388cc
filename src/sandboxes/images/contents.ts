// What an image consists of, as a registry, an OCI layout and `docker save` all describe it.
import { existsSync } from "node:fs";
import * as z from "zod";
import type { ImageSettings } from "./cache.js";
import { settingsIn } from "./settings.js";

const INDEX_DEPTH_MAX = 4;
/** The list of an overlay's folders must fit in one page of memory. Docker allows 125. */
const LAYERS_MAX = 200;
export const ARCHITECTURE = process.arch === "x64" ? "amd64" : process.arch;
const QEMU_NAMES: Record<string, string> = { amd64: "x86_64", arm64: "aarch64" };

const digestSchema = z.string().regex(/^sha256:[\da-f]{64}$/);
const platformSchema = z.object({ os: z.string().nullish(), architecture: z.string().nullish() });
const descriptorSchema = z.object({
  digest: digestSchema,
  size: z.int().min(0),
  platform: platformSchema.optional(),
});
const indexSchema = z.object({ manifests: z.array(descriptorSchema) });
const manifestSchema = z.object({ config: descriptorSchema, layers: z.array(descriptorSchema) });
const configSchema = platformSchema.extend({
  config: z.unknown().optional(),
  rootfs: z.object({ diff_ids: z.array(digestSchema).min(1).max(LAYERS_MAX) }),
});

export type Descriptor = z.output<typeof descriptorSchema>;
type Platform = z.output<typeof platformSchema>;

/** A layer's archive, which may be compressed. */
export interface LayerFile {
  bytes: number;
  /** Gets it, into the empty folder if it is not on this machine, and gives its path. */
  file(scratch: string, signal: AbortSignal): Promise<string> | string;
}

export interface Layer extends LayerFile {
  /** Of its archive without the compression, so it is the same wherever the layer comes from. */
  digest: string;
}

export interface Contents {
  settings: ImageSettings;
  /** From the bottom up. */
  layers: Layer[];
}

/** Of an engine on another machine. Default: this machine's own, and then those that it emulates. */
type Architectures = readonly string[] | undefined;

const isFor = (wanted: string, { os, architecture }: Platform = {}): boolean =>
  (os || "linux") === "linux" && (architecture || wanted) === wanted;

/** The best first. */
function testsFor(architectures: Architectures): ((platform?: Platform) => boolean)[] {
  const native = (architectures ?? [ARCHITECTURE]).map((wanted) => isFor.bind(null, wanted));
  return architectures ? native : [...native, isEmulated];
}

function isEmulated({ os, architecture }: Platform = {}): boolean {
  const name = architecture === "amd64" ? ["rosetta"] : [];
  const handlers = [...name, `qemu-${QEMU_NAMES[architecture ?? ""] ?? architecture}`];
  return os === "linux" && handlers.some((it) => existsSync(`/proc/sys/fs/binfmt_misc/${it}`));
}

function unfit(platforms: readonly (Platform | undefined)[], architectures: Architectures): Error {
  const names = new Set(platforms.map((it) => `${it?.os}/${it?.architecture}`));
  const here = architectures
    ? `the engine runs linux/${architectures[0]}`
    : `this machine is linux/${ARCHITECTURE}`;
  return new Error(`it is for ${[...names].join(", ")}, and ${here}`);
}

/** Otherwise every program in it would fail, as if by its agent's fault. */
export function requireRunnable(platform: Platform, architectures?: Architectures): void {
  if (!testsFor(architectures).some((fits) => fits(platform))) throw unfit([platform], architectures);
}

function parsed<Schema extends z.ZodType>(schema: Schema, document: unknown, what: string): z.output<Schema> {
  const { data, error } = schema.safeParse(document);
  if (!error) return data;
  throw new Error(
    `its ${what} is not an image's (${error.issues[0]?.path.join(".")}: ${error.issues[0]?.message})`,
  );
}

/** Follows an index to this machine's manifest. */
export async function manifestFor(
  top: unknown,
  read: (digest: string) => unknown,
  architectures?: Architectures,
): Promise<z.output<typeof manifestSchema>> {
  let document = top;
  for (let depth = 0; depth < INDEX_DEPTH_MAX && indexSchema.safeParse(document).success; depth++) {
    const { manifests } = indexSchema.parse(document);
    const [chosen] = testsFor(architectures).flatMap((fits) =>
      manifests.filter(({ platform }) => fits(platform)),
    );
    if (!chosen)
      throw unfit(
        manifests.map(({ platform }) => platform),
        architectures,
      );
    document = await read(chosen.digest);
  }
  return parsed(manifestSchema, document, "manifest");
}

export function contentsOf(
  document: unknown,
  files: readonly LayerFile[],
  architectures?: Architectures,
): Contents {
  const { config, rootfs, ...platform } = parsed(configSchema, document, "configuration");
  requireRunnable(platform, architectures);
  if (rootfs.diff_ids.length !== files.length)
    throw new Error("its manifest and its configuration list different layers");
  const layers = files.map((file, index) => ({ ...file, digest: rootfs.diff_ids[index] as string }));
  return { settings: settingsIn(config), layers };
}
