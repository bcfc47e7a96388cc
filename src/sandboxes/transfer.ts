// Carries archives over a sandbox's stream: to and from its own folders, or as one of its stages sees the files.
import { pipeline } from "node:stream/promises";
import { systemClock } from "../scope/clock.js";
import { within } from "../scope/deadline.js";
import { type Archive, decode, encode } from "./archive.js";
import { INSIDE } from "./layout.js";
import type { Launcher } from "./sandbox.js";
import type { SandboxStream } from "./stream/channels.js";
import { lastWordsOf, runTool } from "./tool.js";

const COPY_MS_MAX = 10 * 60_000;

/** Only for a folder that no stage has yet. */
export async function putFolder(stream: SandboxStream, name: string, files: Archive): Promise<void> {
  const channel = stream.open("put", name);
  const lastWords = lastWordsOf(channel);
  const closed = new Promise((resolve) => channel.once("close", resolve));
  const sent = pipeline(encode(files), channel).catch((error: unknown) => error);
  await within(COPY_MS_MAX, "Copying files in", closed).finally(() => channel.destroy());
  if (lastWords() !== "done")
    throw lastWords() ? new Error(lastWords()) : ((await sent) ?? new Error("it was cut short"));
}

/** The answer of one of the first process's services, which may first read `input`. */
export async function* archiveFrom(
  stream: SandboxStream,
  service: string,
  operand: string,
  input?: string,
): Archive {
  const channel = stream.open(service, operand);
  const cancel = systemClock.after(COPY_MS_MAX, () => channel.destroy());
  try {
    if (input) channel.write(input);
    yield* decode(channel);
  } finally {
    cancel();
    channel.destroy();
  }
}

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
