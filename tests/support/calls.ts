import { RawJson, stringify } from "../../src/json/raw-json.js";
import { chatCompletions } from "../../src/proxy/dialects/completions.js";
import { factsOf } from "../../src/proxy/record.js";
import { prepareRequest } from "../../src/proxy/request.js";

/** Stores a whole call as the proxy would, with no server. `data` has its `request`, `response` and the like. */
export function recordCall(store, id, data, policyVersion = 0) {
  const model = { name: "scripted" };
  const prepared = prepareRequest(RawJson.of(data.request ?? {}), chatCompletions, "train", model, { model });
  const last = { ending: "whole", http_status: 200, message: "", silent_ms: 0 };
  const facts = factsOf(prepared, false, { last, wasUnanswered: false, response: RawJson.of(data.response) });
  const call = { attemptId: "0", data: Buffer.from(stringify(data)), facts, latencyMs: 1, policyVersion };
  return store.write(() => store.events.appendCall(id, call));
}
