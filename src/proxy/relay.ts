import { createParser, type EventSourceMessage } from "eventsource-parser";
import { BODY_BYTES_MAX } from "../http/body.js";
import type { RawJson } from "../json/raw-json.js";
import type { Assembler } from "./dialects/dialect.js";
import { parseOrUndefined } from "./record.js";
import type { Reply } from "./reply.js";
import type { UpstreamResponse } from "./upstream.js";

/** After its last event a stream gets this long to close, which lets its connection be used again. */
const CLOSE_WAIT_MS = 5000;

/**
 * Passes events on as they come, and feeds them to the assembler. The last one is returned instead, to be
 * sent once the call is on record: an agent may exit the moment that it has seen it.
 */
export async function relay(
  body: UpstreamResponse["body"],
  assembler: Assembler,
  reply: Reply,
  isWithheld: (event: RawJson) => boolean,
): Promise<EventSourceMessage | undefined> {
  let last: EventSourceMessage | undefined;
  const parser = createParser({
    onComment: () => reply.keepAlive(),
    onEvent(message) {
      if (last) return;
      const event = parseOrUndefined(message.data);
      if (event) assembler.add(event);
      if (message.data === "[DONE]" || assembler.progress === "ended") last = message;
      else if (!(event && isWithheld(event))) reply.event(message);
    },
  });
  const decoder = new TextDecoder();
  let bytes = 0;
  try {
    for await (const chunk of body.iterator({ destroyOnReturn: false })) {
      bytes += chunk.length;
      if (bytes > BODY_BYTES_MAX) throw new Error(`its answer is longer than ${BODY_BYTES_MAX} bytes`);
      parser.feed(decoder.decode(chunk, { stream: true }));
      if (last) return last;
    }
  } finally {
    body.dump({ limit: 1024, signal: AbortSignal.timeout(CLOSE_WAIT_MS) }).catch(() => {});
  }
  // Some servers leave out the blank line that ends the last event, or the last event itself.
  parser.feed("\n\n");
  if (last === undefined && assembler.progress === "open") throw new Error("its stream ended early");
  return last;
}
