// Carries archives to and from the services of a sandbox's first process.
import { Readable } from "node:stream";
import { systemClock } from "../../scope/clock.js";
import { within } from "../../scope/deadline.js";
import { type Archive, decode, encode } from "../archive.js";
import { lastWordsOf } from "../tool.js";
import type { SandboxStream } from "./channels.js";

export const COPY_MS_MAX = 10 * 60_000;

/** Only for a folder that no stage has yet. */
export async function putFolder(stream: SandboxStream, name: string, files: Archive): Promise<void> {
  const channel = stream.open("put", name);
  const lastWords = lastWordsOf(channel);
  const closed = new Promise((resolve) => channel.once("close", resolve));
  let failure = new Error("it was cut short");
  const bytes = Readable.from(encode(files)).on("error", (error) => {
    failure = error;
    channel.destroy(error);
  });
  bytes.pipe(channel);
  await within(COPY_MS_MAX, "Copying files in", closed).finally(() => {
    channel.destroy();
    bytes.destroy();
  });
  if (lastWords() !== "done") throw lastWords() ? new Error(lastWords()) : failure;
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
