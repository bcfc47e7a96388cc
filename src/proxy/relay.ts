import type { Readable } from "node:stream";
import { createParser, type EventSourceMessage } from "eventsource-parser";
import type { Assembler } from "../apis/api.js";
import { BODY_BYTES_MAX } from "../http/body.js";
import { parseOrUndefined, RawJson } from "../json/raw-json.js";
import { inTurn } from "../scope/in-turn.js";

/** After its last event a stream gets this long to close, which lets its connection be used again. */
const CLOSE_WAIT_MS = 5000;

export class EndlessStreamError extends Error {}

export interface RelayListener {
  onEvent(message: EventSourceMessage, event: RawJson | undefined): void;
  /** A sign of life that is no part of the answer. */
  onPing(): void;
}

/**
 * Passes events on as they come, and feeds them to the assembler. The last one is returned instead, to be
 * sent once the call is on record: an agent may exit the moment that it has seen it.
 */
export async function relay(
  body: Readable,
  assembler: Assembler,
  { onEvent, onPing }: RelayListener,
): Promise<EventSourceMessage[]> {
  const last: EventSourceMessage[] = [];
  const take = (message: EventSourceMessage): void => {
    if (last.length > 0) return;
    const isDone = message.data === "[DONE]";
    const event = isDone ? undefined : parseOrUndefined(message.data);
    if (event) assembler.add(event);
    if (isDone) assembler.done?.();
    if (isDone || assembler.progress === "ended") last.push(message);
    else onEvent(message, event);
  };
  const parser = createParser({
    onComment: onPing,
    onEvent: (message) => (message.event === "ping" ? onPing() : take(message)),
    // Older llama.cpp sends a failure in a field of its own, which clients pass over.
    onError({ field, value = "" }) {
      if (field === "error") take({ data: RawJson.of({ error: parseOrUndefined(value) ?? value }).text });
    },
  });
  const decoder = new TextDecoder();
  let bytes = 0;
  try {
    for await (const chunk of inTurn<Buffer>(body.iterator({ destroyOnReturn: false }))) {
      bytes += chunk.length;
      if (bytes > BODY_BYTES_MAX)
        throw new EndlessStreamError(`its answer is longer than ${BODY_BYTES_MAX} bytes`);
      parser.feed(decoder.decode(chunk, { stream: true }));
      if (last.length > 0) break;
    }
  } finally {
    if (last.length > 0) awaitClose(body);
    else body.destroy();
  }
  // Some servers leave out the blank line that ends the last event, or the last event itself.
  parser.feed("\n\n");
  if (assembler.progress === "open") throw new Error("its stream ended early");
  return last;
}

/** Anything more that it sends ends it at once. */
function awaitClose(body: Readable): void {
  const timer = setTimeout(() => body.destroy(), CLOSE_WAIT_MS).unref();
  body.on("data", () => body.destroy()).on("close", () => clearTimeout(timer));
}
