// A long stretch of a record, kept as a digest by which it is known again in a later call.
import { createCipheriv, createSecretKey, randomBytes } from "node:crypto";
import type { Repeat } from "../json/repeats.js";
import type { Rope } from "../json/utf8.js";

const HEAD_BYTES = 64;

export interface Span extends Repeat {
  /** Its first bytes, in Latin-1. */
  head: string;
  /** How far before the span its head first stands, as it does where text repeats itself. */
  lead: number;
  digest: string;
}

/** No digest leaves this process, so the key stays secret and one nonce can serve for all. */
const [KEY, NONCE] = [createSecretKey(randomBytes(16)), Buffer.alloc(12)];

/** GMAC is several times quicker than SHA-256, and without the key no agent can make two spans collide. */
function digestOf(bytes: Buffer): string {
  const cipher = createCipheriv("aes-128-gcm", KEY, NONCE).setAAD(bytes);
  cipher.final();
  return cipher.getAuthTag().toString("base64");
}

/**
 * The last `length` of `bytes`, which begin where a search for the span will. `start` is its place in the record, and
 * `shorter` is a span that it begins with.
 */
export function spanOf(
  bytes: Buffer,
  { start, length }: Pick<Span, "start" | "length">,
  shorter?: Span,
): Span {
  const at = bytes.length - length;
  const head = bytes.toString("latin1", at, at + HEAD_BYTES);
  const lead = at - bytes.indexOf(head, 0, "latin1");
  // A copy, since another call may go on from the shorter span with other bytes.
  const checked = new Map(shorter?.checked);
  return { start, length, checked, head, lead, digest: digestOf(bytes.subarray(at)) };
}

/** Finds spans in one call: in its request and its answer as they arrive, and then in its record. */
export class SpanFinder {
  /** By digest. A record is made of the same memory, so no digest is taken twice. */
  readonly #found = new Map<string, Buffer>();

  /** `expected` are the spans of the call that this one most likely goes on from. */
  constructor(private readonly expected: readonly Span[] = []) {}

  repeatsIn(bytes: Buffer): Repeat[] {
    const left = this.expected.filter(({ digest }) => !this.#found.has(digest));
    return this.find(left, [bytes]);
  }

  /** Those of the spans that the parts hold, in the same order, each with its new start. */
  find(spans: readonly Span[], parts: Rope): Span[] {
    let from = 0;
    return spans.flatMap((span) => {
      let partAt = 0;
      for (const part of parts) {
        const at = this.#indexOf(span, part, Math.max(0, from - partAt));
        if (at >= 0) {
          from = partAt + at + span.length;
          return { ...span, start: partAt + at };
        }
        partAt += part.length;
      }
      return [];
    });
  }

  #indexOf({ length, head, lead, digest }: Span, bytes: Buffer, from: number): number {
    const last = bytes.length - length;
    if (from > last) return -1;
    const found = this.#found.get(digest);
    const known = found?.buffer === bytes.buffer ? found.byteOffset - bytes.byteOffset : -1;
    if (from <= known && known <= last) return known;
    const hit = bytes.subarray(0, last + HEAD_BYTES).indexOf(head, from, "latin1");
    const at = hit + lead;
    const candidate = bytes.subarray(at, at + length);
    if (hit < 0 || digestOf(candidate) !== digest) return -1;
    this.#found.set(digest, candidate);
    return at;
  }
}
