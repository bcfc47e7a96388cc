import * as z from "zod";
import { MODEL_FAULTS, REQUEST_FAULTS } from "./reasons.js";
import { NO_USAGE, usageSchema } from "./usage.js";

/** `abandoned`: the agent went away, or was stopped, while the server was at work on it. */
export const CALL_ENDINGS = ["whole", "abandoned", ...REQUEST_FAULTS, ...MODEL_FAULTS] as const;

export type ModelFault = (typeof MODEL_FAULTS)[number];
export type CallEnding = (typeof CALL_ENDINGS)[number];

export const isModelFault = (ending: CallEnding): ending is ModelFault =>
  (MODEL_FAULTS as readonly string[]).includes(ending);

/** What is known of a call from its request. */
export interface CallLabels {
  /** Its agent's profile says that it is no part of the task, as a call for a title is not. */
  isSide?: true;
}

/** The first and the last that may have sampled. They differ if an update came in between. */
export type PolicyVersions = [first: number, last: number];

const lastCallSchema = z.object({
  ending: z.enum(CALL_ENDINGS),
  http_status: z.int(),
  message: z.string().describe("The start of the server's own words, for people"),
  silent_ms: z.number().describe("How long the server had sent nothing when the call ended"),
});

const controlSchema = z.object({
  about: z.enum(["refusal", "silence", "outage"]).describe("What had happened to the agent's call"),
  is_answered: z.boolean(),
  message: z.string().describe("Why it was not answered, for people"),
});

/** What a rollout has done through the gateway so far. */
export const callEvidenceSchema = z.object({
  reward: z.number().nullable().describe("The value of its last reward event"),
  calls: z.int(),
  ...usageSchema.shape,
  calls_without_token_ids: z.int().describe("Whole answers whose token ids were asked for and not given"),
  truncated_calls: z.int().describe("Answers that stopped at their limit of tokens"),
  refused_calls: z.int().describe("Answers in which the model, or a filter, declined"),
  merging: z
    .object({
      samples: z.int().describe("Answers that have token ids"),
      merged: z.int().describe("Those whose prompt starts with an earlier one's prompt and answer"),
      broke_in_answer: z.int().describe("Calls that gave an earlier answer back as other tokens"),
      broke_in_history: z.int().describe("Calls that changed what came before the last answer"),
    })
    .describe("How its calls merge into sequences"),
  policy_versions: z
    .tuple([z.int(), z.int()])
    .nullable()
    .default(null)
    .describe("The first and the last version of the policy that answered it, if a pause holds its calls"),
  longest_call_tokens: z.int().default(0).describe("The prompt and the answer of its longest call"),
  held_ms: z.number().describe("Time for which Reins held its calls back, while none was at the server"),
  is_in_outage: z.boolean().describe("One of its calls is waiting out an outage"),
  cap: z.enum(["max_calls", "max_tokens"]).nullable().describe("The cap for which a call was refused"),
  main: lastCallSchema.nullable().describe("The agent's last call, other than a side call"),
  failed: lastCallSchema.nullable().describe("A call that got no whole answer, and was not made good"),
  judge_failed: lastCallSchema.nullable().describe("The same, of the second model"),
  controls: z.array(controlSchema).describe("The latest calls that Reins made to learn who was at fault"),
});

export type LastCall = z.output<typeof lastCallSchema>;
export type Control = z.output<typeof controlSchema>;
export type CallEvidence = z.output<typeof callEvidenceSchema>;

export const NO_CALLS: CallEvidence = {
  reward: null,
  calls: 0,
  ...NO_USAGE,
  calls_without_token_ids: 0,
  truncated_calls: 0,
  refused_calls: 0,
  merging: { samples: 0, merged: 0, broke_in_answer: 0, broke_in_history: 0 },
  policy_versions: null,
  longest_call_tokens: 0,
  held_ms: 0,
  is_in_outage: false,
  cap: null,
  main: null,
  failed: null,
  judge_failed: null,
  controls: [],
};
