// Where, in a rendered prompt, an earlier answer ends. No template is known here: the server is asked to render the
// request again with one message changed, and what stays the same shows where that message is.
import { read } from "../../apis/chat/read.js";
import { messagesOf } from "../../apis/neutral.js";
import { RawJson } from "../../json/raw-json.js";
import type { EarlierAnswer } from "./earlier-answer.js";
import type { TokenIds } from "./token-ids.js";
import { IdsRefusedError, listOf, objectOf } from "./token-server.js";

export type Render = (request: RawJson) => Promise<TokenIds>;

/** The rendered ids that are to follow the answer's sampled ones. */
export async function idsAfterSeam(
  request: RawJson,
  rendered: TokenIds,
  { prompt, answer, isCutOff, at }: EarlierAnswer,
  render: Render,
): Promise<TokenIds> {
  if (isCutOff) {
    const other = await render(withOtherText(request, at));
    const kept = rendered.sharedEnd(other);
    if (!kept.isEmpty && !kept.equals(rendered) && !kept.equals(other)) return kept;
    throw new IdsRefusedError("its template does not show where an answer ends");
  }
  // The answer's last token ended its turn. That must be the one more of its kind before the next message's text.
  const end = answer.last;
  const before = rendered.sharedStart(await render(withOtherText(request, at + 1)));
  if (!before.equals(rendered) && before.countOf(end) === prompt.countOf(end) + answer.countOf(end))
    return rendered.after(before.throughLast(end));
  throw new IdsRefusedError("its template ends an earlier answer with another token than the model did");
}

/** That message's text becomes one digit, with which it neither starts nor ends. */
function withOtherText(request: RawJson, at: number): RawJson {
  const messages = request.get("messages")?.elements() ?? [];
  const [said] = messagesOf(read(RawJson.of({ messages: [messages[at]] })).items());
  const text = said?.text.trim() ?? "";
  const content = ["7", "8", "9"].find((digit) => !text.startsWith(digit) && !text.endsWith(digit));
  const changed = messages.map((message, place) => (place === at ? message.with({ content }) : message));
  return objectOf({ messages: listOf(changed) }, request);
}
