// Where, in a rendered prompt, an earlier answer ends. No template is known here: the server is asked to render the
// request again with one message changed, and what stays the same shows where that message is.
import { read } from "../../apis/chat/read.js";
import { messagesOf } from "../../apis/neutral.js";
import { RawJson } from "../../json/raw-json.js";
import type { EarlierAnswer } from "./earlier-answer.js";
import { IdsRefusedError } from "./token-server.js";

export type Render = (request: RawJson) => Promise<readonly number[]>;

/** The index of the first rendered id that is to follow the answer's sampled ones. */
export async function seamOf(
  request: RawJson,
  rendered: readonly number[],
  { prompt, answer, isCutOff, at }: EarlierAnswer,
  render: Render,
): Promise<number> {
  if (isCutOff) {
    const other = await render(withOtherText(request, at));
    const kept = sharedLength(rendered.toReversed(), other.toReversed());
    if (kept > 0 && kept < Math.min(rendered.length, other.length)) return rendered.length - kept;
    throw new IdsRefusedError("its template does not show where an answer ends");
  }
  // The answer's last token ended its turn. That must be the one more of its kind before the next message's text.
  const end = answer.at(-1);
  const nextText = sharedLength(rendered, await render(withOtherText(request, at + 1)));
  const countIn = (ids: readonly number[]): number => ids.filter((id) => id === end).length;
  const before = rendered.slice(0, nextText);
  if (nextText < rendered.length && countIn(before) === countIn(prompt) + countIn(answer))
    return before.lastIndexOf(end as number) + 1;
  throw new IdsRefusedError("its template ends an earlier answer with another token than the model did");
}

function sharedLength(ids: readonly number[], others: readonly number[]): number {
  const differing = ids.findIndex((id, at) => id !== others[at]);
  return differing < 0 ? ids.length : differing;
}

/** That message's text becomes one digit, with which it neither starts nor ends. */
function withOtherText(request: RawJson, at: number): RawJson {
  const messages = request.get("messages")?.elements() ?? [];
  const [said] = messagesOf(read(RawJson.of({ messages: [messages[at]] })).items());
  const text = said?.text.trim() ?? "";
  const content = ["7", "8", "9"].find((digit) => !text.startsWith(digit) && !text.endsWith(digit));
  return request.with({
    messages: messages.map((message, place) => (place === at ? message.with({ content }) : message)),
  });
}
