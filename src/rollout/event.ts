import * as z from "zod";
import { RawJson } from "../json/raw-json.js";
import { rawObject } from "./fields.js";

export const MODEL_REQUEST = "model_request";
export const REWARD = "reward";

export const newEventSchema = z.object({
  event_type: z.string().max(512),
  data: rawObject.default(() => new RawJson("{}")),
});

export const eventSchema = z.object({
  event_type: z.string(),
  rollout_id: z.string(),
  attempt_id: z.string(),
  timestamp: z.number().describe("Seconds since the epoch"),
  data: rawObject,
});

export type RolloutEvent = z.output<typeof eventSchema>;

/** The number in a reward event, read as Python's `float()` reads it. Null if there is no finite one. */
export function rewardOf(data: RawJson): number | null {
  const raw = data.get("value");
  if (raw?.kind === "boolean") return Number(raw.value());
  const reward = Number(raw?.asText().trim() || Number.NaN);
  return Number.isFinite(reward) ? reward : null;
}

/** What a rollout has done through the gateway so far. */
export const activitySchema = z.object({
  reward: z.number().nullable().describe("The value of its last reward event"),
  calls: z.int(),
  prompt_tokens: z.int(),
  completion_tokens: z.int(),
  last_status: z.int().nullable().describe("The HTTP status of its last model call"),
  calls_without_token_ids: z.int().describe("Successful calls whose token ids were asked for and not given"),
});

export type Activity = z.output<typeof activitySchema>;
