// An image as a folder of archives: an OCI layout, or what `docker save` writes.
import { existsSync, readFileSync, realpathSync, statSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { attempt } from "../../scope/attempt.js";
import { isWithin } from "../layout.js";
import { type Contents, contentsOf, manifestFor } from "./contents.js";

const savedSchema = z.tuple([z.object({ Config: z.string(), Layers: z.array(z.string()) })], z.unknown());

const jsonAt = (path: string): unknown => JSON.parse(readFileSync(path, "utf8"));

const savedIn = (folder: string): z.output<typeof savedSchema>[0] | undefined =>
  attempt(() => savedSchema.parse(jsonAt(join(folder, "manifest.json")))[0]);

export const isLayout = (folder: string): boolean =>
  existsSync(join(folder, "oci-layout")) || savedIn(folder) !== undefined;

export async function contentsInLayout(folder: string): Promise<Contents> {
  const inside = (name: string): string => {
    const path = realpathSync(join(folder, name));
    if (!isWithin(path, realpathSync(folder))) throw new Error(`it names ${name}, which is outside it`);
    return path;
  };
  const blob = (digest: string): string => join("blobs", digest.replace(":", "/"));
  async function fromIndex(): Promise<{ Config: string; Layers: string[] }> {
    const read = (digest: string): unknown => jsonAt(inside(blob(digest)));
    const { config, layers } = await manifestFor(jsonAt(inside("index.json")), read);
    return { Config: blob(config.digest), Layers: layers.map(({ digest }) => blob(digest)) };
  }
  const { Config, Layers } = savedIn(folder) ?? (await fromIndex());
  const files = Layers.map(inside).map((path) => ({ bytes: statSync(path).size, file: () => path }));
  return contentsOf(jsonAt(inside(Config)), files);
}
