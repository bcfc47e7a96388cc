import { z } from "zod";
import { idSchema } from "./rollout.js";

export const LEASE_MS_DEFAULT = 60_000;

export const leaseSchema = z.object({
  controller: idSchema,
  lease_ms: z.int().min(100).max(86_400_000).default(LEASE_MS_DEFAULT),
  on_expiry: z
    .enum(["lose", "hand-over"])
    .default("lose")
    .describe("Work that outlives its controller, such as a Job, is offered to another instead of failed"),
});

export const heldSchema = z.object({ rollout_id: idSchema, token: z.string().min(1).max(256) });

/** `taken`: another token holds it. */
export const claimResultSchema = z.enum(["claimed", "taken", "finished", "gone"]);

/** `finished`: it had ended already, by this report or otherwise. No answer calls for a repeat. */
export const reportResultSchema = z.enum(["accepted", "taken", "finished", "gone"]);

/** Why a controller must stop a rollout that it holds. */
export const revocationSchema = z.object({
  rollout_id: z.string(),
  reason: z.enum(["cancelled", "taken", "finished", "gone"]),
});

/** `requested`: its controller is told, and will report the outcome. */
export const cancelResultSchema = z.enum(["cancelled", "requested", "finished", "gone"]);

export const controllerSchema = z.object({
  id: idSchema,
  host: z.string().max(256),
  runner: z.string().max(64),
  slots: z.int().min(0),
  running: z.int().min(0),
  last_contact: z.number().describe("Seconds since the epoch"),
});

export type Lease = z.output<typeof leaseSchema>;
export type Held = z.output<typeof heldSchema>;
export type ClaimResult = z.output<typeof claimResultSchema>;
export type ReportResult = z.output<typeof reportResultSchema>;
export type Revocation = z.output<typeof revocationSchema>;
export type CancelResult = z.output<typeof cancelResultSchema>;
export type ControllerStatus = z.output<typeof controllerSchema>;
