// A record as a fraction of its size, from which the next record of its conversation gives it back. Thousands of
// these fit in memory, where the records would each have to be put together from the disk for every call.
import { createCipheriv, randomBytes } from "node:crypto";
import { scratch } from "../json/utf8.js";
import { NEW, type Piece } from "./delta.js";

const SPAN_BYTES_MIN = 4096;
const PROBE_BYTES = 64;
/** The ends of a match may agree by chance, as the first digits of a time do, and then differ in the next record. */
const MARGIN_BYTES = 32;
const allocate = scratch();

export interface Sketch {
  /** All but the spans, and the start of each of those. */
  rest: Buffer;
  /** What it shared with the record before it, and so most likely shares with the next. */
  spans: { at: number; length: number }[];
  length: number;
  digest: string;
}

/** No digest leaves this process, so the key stays secret and one nonce can serve for all. */
const [KEY, NONCE] = [randomBytes(16), Buffer.alloc(12)];

/** GMAC is several times quicker than SHA-256, and without the key no agent can make two records collide. */
function digestOf(bytes: Buffer): string {
  const cipher = createCipheriv("aes-128-gcm", KEY, NONCE).setAAD(bytes);
  cipher.final();
  return cipher.getAuthTag().toString("base64");
}

/** `pieces` are those of the record's own delta. */
export function sketchOf(bytes: Buffer, pieces: readonly Piece[]): Sketch {
  const [spans, rest]: [Sketch["spans"], Buffer[]] = [[], []];
  let [at, done] = [0, 0];
  for (const { from, length } of pieces) {
    if (from !== NEW && length >= SPAN_BYTES_MIN) {
      spans.push({ at: at + MARGIN_BYTES, length: length - 2 * MARGIN_BYTES });
      rest.push(bytes.subarray(done, at + MARGIN_BYTES + PROBE_BYTES));
      done = at + length - MARGIN_BYTES;
    }
    at += length;
  }
  rest.push(bytes.subarray(done));
  return { rest: Buffer.concat(rest), spans, length: bytes.length, digest: digestOf(bytes) };
}

/** Undefined unless `later` holds every span unchanged. The next call overwrites the result. */
export function recordFrom({ rest, spans, length, digest }: Sketch, later: Buffer): Buffer | undefined {
  const bytes = allocate(length);
  let [done, read, searchedTo] = [0, 0, 0];
  for (const span of spans) {
    read += rest.copy(bytes, done, read, read + span.at - done);
    const found = later.indexOf(rest.subarray(read, read + PROBE_BYTES), searchedTo);
    if (found < 0) return undefined;
    later.copy(bytes, span.at, found, found + span.length);
    [done, read, searchedTo] = [span.at + span.length, read + PROBE_BYTES, found + span.length];
  }
  rest.copy(bytes, done, read);
  return digestOf(bytes) === digest ? bytes : undefined;
}
