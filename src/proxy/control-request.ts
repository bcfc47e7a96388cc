import type { ControlForm } from "../apis/api.js";
import type { RawJson } from "../json/raw-json.js";
import { requestIn } from "./call-failures.js";
import type { PreparedRequest } from "./request.js";

/** OpenAI refuses a request for JSON that does not have that word in it. */
const LINE = "Say OK, in JSON.";
/** Some servers refuse these in a stream. */
const TRAINING_FIELDS = ["return_token_ids", "return_routed_experts"];
const REASONING_FIELDS = ["reasoning_content", "reasoning"];

/** A rollout's first call to a model. Its settings are the ones that an agent cannot have spoiled later. */
export interface FirstCall {
  request: RawJson;
  wasAnswered: boolean;
}

/** The suspect call with none of what its agent chose to say. Without an earlier call, it is the first itself. */
export function controlRequest(
  suspect: PreparedRequest,
  form: ControlForm,
  first: FirstCall | undefined,
): PreparedRequest {
  const asked = requestIn(suspect);
  const leftOut = [...form.conversation, ...(first?.wasAnswered ? TRAINING_FIELDS : [])];
  const members = { ...Object.fromEntries(leftOut.map((name) => [name, undefined])), ...form.ask(LINE) };
  if (suspect.isTranslated) members.messages = withEarlierTurn(asked);
  const body = (first?.request ?? asked).bytesWith(members);
  return { ...suspect, body, isStream: true, addsExperts: false, tokenIds: undefined };
}

/** A server may refuse the fields in which a translation gives earlier reasoning back. */
function withEarlierTurn(chat: RawJson): object[] {
  const messages = chat.get("messages")?.elements() ?? [];
  const written = REASONING_FIELDS.filter((name) => messages.some((message) => message.get(name)));
  const answer = {
    role: "assistant",
    content: "OK",
    ...Object.fromEntries(written.map((name) => [name, "OK"])),
  };
  return [{ role: "user", content: LINE }, answer, { role: "user", content: LINE }];
}
