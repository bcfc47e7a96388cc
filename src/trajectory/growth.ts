import { isInstruction, messagesOf } from "../apis/neutral.js";
import type { RawJson } from "../json/raw-json.js";
import type { StoredEvent } from "../schemas/event.js";
import type { Message } from "../schemas/steps.js";
import { meaningOf } from "./meaning.js";
import { callOf } from "./stored-call.js";

type Call = ReturnType<typeof callOf>;

/** A call whose request is an earlier one's with more messages. Both lack the start of their histories. */
export interface GrownCall {
  /** The earlier one's `seq`. */
  after: number;
  before: Call;
  call: Call;
  data: RawJson;
  added: Message[];
}

const known = new WeakMap<StoredEvent, GrownCall | undefined>();

/** Undefined for a call that must be read whole. */
export function grownCall(event: StoredEvent): GrownCall | undefined {
  if (!known.has(event)) known.set(event, find(event));
  return known.get(event);
}

function find({ origin, growth: growthOf }: StoredEvent): GrownCall | undefined {
  const growth = origin.by === "proxy" && origin.api ? growthOf?.() : undefined;
  if (!growth) return undefined;
  const [before, call] = [callOf({ origin, data: growth.before }), callOf({ origin, data: growth.now })];
  const [earlier, later] = [call.api.read(before.request), call.api.read(call.request)];
  if (earlier.storedAs || later.storedAs) return undefined;
  const [old, all] = [[...messagesOf(earlier.items())], [...messagesOf(later.items())]];
  const last = old.at(-1);
  // What follows an answer may belong to the same message. Instructions may stand apart from the history.
  if (!last || last.role === "assistant" || isInstruction(last)) return undefined;
  if (!old.every((message, at) => all[at] && meaningOf(message) === meaningOf(all[at]))) return undefined;
  return { after: growth.after, before, call, data: growth.now, added: all.slice(old.length) };
}
