import { hash } from "node:crypto";
import { RawJson } from "../json/raw-json.js";
import { MODEL_REQUEST, REWARD, type RolloutEvent, type StoredEvent } from "../schemas/event.js";
import { inTurn } from "../scope/in-turn.js";
import { isSideCall } from "../trajectory/stored-call.js";
import { promptOf, serverOf, tripletOf } from "../trajectory/triplets.js";

/**
 * Trims model calls and rewards as Agent Lightning does: of calls with the same prompt, only the last is kept,
 * and only its first choice. The events are read twice, so that they need not be held.
 */
export async function* asTriplets(read: () => Iterable<StoredEvent>): AsyncGenerator<RolloutEvent> {
  const superseded = new Set<number>();
  const lastWithPrompt = new Map<string, number>();
  let count = 0;
  for await (const event of inTurn(read())) {
    const position = count++;
    if (event.event_type !== MODEL_REQUEST || event.origin.by === "agent") continue;
    const prompt = promptOf(event.data.get("response")).text.replace(/\s+/g, "");
    if (!/^\[[\d,-]+\]$/.test(prompt)) continue;
    const digest = hash("sha256", prompt);
    superseded.add(lastWithPrompt.get(digest) ?? -1);
    lastWithPrompt.set(digest, position);
  }
  let position = 0;
  for await (const stored of inTurn(read())) {
    const { origin, ...event } = stored;
    if (position === count) return;
    const isMadeUp = event.event_type === MODEL_REQUEST && origin.by === "agent";
    if (!superseded.has(position++) && !isMadeUp && !isSideCall(stored))
      yield { ...event, data: trim(event) };
  }
}

function trim({ event_type, data }: RolloutEvent): RawJson {
  if (event_type === REWARD) {
    return RawJson.of({
      value: data.get("value") ?? null,
      source: data.get("source"),
      reason: data.get("reason"),
    });
  }
  if (event_type !== MODEL_REQUEST) return data;
  return RawJson.of({
    ...tripletOf(data.get("response")),
    server: serverOf(data),
    routed_experts: [data.get("routed_experts")].find((experts) => experts?.kind !== "null"),
    http_status: data.get("http_status"),
    status: data.get("status"),
    error: data.get("response", "error"),
  });
}
