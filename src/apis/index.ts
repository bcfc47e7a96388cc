import { RawJson } from "../json/raw-json.js";
import type { Api } from "./api.js";
import { chat } from "./chat/index.js";
import { gemini } from "./gemini/index.js";
import { messages } from "./messages/index.js";
import { responses } from "./responses/index.js";

/** A call with no API's name belongs to the first that it resembles. */
export const APIS: readonly Api[] = [gemini, responses, messages, chat];

const NOTHING = new RawJson("{}");

/** The parts of a stored call. `name` is that of its API, if it was stored with one. */
export function callIn(
  record: RawJson,
  name: string | undefined,
): { api: Api; request: RawJson; response: RawJson } {
  const [request = NOTHING, response = NOTHING] = [record.get("request"), record.get("response")];
  const api = APIS.find((each) => (name ? each.name === name : each.resembles(request, response))) ?? chat;
  return { api, request, response };
}
