// Carries archives into and out of a sandbox, as one of its stages sees the files.
import { type Archive, decode, encode } from "./archive.js";
import { INSIDE } from "./layout.js";
import type { Launcher } from "./sandbox.js";
import { COPY_MS_MAX } from "./stream/archives.js";
import { lastWordsOf, runTool } from "./tool.js";

export interface PutOptions {
  replaces?: boolean;
  /** A user of the image. */
  owner?: string;
}

export async function putThrough(
  { spawn }: Launcher,
  path: string,
  files: Archive,
  { replaces, owner }: PutOptions,
): Promise<void> {
  const options = { spawn, timeoutMs: COPY_MS_MAX };
  // It fails for what is no folder, which unpacking replaces.
  if (replaces) await runTool([INSIDE.program, "empty", path], options).catch(() => {});
  await runTool([INSIDE.program, "unpack", path, ...(owner ? [owner] : [])], {
    ...options,
    input: encode(files),
  });
}

export async function* getThrough(
  { spawn }: Launcher,
  path: string,
  exclude: readonly string[] = [],
): Archive {
  const stdio = ["ignore", "pipe", "pipe"] as const;
  const tree = await spawn(INSIDE.program, ["pack", path, ...exclude], { stdio, timeoutMs: COPY_MS_MAX });
  const lastWords = lastWordsOf(tree.stderr);
  try {
    if (tree.stdout) yield* decode(tree.stdout);
  } catch (cause) {
    await tree.stop({ force: true }).catch(() => {});
    throw lastWords() ? new Error(lastWords(), { cause }) : cause;
  } finally {
    // The end of the sandbox confirms its cleanup.
    await tree.stop({ force: true }).catch(() => {});
  }
}
