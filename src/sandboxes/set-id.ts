// bubblewrap lets no program gain privileges, so an image whose plain user may need sudo goes to another engine.
import { lstatSync } from "node:fs";
import { join } from "node:path";
import type { EngineName } from "../recipe/sandbox-settings.js";
import { attempt } from "../scope/attempt.js";
import type { Image } from "./engine.js";
import { ENGINES, engineNames, workingEngine } from "./engines.js";

const PROGRAMS = ["usr/bin", "usr/local/bin"].flatMap((folder) => [`${folder}/sudo`, `${folder}/doas`]);

export const NO_SUDO =
  "its user may need sudo, which does not work in bubblewrap. Install podman, and leave out --engine";

/** For `users`, undefined is the image's own. Only an image that is unpacked for bubblewrap has layers. */
export function lacksSudo(
  { layers = [], user }: Image,
  users: readonly (string | undefined)[] = [user],
): boolean {
  const hasPlainUser = users.some((name) => !/^(root|0)(:|$)/.test(name ?? user ?? "root"));
  return (
    hasPlainUser &&
    layers.some((layer) => PROGRAMS.some((path) => attempt(() => lstatSync(join(layer, path)))))
  );
}

/** Undefined if none works, or if the user has named an engine. */
export async function engineForSudo(named: string | undefined): Promise<EngineName | undefined> {
  for (const name of named ? [] : engineNames())
    if (ENGINES[name].runsSetId && (await workingEngine(name).catch(() => {}))?.sharesFiles) return name;
  return undefined;
}
