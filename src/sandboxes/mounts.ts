import { posix, resolve } from "node:path";
import { BadInputError } from "../errors/bad-input.js";
import { INSIDE, isWithin, type Mount, pathInside } from "./layout.js";
import { realPath } from "./readable.js";
import { isSystemPath } from "./system-folders.js";

/** A sandbox has its own of each. */
const OWN_PLACES = ["/proc", "/dev", "/sys", INSIDE.root];

/** On Windows, one letter before a colon is a drive. */
const INSIDE_GIVEN = process.platform === "win32" ? /^(..+?):(\/.*)$/ : /^(.+?):(\/.*)$/;

/** A whole root or /tmp would take the place of the sandbox's own. */
export const canMount = (path: string): boolean =>
  path !== "/" && path !== "/tmp" && !OWN_PLACES.some((place) => isWithin(path, place));

export function existing(path: string, flag: string): string {
  const real = realPath(path);
  if (!real) throw new BadInputError(`${flag} names ${path}, which does not exist. Nothing was run.`);
  return real;
}

export function mountFrom(text: string, folder: string): Mount {
  const [, path = text, inside] = INSIDE_GIVEN.exec(text) ?? [];
  const target = inside === undefined ? pathInside(resolve(folder, path)) : posix.resolve(inside);
  if (!canMount(target))
    throw new BadInputError(
      `--mount ${text}: a sandbox has its own ${target}. Name another place, as in ${path}:/mnt/data.`,
    );
  return { source: existing(resolve(folder, path), "--mount"), target };
}

/** Each path where it is spelled and where it really is, without those that another one already shows. */
export function mountsOf(paths: readonly string[], hasImage: boolean): Mount[] {
  const targets = [
    ...new Set(paths.flatMap((path) => (realPath(path) ? [path, realPath(path) as string] : []))),
  ].filter((path) => canMount(path) && (hasImage || !isSystemPath(path)));
  return targets
    .filter((path) => !targets.some((other) => other !== path && isWithin(path, other)))
    .map((target) => ({ source: realPath(target) as string, target: pathInside(target) }));
}
