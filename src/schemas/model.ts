import { createHash } from "node:crypto";
import * as z from "zod";
import type { TokenServerName } from "../recipe/rules.js";
import { lenient, lenientInt } from "./fields.js";

export const modelSchema = z.object({
  model: z.string(),
  endpoint: z.string().describe("The base URL, such as http://vllm:8000/v1"),
  version: lenientInt.default(0),
});

const pauseSchema = z.object({
  retry_after_seconds: lenient(z.int().min(0)).default(5),
  reason: z.string().nullable().default(null),
});

export const pauseRequestSchema = pauseSchema.extend({
  drain: z
    .boolean()
    .optional()
    .describe("false: the weights will change under the calls in flight, and new calls wait"),
});

export const proxyStateSchema = z.object({ paused: z.boolean(), ...pauseSchema.shape, inflight: z.int() });

export type Model = z.output<typeof modelSchema>;
export type Pause = z.output<typeof pauseRequestSchema>;
export type ProxyState = z.output<typeof proxyStateSchema>;

export const serverNameOf = ({ model, endpoint }: Model): string => `${model} ${endpoint}`;

/** Keeps a rollout on one of the sorted endpoints, whose prefix cache then serves all its calls. */
export function pinnedEndpoint<Endpoint>(
  rolloutId: string,
  sorted: readonly Endpoint[],
): Endpoint | undefined {
  if (sorted.length <= 1) return sorted[0];
  const hash = createHash("sha256").update(rolloutId).digest().readBigUInt64BE();
  return sorted[Number(hash % BigInt(sorted.length))];
}

/** A model, and how to reach it. */
export interface ModelAccess {
  name: string;
  /** Absent: the servers that a trainer has registered under that name. */
  url?: string;
  /** Sent to that model's servers, and to no one else. */
  key?: string;
  /** The address is one rollout's alone. Its server may train on every call, so it gets none of Reins's own. */
  isRolloutsOwn?: true;
}

/** No server has these, so a call to one fails as the model's fault and says why. */
export const NO_MODEL: ModelAccess = { name: "(none: this run has no --model)" };
export const NO_JUDGE: ModelAccess = { name: "(none: this run has no --judge)" };

/** How the proxy treats the calls of one run's rollouts. */
export interface CallRules {
  model: ModelAccess;
  /** A second model, for a check or a simulated user. Its calls are never the agent's. */
  judge?: ModelAccess;
  /** `chat`: the server speaks only chat completions, so other APIs are translated. Default `native`. */
  api?: "native" | "chat";
  /** Asks for token ids, and in mode `train` for log probabilities. */
  training?: {
    includeLogProbs: boolean;
    includeRoutedExperts?: boolean;
    temperature?: Record<"train" | "val", number>;
  };
  /** Set in each request. `maxOutputTokens` only lowers what a request asks for. */
  sampling?: { temperature?: number; topP?: number; seed?: number; maxOutputTokens?: number };
  /** Set in each request, after all else. Null removes a field. */
  request?: Readonly<Record<string, unknown>>;
  /** The kind of server, if it may be sent token ids. */
  tokenServer?: TokenServerName;
  /** How the prompts of the agent's side calls begin. */
  sideCalls?: readonly string[];
  /** How long calls wait out an outage. Absent for Agent Lightning's queue, which gets no control calls either. */
  patienceMs?: number;
  /** Of the run's calls, at the server at once. */
  concurrency?: number;
  /** Over the whole run. Once it is spent, calls get 402. */
  tokenBudget?: number;
  /** For each rollout. */
  callsMax?: number;
  tokensMax?: number;
}

/** False for Agent Lightning's queue, whose requests and retries are those of Agent Lightning's own server. */
export const isForRun = (rules: CallRules): rules is CallRules & { patienceMs: number } =>
  rules.patienceMs !== undefined;

/** What a run has used. The tokens that a server did not report are a guess. */
export interface TokensUsed {
  prompt_tokens: number;
  completion_tokens: number;
  unreported_tokens: number;
}

export const isBudgetSpent = (used: TokensUsed, { tokenBudget }: Pick<CallRules, "tokenBudget">): boolean =>
  tokenBudget !== undefined &&
  used.prompt_tokens + used.completion_tokens + used.unreported_tokens >= tokenBudget;
