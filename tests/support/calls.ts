import { chat, chatCompletions } from "../../src/apis/chat/index.js";
import { RawJson, stringify } from "../../src/json/raw-json.js";
import { factsOf } from "../../src/proxy/record.js";
import { prepareRequest } from "../../src/proxy/request.js";
import { sequencesOf } from "../../src/trajectory/sequences.js";

/** Stores a whole call as the proxy would, with no server. `data` has its `request`, `response` and the like. */
export function recordCall(store, id, data, policyVersion = 0) {
  const model = { name: "scripted" };
  const prepared = prepareRequest(
    RawJson.of(data.request ?? {}),
    { api: chat, operation: chatCompletions },
    "train",
    model,
    {
      model,
      training: {},
    },
  );
  const last = { ending: "whole", http_status: 200, message: "", silent_ms: 0 };
  const facts = factsOf(
    prepared,
    { isJudge: false, startedAtMs: 0 },
    { last, wasUnanswered: false, response: RawJson.of(data.response) },
  );
  const call = { attemptId: "0", data: [Buffer.from(stringify(data))], facts, latencyMs: 1, policyVersion };
  return store.write(() => store.events.appendCall(id, call));
}

/** The calls of an agent that uses a tool in each turn, with token ids that continue exactly. */
export function* conversationOf(turns) {
  let seed = 1;
  const tokens = (count) =>
    Array.from({ length: count }, () => {
      seed = (seed * 48_271) % 2_147_483_647;
      return seed % 50_000;
    });
  const textOf = (ids) => ids.map((id) => id.toString(36)).join(" ");
  const messages = [{ role: "system", content: "Be brief" }];
  const prompt = [];
  for (let turn = 0; turn < turns; turn++) {
    const [read, token_ids] = [tokens(200), tokens(50)];
    messages.push({ role: "user", content: textOf(read) });
    prompt.push(...read);
    const message = { role: "assistant", content: textOf(token_ids) };
    const logprobs = { content: token_ids.map((id) => ({ token: textOf([id]), logprob: -id / 70_001 })) };
    const choices = [{ message, token_ids, logprobs, finish_reason: "stop" }];
    yield { request: { messages: [...messages] }, response: { choices, prompt_token_ids: [...prompt] } };
    messages.push(message);
    prompt.push(...token_ids);
  }
}

export async function allSequences(readEvents) {
  const sequences = [];
  for await (const sequence of sequencesOf(readEvents)) sequences.push(sequence);
  return RawJson.of(sequences).value();
}
