// The files of this machine that a sandbox elsewhere sees. Each sandbox gets copies, over its stream.
import { basename, posix } from "node:path";
import { BadInputError } from "../errors/bad-input.js";
import { formatBytes } from "../wording/figures.js";
import type { Access } from "./access.js";
import { type Archive, roomOf } from "./archive.js";
import { isInstallation } from "./installations.js";
import { INSIDE, type Mount } from "./layout.js";
import { archiveOf } from "./local-files.js";
import { realPath } from "./readable.js";
import { putFolder } from "./stream/archives.js";
import type { SandboxStream } from "./stream/channels.js";

const COPIED_BYTES_MAX = 256 * 2 ** 20;

/** No key, result or repository leaves this machine, nor a venv, which would not run there. */
async function copierFor({ scripts, unsentFiles }: Access): Promise<(source: string) => Archive> {
  const found = (await unsentFiles?.find()) ?? [];
  const unsent = new Set([...scripts.hidden.flatMap((path) => realPath(path) ?? []), ...found]);
  const isLeftOut = (path: string): boolean =>
    unsent.has(path) || basename(path) === ".git" || isInstallation(path);
  return (source) => archiveOf(source, { isLeftOut });
}

/** Returns how many bytes that took. */
export async function copyIn(
  stream: SandboxStream,
  copies: readonly Mount[],
  access: Access,
): Promise<number> {
  if (copies.length === 0) return 0;
  const copyOf = await copierFor(access);
  let bytes = 0;
  async function* counted(source: string): Archive {
    for await (const entry of copyOf(source)) {
      bytes += entry.size;
      yield entry;
    }
  }
  // What stages see as read-only is a view of a folder of the sandbox's own.
  const placeOf = (target: string): string => posix.relative(INSIDE.private, target);
  await Promise.all(copies.map(({ source, target }) => putFolder(stream, placeOf(target), counted(source))));
  return bytes;
}

/** Throws if every rollout would have to wait for a large copy. */
export async function requireCopyable(sources: Iterable<string>, access: Access): Promise<void> {
  const copyOf = await copierFor(access);
  let bytes = 0;
  for (const source of new Set(sources)) {
    for await (const entry of copyOf(source)) {
      bytes += roomOf(entry);
      if (bytes <= COPIED_BYTES_MAX) continue;
      throw new BadInputError(
        `This engine shares no files with this machine, and ${source} takes what each rollout must be sent beyond ${formatBytes(COPIED_BYTES_MAX)}. ` +
          "Put large files in the image, and keep the scripts in a folder of their own. Nothing was run.",
      );
    }
  }
}
