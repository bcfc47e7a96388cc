import type { IncomingMessage } from "node:http";
import { finished, type Readable } from "node:stream";
import { JsonError, RawJson } from "../json/raw-json.js";
import { HttpError } from "./errors.js";

export const BODY_BYTES_MAX = 256 * 1024 * 1024;

const utf8 = new TextDecoder("utf-8", { fatal: true });

const tooLarge = (): HttpError => new HttpError(413, `A body may be at most ${BODY_BYTES_MAX} bytes`);

/** Leaves the stream open when it is too long, so that the refusal can still be sent. */
export function readBytes(stream: Readable): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let bytes = 0;
    const gather = (chunk: Buffer): void => {
      bytes += chunk.length;
      chunks.push(chunk);
      if (bytes <= BODY_BYTES_MAX) return;
      stream.off("data", gather);
      chunks.length = 0;
      reject(tooLarge());
    };
    // Emptied, because the stream keeps its listener for as long as its request lasts.
    finished(stream.on("data", gather), (error) =>
      error ? reject(error) : resolve(Buffer.concat(chunks.splice(0))),
    );
  });
}

/** Rejects with 413, or with 422 for anything that is not JSON within the limits. */
export async function readJson(incoming: IncomingMessage): Promise<RawJson> {
  if (Number(incoming.headers["content-length"]) > BODY_BYTES_MAX) throw tooLarge();
  try {
    return RawJson.parse(utf8.decode(await readBytes(incoming)));
  } catch (error) {
    if (error instanceof HttpError) throw error;
    const reason = error instanceof JsonError ? error.reason : "it is cut short or not UTF-8";
    throw new HttpError(422, [
      { loc: ["body"], msg: `The body is not usable JSON: ${reason}`, type: "json_invalid" },
    ]);
  }
}
