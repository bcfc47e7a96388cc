import { withAgentsIds } from "../apis/chat/call-ids.js";
import type { Translated } from "../apis/chat/translate.js";
import { chatAnswerOf, textsOf } from "../apis/chat/translated-answer.js";
import { stringify } from "../json/raw-json.js";
import { isModelFault } from "../scoring/calls.js";
import type { Delivery, WholeAnswer } from "./delivery.js";
import type { Reply } from "./reply.js";
import { pickHeaders } from "./upstream.js";

/** Gives a chat completion to an agent that speaks another API, whether or not either side streams. */
export function translatedDelivery(
  reply: Reply,
  { writer, asked }: Pick<Translated, "writer" | "asked">,
  isStream: boolean,
): Delivery {
  function finish(
    { ending, message, response, status, headers }: Omit<WholeAnswer, "bytes">,
    hasRelayed: boolean,
  ): void {
    if (ending !== "whole") {
      // llama.cpp's 500 for a full context would only be tried again.
      const told = !isModelFault(ending) ? 400 : status >= 400 ? status : 502;
      reply.fail(
        { status: told, message, isOverflow: ending === "context_overflow" },
        pickHeaders(headers, ["retry-after", "x-should-retry"]),
      );
      return;
    }
    const { callIds, prefill } = asked;
    const answer = chatAnswerOf(response);
    answer.calls = withAgentsIds(answer.calls, callIds);
    // llama.cpp, which alone gives timings, repeats a prefill in an answer that it does not stream.
    const said = answer.texts.find(([kind]) => kind === "text");
    if (!hasRelayed && response.get("timings") && said?.[1].startsWith(prefill))
      said[1] = said[1].slice(prefill.length);
    if (!isStream) reply.json(200, stringify(writer.whole(answer)));
    else
      reply.end(
        ...(hasRelayed ? [] : answer.texts).flatMap((text) => writer.piece(...text)),
        ...writer.end(answer),
      );
  }

  return {
    relay(_, chunk) {
      if (!isStream) return;
      for (const text of textsOf(chunk?.get("choices", 0, "delta")))
        for (const event of writer.piece(...text)) reply.event(event);
    },
    streamed: (answer) => finish({ ...answer, status: 200, headers: {} }, true),
    whole: (answer) => finish(answer, false),
  };
}
