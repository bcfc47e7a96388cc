import { stringify } from "../../json/raw-json.js";
import { isModelFault } from "../../rollout/calls.js";
import type { Delivery, WholeAnswer } from "../delivery.js";
import type { Reply } from "../reply.js";
import { pickHeaders } from "../upstream.js";
import { chatAnswerOf, textsOf } from "./chat-answer.js";
import type { AnswerWriter } from "./translation.js";

/** Gives a chat completion to an agent that speaks another API, whether or not either side streams. */
export function translatedDelivery(reply: Reply, writer: AnswerWriter, isStream: boolean): Delivery {
  function finish(
    { ending, message, response, status, headers }: Omit<WholeAnswer, "bytes">,
    hasRelayed: boolean,
  ): void {
    if (ending !== "whole") {
      // llama.cpp's 500 for a full context would only be tried again.
      const told = !isModelFault(ending) ? 400 : status >= 400 ? status : 502;
      reply.fail({ status: told, message, ending }, pickHeaders(headers, ["retry-after", "x-should-retry"]));
      return;
    }
    const answer = chatAnswerOf(response);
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
