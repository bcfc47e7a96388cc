import { ReadableStream } from "node:stream/web";
import { RawJson } from "../../rollout/raw-json.js";

const CHUNK_LENGTH = 64 * 1024;

/** Python's clients may send `NaN`, but what comes back is standard JSON. */
const standardJson = (value: unknown): string => RawJson.of(value).finite().text;

export function jsonAnswer(value: unknown, status = 200, headers: Record<string, string> = {}): Response {
  return new Response(standardJson(value), {
    status,
    headers: { "content-type": "application/json", ...headers },
  });
}

/** A JSON array that is made only as fast as it is read, so a stalled reader holds no more than a chunk. */
export function listAnswer(items: Iterable<unknown>, status = 200): Response {
  const chunks = chunksOf(items);
  const first = chunks.next();
  const body = first.done ? first.value : ReadableStream.from(encoded(first.value, chunks));
  return new Response(body, { status, headers: { "content-type": "application/json" } });
}

/** Returns the last chunk instead of yielding it, which tells a short list from a long one. */
function* chunksOf(items: Iterable<unknown>): Generator<string, string> {
  let chunk = "[";
  let separator = "";
  for (const item of items) {
    chunk += separator + standardJson(item);
    separator = ",";
    if (chunk.length < CHUNK_LENGTH) continue;
    yield chunk;
    chunk = "";
  }
  return `${chunk}]`;
}

function* encoded(first: string, rest: Generator<string, string>): Generator<Buffer> {
  yield Buffer.from(first);
  for (let next = rest.next(); ; next = rest.next()) {
    yield Buffer.from(next.value);
    if (next.done) return;
  }
}
