import * as z from "zod";
import {
  CAUSES,
  type Cause,
  type OutcomeJson,
  OWNERSHIPS,
  outcomeToJson,
  unmeasuredOutcome,
} from "../tree/outcome.js";
import { AGENT_FAILURES, INFRASTRUCTURE_FAULTS, type InfrastructureFault } from "./reasons.js";

export const FAULTS = ["agent", "infrastructure"] as const;
export type Fault = (typeof FAULTS)[number];

export const outcomeSchema = z.object({
  cause: z.enum(CAUSES),
  exit_code: z.int().nullable(),
  signal: z.string().nullable(),
  leftovers: z.int().nullable(),
  clean: z.boolean(),
  duration_ms: z.number().nullable(),
  cpu_ms: z.number().nullable(),
  peak_memory_bytes: z.number().nullable(),
  ownership: z.enum(OWNERSHIPS).nullable().default(null),
}) satisfies z.ZodType<OutcomeJson>;

const rewardFileSchema = z
  .union([
    z.object({ reward: z.number() }),
    z.object({ rewards: z.record(z.string(), z.number()) }),
    z.object({ problem: z.string() }),
  ])
  .nullable()
  .describe("What a reward file held. Null if there was no file");

/** What is kept for people, whatever the verdict. */
const observationsSchema = z.object({
  outcome: outcomeSchema.nullable().describe("How the agent's processes ended. Null if it was never tried"),
  leftovers: z.array(z.object({ pid: z.int(), name: z.string() })),
  stdout_tail: z.string(),
  stderr_tail: z.string(),
  stdout_file: z.string().nullable(),
  stderr_file: z.string().nullable(),
  details: z.record(z.string(), z.unknown()).describe("What only some runners know, such as stop_reason"),
});

/** The facts of one rollout, as its runner saw them. A `message` is for people: no code reads it. */
export const evidenceSchema = observationsSchema.extend({
  infrastructure_fault: z
    .object({ reason: z.enum(INFRASTRUCTURE_FAULTS), message: z.string() })
    .nullable()
    .describe("The first thing that went wrong around the agent"),
  failure: z
    .object({ reason: z.enum(AGENT_FAILURES), message: z.string() })
    .nullable()
    .describe("The agent's own failure, where its outcome does not tell it"),
  written: rewardFileSchema,
  check: z
    .object({
      outcome: outcomeSchema,
      written: rewardFileSchema,
      faults: z.enum(FAULTS).describe("Who answers for a check that gives no reward"),
      ignores_exit: z
        .boolean()
        .optional()
        .describe("Only what it wrote counts, as with a Harbor task's verifier"),
    })
    .nullable(),
  reward_key: z.string().nullable(),
  held_workdir: z
    .string()
    .optional()
    .describe("Its work folder, which is kept only if the verdict is a failure or a reward of 0"),
  is_clean: z.boolean().describe("Everything that this controller started for it was confirmed gone"),
  extended_ms: z.number().describe("Time added to the agent's deadline, because its calls were held back"),
});

/** An ending from a controller that decides for itself, as Agent Lightning's does. */
export const declaredEndingSchema = observationsSchema.extend({
  state: z.enum(["succeeded", "failed"]),
  error: z.string().nullable(),
  fault: z.enum(FAULTS).nullable(),
  reward: z.number().nullable(),
});

export const controllerReportSchema = z.union([evidenceSchema, declaredEndingSchema]);

export type RewardFile = z.output<typeof rewardFileSchema>;
export type Observations = z.output<typeof observationsSchema>;
export type Evidence = z.output<typeof evidenceSchema>;
export type DeclaredEnding = z.output<typeof declaredEndingSchema>;
/** What a queue is told of an ending. */
export type ControllerReport = Evidence | DeclaredEnding;

const nothingObserved = (): Observations => ({
  outcome: null,
  leftovers: [],
  stdout_tail: "",
  stderr_tail: "",
  stdout_file: null,
  stderr_file: null,
  details: {},
});

export const noEvidence = (): Evidence => ({
  infrastructure_fault: null,
  failure: null,
  written: null,
  check: null,
  reward_key: null,
  is_clean: true,
  extended_ms: 0,
  ...nothingObserved(),
});

/** For a rollout that ended with no process observed. Without a cause, none was ever tried. */
export function unobserved(
  reason: InfrastructureFault,
  message: string,
  cause?: Cause,
  clean = true,
): Evidence {
  const outcome = cause ? outcomeToJson(unmeasuredOutcome(cause, clean)) : null;
  return { ...noEvidence(), infrastructure_fault: { reason, message }, outcome };
}

export function declared(state: DeclaredEnding["state"], error: string | null): DeclaredEnding {
  return { ...nothingObserved(), state, error, fault: null, reward: null };
}

export const isDeclared = (reported: ControllerReport): reported is DeclaredEnding => "state" in reported;
