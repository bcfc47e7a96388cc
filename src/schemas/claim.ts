import * as z from "zod";
import { recipeReferenceSchema } from "../recipe/description.js";
import { LOG_NAMES } from "./logs.js";
import { idSchema, rolloutSchema } from "./rollout.js";
import { assignmentSchema } from "./run.js";

export const LEASE_MS_DEFAULT = 60_000;

export const leaseSchema = z.object({
  controller: idSchema,
  lease_ms: z.int().min(100).max(86_400_000).default(LEASE_MS_DEFAULT),
  on_expiry: z
    .enum(["lose", "hand-over"])
    .default("lose")
    .describe("Work that outlives its controller, such as a Job, is offered to another instead of failed"),
});

export const tokenSchema = z.string().min(1).max(256);

const heldSchema = z.object({ rollout_id: idSchema, token: tokenSchema });

/** `taken`: another token holds it. */
const claimResultSchema = z.enum(["claimed", "taken", "finished", "gone"]);

/** `finished`: it had ended already, by this report or otherwise. No answer calls for a repeat. */
const reportResultSchema = z.enum(["accepted", "taken", "finished", "gone"]);

/** Why a controller must stop a rollout that it holds. `stopped` is its run; `capped` stops its agent alone. */
const revocationSchema = z.object({
  rollout_id: z.string(),
  reason: z.enum(["cancelled", "stopped", "capped", "taken", "finished", "gone"]),
});

/** `requested`: its controller is told, and will report the outcome. */
export const cancelResultSchema = z.enum(["cancelled", "requested", "finished", "gone"]);

export const controllerSchema = z.object({
  id: idSchema,
  host: z.string().max(256),
  runner: z.string().max(64),
  slots: z.int().min(0),
  running: z.int().min(0),
  recipes: z.array(recipeReferenceSchema).max(1000).default([]),
  last_contact: z.number().describe("Seconds since the epoch"),
});

export const claimRequestSchema = leaseSchema.extend({ token: tokenSchema });

export const claimAnswerSchema = z.union([
  z.object({
    result: claimResultSchema.extract(["claimed"]),
    rollout: rolloutSchema,
    agent_key: z.string().describe("Good only for this rollout"),
    scripts_key: z.string().describe("The same, for its scripts' calls to the judge"),
    patience_ms: z
      .number()
      .nullable()
      .describe("How long its calls wait out an outage. Null unless it belongs to a run"),
    assignment: assignmentSchema.nullable().describe("Null unless it belongs to a run"),
    inherited_claimed_at: z.number().nullable().describe("If it was handed over, when it was first claimed"),
  }),
  z.object({ result: claimResultSchema.exclude(["claimed"]) }),
]);

/** What a controller saw of a rollout's way to the gateway. */
export const outageEvidenceSchema = z.object({
  outage_ms_ago: z
    .number()
    .min(0)
    .optional()
    .describe("For an agent that calls the gateway directly: when that was last out of reach while it ran"),
  call_trouble: z
    .enum(["lost", "resent"])
    .optional()
    .describe("For calls that pass through the controller: one got no whole answer, or had to be sent again"),
});

export const reportAnswerSchema = z.object({
  result: reportResultSchema,
  has_reward: z.boolean(),
  verdict: z
    .object({ state: z.string(), error: z.string().nullable(), reward: z.number().nullish() })
    .optional(),
});

export const logPartsSchema = z
  .array(z.object({ name: z.enum(LOG_NAMES), offset: z.int().min(0), base64: z.string() }))
  .max(LOG_NAMES.length);

const aheadSchema = z.object({
  kept: z.array(idSchema).max(50_000).describe("Others are offered these only when there is nothing else"),
  note: z.string().max(256).nullable().describe("How the fetching is going"),
});

export const syncRequestSchema = z.object({
  controller: controllerSchema.omit({ last_contact: true }).partial({ running: true }),
  wanted: z.int().min(0).describe("How many more rollouts it could start"),
  runs_only: z.boolean().default(false).describe("Offer it none of the rollouts that belong to no run"),
  adopts: z.boolean().default(false).describe("Also offer rollouts that wait to be handed over"),
  held: z
    .array(
      heldSchema.extend({
        is_stopping: z.boolean().default(false).describe("Do not revoke it again"),
        is_capped: z.boolean().default(false).describe("Its cap is known"),
      }),
    )
    .max(50_000)
    .describe("Its claims, whose leases this renews"),
  ahead: aheadSchema.optional().describe("From one that fetches images for rollouts before it claims them"),
  wait_ms: z.int().min(0).max(60_000).default(0).describe("How long to wait for something to say"),
});

export const syncAnswerSchema = z.object({
  offers: z.array(z.string()),
  revoked: z.array(revocationSchema),
  notices: z
    .array(z.string())
    .optional()
    .describe("For its log, such as why it gets none of a run's rollouts"),
  wants_recipes: z.boolean().optional().describe("The gateway lacks the description of one of its recipes"),
});

export type Ahead = z.output<typeof aheadSchema>;
export type ClaimAnswer = z.output<typeof claimAnswerSchema>;
export type ReportAnswer = z.output<typeof reportAnswerSchema>;
export type SyncRequest = z.output<typeof syncRequestSchema>;
export type SyncAnswer = z.output<typeof syncAnswerSchema>;
export type LogPart = z.output<typeof logPartsSchema>[number];
export type Lease = z.output<typeof leaseSchema>;
export type Held = z.output<typeof heldSchema> & { is_capped?: boolean };
export type ClaimResult = z.output<typeof claimResultSchema>;
export type ReportResult = z.output<typeof reportResultSchema>;
export type Revocation = z.output<typeof revocationSchema>;
export type CancelResult = z.output<typeof cancelResultSchema>;
export type ControllerStatus = z.output<typeof controllerSchema>;
export type OutageEvidence = z.output<typeof outageEvidenceSchema>;
export type CallTrouble = NonNullable<OutageEvidence["call_trouble"]>;
