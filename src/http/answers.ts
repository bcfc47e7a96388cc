import type { OutgoingHttpHeaders, ServerResponse } from "node:http";
import { pipeline } from "node:stream/promises";
import { RawJson } from "../json/raw-json.js";
import { inTurn } from "../scope/in-turn.js";

const CHUNK_LENGTH = 64 * 1024;
const JSON_TYPE = { "content-type": "application/json" };

export class Answer {
  constructor(
    /** One in pieces is made only as fast as it is read, so a stalled reader holds no more than a piece. */
    private readonly body: string | Buffer | Iterable<string> | AsyncIterable<string | Uint8Array>,
    private readonly headers: OutgoingHttpHeaders,
    private readonly status = 200,
  ) {}

  /** If a piece cannot be made, the connection is broken, so that a part cannot pass for the whole. */
  async send(outgoing: ServerResponse): Promise<void> {
    const { body, headers, status } = this;
    if (typeof body === "string" || Buffer.isBuffer(body)) {
      outgoing.writeHead(status, { "content-length": Buffer.byteLength(body), ...headers }).end(body);
      return;
    }
    await pipeline(body, outgoing.writeHead(status, headers)).catch((error: NodeJS.ErrnoException) => {
      if (error.code !== "ERR_STREAM_PREMATURE_CLOSE") throw error;
    });
  }
}

/** Python's clients may send `NaN`, but what comes back is standard JSON. */
const standardJson = (value: unknown): string => RawJson.of(value).finite().text;

export function jsonAnswer(value: unknown, status = 200, headers?: Record<string, string>): Answer {
  return new Answer(standardJson(value), headers ? { ...JSON_TYPE, ...headers } : JSON_TYPE, status);
}

/** A JSON array, which is sent in pieces if it is long. */
export async function listAnswer(
  items: Iterable<unknown> | AsyncIterable<unknown>,
  status = 200,
): Promise<Answer> {
  const chunks = chunksOf(items);
  const first = await chunks.next();
  return new Answer(first.done ? first.value : resumed(first.value, chunks), JSON_TYPE, status);
}

/** Returns the last chunk instead of yielding it, which tells a short list from a long one. */
async function* chunksOf(items: Iterable<unknown> | AsyncIterable<unknown>): AsyncGenerator<string, string> {
  let chunk = "[";
  let separator = "";
  for await (const item of inTurn(items)) {
    chunk += separator + standardJson(item);
    separator = ",";
    if (chunk.length < CHUNK_LENGTH) continue;
    yield chunk;
    chunk = "";
  }
  return `${chunk}]`;
}

async function* resumed(first: string, rest: AsyncGenerator<string, string>): AsyncGenerator<string> {
  yield first;
  yield yield* rest;
}
