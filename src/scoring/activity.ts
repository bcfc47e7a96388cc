import {
  type CallEvidence,
  type CallLabels,
  type Control,
  isModelFault,
  type LastCall,
  NO_CALLS,
  type PolicyVersions,
} from "./calls.js";
import { type Merging, type SampledIds, withSamples } from "./merging.js";
import {
  type OpenFailure,
  type PlacedCall,
  sharesMark,
  withFailure,
  withoutMadeGood,
  worstOf,
} from "./open-failures.js";
import { addUsage, type Usage } from "./usage.js";

const CONVERSATIONS_MAX = 8;
const CONTROLS_MAX = 8;

/** How one call ended. A call that never reached the model has no more than this. */
export interface CallEnd extends PlacedCall {
  labels: CallLabels;
  /** When the agent was told of its ending. Absent if the agent had gone by then. */
  toldAtMs?: number;
}

/** What is counted of one model call. */
export interface CallFacts extends CallEnd {
  marks: readonly string[];
  api: string;
  /** Calls with the same one have the same settings, so that one's can stand in a control call for another. */
  controlPath?: string;
  /** Reins made it, to learn who was at fault. It counts in the run's cost alone. */
  isControl?: true;
  /** A script made it, so it counts against none of the agent's caps. */
  isFromScript: boolean;
  usage: Usage;
  /** A guess at what the server used and did not report. It counts only against caps and budgets. */
  unreportedTokens: number;
  ids?: SampledIds;
  versions?: PolicyVersions;
  /** `needed`: its run was started for training. */
  missingIds?: "wanted" | "needed";
  isTruncated: boolean;
  isRefused: boolean;
}

export interface Conversation {
  marks: readonly string[];
  /** Its latest record, of which the next is stored as a change. */
  record: { seq: number; bytes: number };
}

export interface Charges {
  calls: number;
  tokens: number;
}

/** All that is kept up to date about a rollout's calls. Its size does not grow with their number. */
export interface Activity
  extends Omit<CallEvidence, "reward" | "is_in_outage" | "failed" | "judge_failed">,
    Merging {
  /** What counts against the agent's caps. A call that the model failed does not. */
  charged: Charges;
  /** The same, of its calls to the judge. */
  judgeCharged: Charges;
  /** The events that the agent has posted. */
  posted?: { events: number; bytes: number };
  /** The largest first. */
  conversations: readonly Conversation[];
  failures: readonly OpenFailure[];
  /** The record of the first call to each model in each API, whose settings a control call has. */
  firstCalls: Record<string, number>;
  /** When it was last given a whole answer, side calls apart. */
  answeredAtMs?: number;
  needsIds?: true;
}

const NO_IDS: LastCall = { ending: "no_token_ids", http_status: 200, message: "", silent_ms: 0 };

const {
  reward: _reward,
  is_in_outage: _outage,
  failed: _failed,
  judge_failed: _judge,
  ...NO_SUMS
} = NO_CALLS;

/** The functions below change one in place: each call reads its own from the store, and copies would cost more than the rest. */
export const newActivity = (): Activity => ({
  ...NO_SUMS,
  charged: { calls: 0, tokens: 0 },
  judgeCharged: { calls: 0, tokens: 0 },
  conversations: [],
  failures: [],
  firstCalls: {},
  recent: [],
});

export function evidenceOf(activity: Activity, reward: number | null): CallEvidence {
  const evidence = { ...NO_CALLS };
  for (const name of Object.keys(NO_SUMS) as (keyof typeof NO_SUMS)[])
    Object.assign(evidence, { [name]: activity[name] });
  const lacksIds = activity.needsIds && activity.merging.samples === 0;
  return {
    ...evidence,
    reward,
    failed: worstOf(activity.failures, false) ?? (lacksIds ? NO_IDS : null),
    judge_failed: worstOf(activity.failures, true),
  };
}

export const roleOf = ({ isJudge }: { isJudge: boolean }): "model" | "judge" => (isJudge ? "judge" : "model");

export const chargesOf = (activity: Activity, { isJudge }: { isJudge: boolean }): Charges =>
  isJudge ? activity.judgeCharged : activity.charged;

export const firstCallKey = (call: { isJudge: boolean }, path: string): string => `${roleOf(call)} ${path}`;

export const conversationOf = (activity: Activity, marks: readonly string[]): Conversation | undefined =>
  activity.conversations.find((conversation) => sharesMark(conversation.marks, marks));

/** Notes how a call ended. By itself, this is for a call that left no record. */
export function addEnding(activity: Activity, call: CallEnd): void {
  const { isJudge, marks, last, startedAtMs, toldAtMs } = call;
  if (call.labels.isSide) return;
  if (!isJudge) activity.main = last;
  if (last.ending === "whole") {
    activity.answeredAtMs = toldAtMs ?? activity.answeredAtMs;
    activity.failures = withoutMadeGood(activity.failures, call);
  } else if (last.ending === "abandoned" || isModelFault(last.ending)) {
    // A client that gives up may have asked again before Reins sees it go.
    const sinceMs = toldAtMs ?? startedAtMs;
    activity.failures = withFailure(activity.failures, { isJudge, marks, last, sinceMs });
  }
}

export function addCall(activity: Activity, call: CallFacts, record: Conversation["record"]): void {
  const { marks, usage } = call;
  addEnding(activity, call);
  const earlier = conversationOf(activity, marks);
  const others = activity.conversations.filter((other) => other !== earlier).slice(0, CONVERSATIONS_MAX - 1);
  activity.conversations = [{ marks, record }, ...others].sort((a, b) => b.record.bytes - a.record.bytes);
  if (call.controlPath && !call.labels.isSide)
    activity.firstCalls[firstCallKey(call, call.controlPath)] ??= record.seq;
  if (!call.isFromScript) {
    const charges = chargesOf(activity, call);
    charges.calls += Number(!isModelFault(call.last.ending));
    charges.tokens += usage.prompt_tokens + usage.completion_tokens + call.unreportedTokens;
  }
  if (call.isJudge) return;
  activity.calls++;
  addUsage(activity, usage);
  if (call.missingIds) activity.calls_without_token_ids++;
  if (call.missingIds === "needed") activity.needsIds = true;
  activity.truncated_calls += Number(call.isTruncated);
  activity.refused_calls += Number(call.isRefused);
  if (call.labels.isSide) return;
  if (call.ids) Object.assign(activity, withSamples(activity, call.ids));
  const tokens = usage.prompt_tokens + usage.completion_tokens;
  activity.longest_call_tokens = Math.max(activity.longest_call_tokens, tokens);
  if (call.versions && call.last.ending === "whole") {
    const [first, last] = activity.policy_versions ?? call.versions;
    activity.policy_versions = [Math.min(first, call.versions[0]), Math.max(last, call.versions[1])];
  }
}

export function addControl(activity: Activity, control: Control): void {
  activity.controls = [...activity.controls, control].slice(-CONTROLS_MAX);
}

/** Notes that the gateway was out of the rollout's reach at that time, so that a call may have failed unseen. */
export function addOutage(activity: Activity, atMs: number): void {
  if ((activity.answeredAtMs ?? 0) > atMs) return;
  const last: LastCall = { ending: "gateway_lost", http_status: 0, message: "", silent_ms: 0 };
  activity.failures = withFailure(activity.failures, { isJudge: false, marks: null, last, sinceMs: atMs });
}
