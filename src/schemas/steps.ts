// A conversation, as the API gives it. `trajectory/conversation.ts` makes it.
import type { CallEnding } from "../scoring/calls.js";

export interface ToolCall {
  id: string;
  name: string;
  arguments: string;
}

/** One message, whichever API carried it. Each result of a tool is a message of its own. */
export interface Message {
  /** Also `plan`, for an ACP agent's. */
  role: string;
  /** What is not text stands in it by its kind, such as `[image]`. */
  text: string;
  tool_calls: ToolCall[];
  reasoning?: string;
  refusal?: string;
  /** In a tool's result, the call that it answers. */
  tool_call_id?: string;
  /** The same call in a few words, so that results which come in another order are not misread. */
  tool_call?: string;
  /** Their addresses, or `data:` URLs. */
  images?: string[];
}

export interface CallStep {
  type: "call";
  timestamp: number;
  /** From 1. */
  number: number;
  /** `posted`: it did not go through the proxy, so it is only what its sender says. `transcript`: from ACP's. */
  source: "agent" | "judge" | "posted" | "transcript";
  model: string;
  /** Unless it simply goes on from the call before: where it does go on from. `call` is null for a fresh start. */
  branch: { call: number | null; messages: number } | null;
  /** What the request adds to an earlier call. */
  messages: Message[];
  answer: Message[];
  other_choices: Message[][];
  finish_reason: string | null;
  /** Null unless it got no whole answer. */
  error: string | null;
  ending: CallEnding | null;
  http_status: number | null;
  latency_ms: number | null;
  prompt_tokens: number | null;
  completion_tokens: number | null;
  cached_tokens: number | null;
}

export type Step = CallStep | { type: "event"; timestamp: number; name: string; data: string };

export interface StepPage {
  steps: Step[];
  next_offset: number;
}
