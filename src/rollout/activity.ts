import { type CallEvidence, isModelFault, type LastCall, NO_CALLS } from "./calls.js";
import type { CallLabels } from "./event.js";
import { type Merging, type SampledIds, withSamples } from "./merging.js";
import { addUsage, type Usage } from "./usage.js";

/** The smallest is forgotten first, and that is never the main one. */
const CONVERSATIONS_MAX = 8;

/** What is counted of one model call. */
export interface CallFacts {
  isJudge: boolean;
  /** Reins made it, to learn who was at fault. It counts in the run's cost alone. */
  isControl?: true;
  /** Calls that share any of these belong to one conversation. */
  marks: readonly string[];
  last: LastCall;
  endedAtMs: number;
  /** The server sent no part of an answer. */
  wasUnanswered: boolean;
  usage: Usage;
  labels: CallLabels;
  /** A guess at what the server used and did not report. It counts only against caps and budgets. */
  unreportedTokens: number;
  /** In tokens. Guessed for a call that failed, since that may be the main conversation's only one. */
  weight: number;
  ids?: SampledIds;
  lacksTokenIds: boolean;
  isTruncated: boolean;
  isRefused: boolean;
}

export interface Conversation {
  marks: readonly string[];
  weight: number;
  last: LastCall;
  /** Its latest record, of which the next is stored as a change. */
  record?: { seq: number; bytes: number };
}

/** All that is kept up to date about a rollout's calls. Its size does not grow with their number. */
export interface Activity extends Omit<CallEvidence, "reward" | "main">, Merging {
  /** What counts against the caps. A call that the model failed does not. */
  charged: { calls: number; tokens: number; judgeCalls: number };
  /** The heaviest first. */
  conversations: readonly Conversation[];
  /** When a call of the agent's last ended other than by its going away. */
  answeredAtMs?: number;
  /** The gateway has been out of its reach since then. What it asked meanwhile failed, and left no trace. */
  isCutOff?: true;
}

const LOST_CALL: LastCall = { ending: "gateway_lost", http_status: 503, message: "", silent_ms: 0 };

const { reward: _reward, main: _main, ...NO_SUMS } = NO_CALLS;

/** The functions below change one in place: each call reads its own from the store, and copies would cost more than the rest. */
export const newActivity = (): Activity => ({
  ...NO_SUMS,
  charged: { calls: 0, tokens: 0, judgeCalls: 0 },
  conversations: [],
  recent: [],
});

export function evidenceOf(activity: Activity, reward: number | null): CallEvidence {
  const {
    charged: _charged,
    recent: _recent,
    answeredAtMs: _at,
    conversations,
    isCutOff,
    ...sums
  } = activity;
  return { reward, ...sums, main: isCutOff ? LOST_CALL : (conversations[0]?.last ?? null) };
}

export const conversationOf = (activity: Activity, marks: readonly string[]): Conversation | undefined =>
  activity.conversations.find((conversation) => conversation.marks.some((mark) => marks.includes(mark)));

/** Notes how a call ended. By itself, this is for a call that left no record. */
export function addEnding(activity: Activity, call: CallFacts, record?: Conversation["record"]): void {
  if (call.isJudge) {
    activity.judge = afterSilence(activity.judge, call);
    return;
  }
  if (call.last.ending !== "abandoned") {
    activity.answeredAtMs = call.endedAtMs;
    activity.isCutOff = undefined;
  }
  const earlier = conversationOf(activity, call.marks);
  // A request that is sent again and again must not outweigh the conversation that it stands beside.
  const isRepeat = earlier !== undefined && earlier.last.ending !== "whole";
  const conversation: Conversation = {
    marks: call.marks,
    weight: isRepeat ? Math.max(earlier.weight, call.weight) : (earlier?.weight ?? 0) + call.weight,
    last: afterSilence(earlier?.last, call),
    record: record ?? earlier?.record,
  };
  const others = activity.conversations.filter((other) => other !== earlier).slice(0, CONVERSATIONS_MAX - 1);
  activity.conversations = [conversation, ...others].sort((a, b) => b.weight - a.weight);
}

export function addCall(activity: Activity, call: CallFacts, record: Conversation["record"]): void {
  addEnding(activity, call, record);
  activity.charged[call.isJudge ? "judgeCalls" : "calls"] += Number(!isModelFault(call.last.ending));
  if (call.isJudge) return;
  activity.charged.tokens += call.usage.prompt_tokens + call.usage.completion_tokens + call.unreportedTokens;
  activity.calls++;
  addUsage(activity, call.usage);
  activity.calls_without_token_ids += Number(call.lacksTokenIds);
  activity.truncated_calls += Number(call.isTruncated);
  activity.refused_calls += Number(call.isRefused);
  if (call.ids) Object.assign(activity, withSamples(activity, call.ids));
}

/** A client that gives up on a silent server and asks again has met one long silence. */
function afterSilence(previous: LastCall | null | undefined, { last, wasUnanswered }: CallFacts): LastCall {
  return previous && wasUnanswered ? { ...last, silent_ms: previous.silent_ms + last.silent_ms } : last;
}
