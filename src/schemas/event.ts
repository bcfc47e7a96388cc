import * as z from "zod";
import { RawJson } from "../json/raw-json.js";
import type { CallEnding, CallLabels } from "../scoring/calls.js";
import { rawObject } from "./fields.js";

export const MODEL_REQUEST = "model_request";
export const JUDGE_REQUEST = "judge_request";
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

interface Sampling {
  policyVersion?: number;
  /** Only if the weights changed while the call was at the server. */
  endPolicyVersion?: number;
  /** The server aborted it for an update, and this is the answer to a later try. */
  isResent?: true;
}

/** Who wrote an event. Only what the proxy wrote is known to be what a model said. */
export type Origin =
  ({ by: "proxy"; ending?: CallEnding; api?: string } & Sampling & CallLabels) | { by: "operator" | "agent" };

export interface StoredEvent extends RolloutEvent {
  seq: number;
  origin: Origin;
  /** For a reader that asks this of each call in turn. */
  growth?(): Growth | undefined;
}

/** A call's record and an earlier one's, both without the items that their histories begin with alike. */
export interface Growth {
  /** The earlier one's `seq`. */
  after: number;
  before: RawJson;
  now: RawJson;
}

/** The number in a reward event, read as Python's `float()` reads it. Null if there is no finite one. */
export function rewardOf(data: RawJson): number | null {
  const raw = data.get("value");
  if (raw?.kind === "boolean") return Number(raw.value());
  const reward = Number(raw?.asText().trim() || Number.NaN);
  return Number.isFinite(reward) ? reward : null;
}
