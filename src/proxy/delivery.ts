import type { EventSourceMessage } from "eventsource-parser";
import { errorOf } from "../apis/errors.js";
import type { RawJson } from "../json/raw-json.js";
import { type JudgedAnswer, statusInside } from "./call-failures.js";
import type { Reply } from "./reply.js";
import type { PreparedRequest } from "./request.js";

/** An answer that the server gave in one piece. */
export interface WholeAnswer extends JudgedAnswer {
  status: number;
  headers: Record<string, string>;
  bytes: Buffer;
  response: RawJson;
}

/** A stream that came to its end, with the events that were kept back until it was on record. */
export interface StreamedAnswer extends JudgedAnswer {
  response: RawJson;
  last: EventSourceMessage[];
}

/** Gives the agent what the server said. */
export interface Delivery {
  /** `event` is its data, if that is JSON. */
  relay(message: EventSourceMessage, event: RawJson | undefined): void;
  streamed(answer: StreamedAnswer): void;
  whole(answer: WholeAnswer): void;
}

/** For an agent that speaks the server's own API. */
export function nativeDelivery(reply: Reply, prepared: PreparedRequest): Delivery {
  const { operation, isRestreamed, wantsUsage, addsUsage } = prepared;
  const isWithheld = (data: RawJson | undefined): boolean =>
    addsUsage && data?.get("usage")?.kind === "object" && !data.get("choices", 0);
  return {
    relay(message, event) {
      if (!isWithheld(event)) reply.event(message);
    },
    streamed: ({ last }) => reply.end(...last),
    whole({ status, headers, bytes, response, ending, message }) {
      const isAnswer = status < 300 && !errorOf(response) && response.get("choices");
      if (isRestreamed && isAnswer && operation.asChunks) {
        const chunks = operation
          .asChunks(response, wantsUsage)
          .map((chunk) => ({ data: chunk.finite().oneLine().text }));
        reply.end(...chunks, { data: "[DONE]" });
      } else if (reply.hasBegun || (isRestreamed && status < 300)) {
        reply.fail({
          status: status < 300 ? statusInside(response) : status,
          message,
          isOverflow: ending === "context_overflow",
        });
      } else {
        reply.whole(status, headers, bytes);
      }
    },
  };
}
