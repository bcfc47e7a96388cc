import { RawJson } from "../json/raw-json.js";
import { MODEL_REQUEST, REWARD, type RolloutEvent } from "../rollout/event.js";

const EMPTY_LIST = new RawJson("[]");

/** One model call, cut down to what a trainer needs. */
export interface Triplet {
  prompt_token_ids: RawJson;
  response_token_ids: RawJson;
  response_log_probs: RawJson[] | null;
}

/** Trims model calls and rewards for training. Of calls with the same prompt, only the last is kept. */
export function asTriplets(events: Iterable<RolloutEvent>): RolloutEvent[] {
  const kept = new Map<string | symbol, RolloutEvent>();
  for (const event of events) {
    const { data, prompt = Symbol() } = trim(event);
    kept.delete(prompt);
    kept.set(prompt, { ...event, data });
  }
  return [...kept.values()];
}

function trim({ event_type, data }: RolloutEvent): { data: RawJson; prompt?: string } {
  if (event_type === REWARD) {
    const reward = {
      value: data.get("value") ?? null,
      source: data.get("source"),
      reason: data.get("reason"),
    };
    return { data: RawJson.of(reward) };
  }
  if (event_type !== MODEL_REQUEST) return { data };
  const triplet = tripletOf(data.get("response"));
  const call = {
    ...triplet,
    server: { model: data.get("server", "model") ?? null, version: data.get("server", "version") ?? null },
    http_status: data.get("http_status"),
    status: data.get("status"),
    error: data.get("response", "error"),
  };
  const prompt = triplet.prompt_token_ids.text.replace(/\s+/g, "");
  const isIntegerList = /^\[[\d,-]+\]$/.test(prompt);
  return { data: RawJson.of(call), prompt: isIntegerList ? prompt : undefined };
}

/** Reads the first choice of a response, or of a list of stream chunks. */
function tripletOf(response: RawJson | undefined): Triplet {
  if (response?.kind === "array") {
    const chunks = response.elements();
    return {
      prompt_token_ids: chunks.map((chunk) => chunk.get("prompt_token_ids")).find(isFilled) ?? EMPTY_LIST,
      response_token_ids: RawJson.of(
        chunks.flatMap((chunk) => chunk.get("choices", 0, "token_ids")?.elements() ?? []),
      ),
      response_log_probs: null,
    };
  }
  const choice = response?.get("choices", 0);
  return {
    prompt_token_ids:
      [response?.get("prompt_token_ids"), choice?.get("prompt_token_ids")].find(isFilled) ?? EMPTY_LIST,
    response_token_ids: [choice?.get("token_ids")].find(isFilled) ?? EMPTY_LIST,
    response_log_probs: logProbsOf(choice?.get("logprobs")),
  };
}

function isFilled(list: RawJson | undefined): boolean {
  return list?.kind === "array" && !/^\[\s*\]$/.test(list.text);
}

/** One unusable value spoils the whole list, since a trainer pairs it with the token ids. */
function logProbsOf(logprobs: RawJson | undefined): RawJson[] | null {
  const [chat, completion] = [logprobs?.get("content"), logprobs?.get("token_logprobs")];
  if (chat?.kind !== "array" && completion?.kind !== "array") return null;
  const values =
    chat?.kind === "array"
      ? chat.elements().map((token) => token.get("logprob"))
      : (completion?.elements() ?? []);
  return values.every(isFiniteNumber) ? values : null;
}

function isFiniteNumber(value: RawJson | undefined): value is RawJson {
  return Number.isFinite(Number(value?.text));
}
