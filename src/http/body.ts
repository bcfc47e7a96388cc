import { isUtf8 } from "node:buffer";
import type { IncomingMessage, ServerResponse } from "node:http";
import { finished, type Readable, type Transform } from "node:stream";
import { createBrotliDecompress, createUnzip } from "node:zlib";
import { JsonError, RawJson } from "../json/raw-json.js";
import type { Repeat } from "../json/repeats.js";
import { joined } from "../json/utf8.js";
import { BodyBudget } from "./body-budget.js";
import { HttpError } from "./errors.js";

const MIB = 1024 * 1024;
export const BODY_BYTES_MAX = 256 * MIB;
/** A connection's own buffers are as large, so a body this short is not counted. */
const UNCOUNTED_BYTES = 64 * 1024;
const USUAL_BYTES_MAX = 8 * MIB;
/** A body that is larger still takes all of it. */
const HUGE_BYTES_TOTAL = 128 * MIB;
/** Of this process. Huge bodies stand apart: each is copied several times over, and must hold up no other. */
const BUDGETS = { usual: new BodyBudget(512 * MIB), huge: new BodyBudget(HUGE_BYTES_TOTAL) };

const DECODERS = new Map<string, () => Transform>([
  ["gzip", createUnzip],
  ["x-gzip", createUnzip],
  ["deflate", createUnzip],
  ["br", createBrotliDecompress],
]);

const utf8 = new TextDecoder("utf-8", { fatal: true });

export const tooLarge = (): HttpError => new HttpError(413, `A body may be at most ${BODY_BYTES_MAX} bytes`);

/** Leaves the stream open when it is too long, or `onGrowth` throws, so that the refusal can still be sent. */
export function readBytes(stream: Readable, onGrowth?: (bytes: number) => void): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let bytes = 0;
    const gather = (chunk: Buffer): void => {
      bytes += chunk.length;
      chunks.push(chunk);
      try {
        if (bytes > BODY_BYTES_MAX) throw tooLarge();
        onGrowth?.(bytes);
      } catch (error) {
        stream.off("data", gather);
        chunks.length = 0;
        reject(error);
      }
    };
    const failIfCutShort = (): void => {
      if (!stream.readableEnded) reject(stream.errored ?? new Error("The body was cut short"));
    };
    if (stream.destroyed) failIfCutShort();
    stream.on("data", gather).on("error", reject).on("close", failIfCutShort);
    stream.once("end", () => {
      // The stream lasts as long as its request, and its listeners would keep the body in memory.
      stream.off("data", gather).off("error", reject).off("close", failIfCutShort);
      resolve(joined(chunks));
    });
  });
}

interface ReadOptions {
  /** Learns of a wait for room in memory. */
  onWait?(wait: Promise<void>): void;
  parse?(bytes: Buffer): RawJson;
}

const parseText = (bytes: Buffer): RawJson => RawJson.parse(utf8.decode(bytes));

/** For a body that is mostly passed on unread. */
export function parseUndecoded(bytes: Buffer, repeats: readonly Repeat[]): RawJson {
  if (!isUtf8(bytes)) throw new TypeError("It is not UTF-8");
  return RawJson.parseBytes(bytes, repeats);
}

/**
 * Rejects with 413, 415 or 503, or with 422 for anything that is not JSON within the limits. The body has its
 * room in memory until it is answered.
 */
export async function readJson(
  incoming: IncomingMessage,
  outgoing: ServerResponse,
  { onWait, parse = parseText }: ReadOptions = {},
): Promise<RawJson> {
  const declared = Number(incoming.headers["content-length"] ?? 0);
  if (declared > BODY_BYTES_MAX) throw tooLarge();
  const room = new Room(outgoing);
  const wait = room.reserve(Math.min(declared, HUGE_BYTES_TOTAL));
  if (wait) onWait?.(wait);
  if (wait) await wait;
  const stream = decoded(incoming);
  try {
    return parse(await readBytes(stream, (bytes) => room.grow(Math.min(bytes, HUGE_BYTES_TOTAL))));
  } catch (error) {
    if (stream !== incoming) incoming.unpipe().resume();
    if (stream !== incoming) stream.destroy();
    if (error instanceof HttpError) throw error;
    const reason = error instanceof JsonError ? error.reason : "it is cut short or not UTF-8";
    throw new HttpError(422, [
      { loc: ["body"], msg: `The body is not usable JSON: ${reason}`, type: "json_invalid" },
    ]);
  }
}

function decoded(incoming: IncomingMessage): Readable {
  const encoding = incoming.headers["content-encoding"]?.toLowerCase() || "identity";
  if (encoding === "identity") return incoming;
  const decoder = DECODERS.get(encoding)?.();
  if (!decoder)
    throw new HttpError(415, `A body may be compressed with gzip, deflate or br, not ${encoding}`);
  finished(incoming, (error) => error && decoder.destroy(error));
  return incoming.pipe(decoder);
}

/** One request's share of the budgets. */
class Room {
  #held: { budget: BodyBudget; bytes: number } | undefined;

  constructor(private readonly outgoing: ServerResponse) {}

  reserve(bytes: number): Promise<void> | undefined {
    if (bytes <= UNCOUNTED_BYTES) return undefined;
    const budget = budgetFor(bytes);
    return (
      budget.take(bytes, this.outgoing)?.then(() => this.#hold(budget, bytes)) ??
      void this.#hold(budget, bytes)
    );
  }

  /** For a body that is compressed, or did not say how long it is. */
  grow(bytes: number): void {
    if (bytes <= (this.#held?.bytes ?? UNCOUNTED_BYTES)) return;
    const budget = budgetFor(bytes);
    const kept = this.#held?.budget === budget ? this.#held.bytes : 0;
    budget.takeNow(bytes - kept);
    if (kept === 0) this.#held?.budget.release(this.#held.bytes);
    this.#hold(budget, bytes);
  }

  #hold(budget: BodyBudget, bytes: number): void {
    if (!this.#held) this.outgoing.once("close", () => this.#release());
    this.#held = { budget, bytes };
    if (this.outgoing.closed) this.#release();
  }

  #release(): void {
    this.#held?.budget.release(this.#held.bytes);
    this.#held = undefined;
  }
}

const budgetFor = (bytes: number): BodyBudget => (bytes > USUAL_BYTES_MAX ? BUDGETS.huge : BUDGETS.usual);
