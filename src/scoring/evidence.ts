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

const rewardsSchema = z.union([
  z.object({ reward: z.number() }),
  z.object({ rewards: z.record(z.string(), z.number()) }),
]);

const rewardFileSchema = z
  .union([...rewardsSchema.options, z.object({ problem: z.string() })])
  .nullable()
  .describe("What a reward file held. Null if there was no file");

const checkControlSchema = z.object({
  control: z.enum([
    "hooks_alone",
    "work_alone",
    "untouched",
    "without_leftovers",
    "solution_hooks_alone",
    "solution_without_leftovers",
    "solution_offline",
    "untouched_offline",
  ]),
  result: z
    .number()
    .nullable()
    .describe(
      "Its reward. For the last two, 1 if the check does without those hosts. Null if it could not run",
    ),
});

/** Each becomes a field of the rollout's row. */
const detailsSchema = z
  .object({
    warnings: z.array(z.string()),
    stop_reason: z.string().nullable().describe("How an ACP agent's turn ended"),
    spawn_error: z.string().describe("The system's code, if the agent's command could not be started"),
    failed_script: z.string(),
    setup_tail: z.string(),
    check_tail: z.string(),
    teardown_tail: z.string(),
    capped_logs: z.array(z.string()),
    transcript_file: z.string(),
    diff_file: z.string(),
    diff_bytes: z.number(),
    saved_work: z
      .object({ workdir: z.string(), bytes: z.array(z.number().nullable()) })
      .describe("How long each step's part of the changes log is. Null for one that could not be saved"),
    left_files: z.literal(true),
    left_processes: z.literal(true),
    check_controls: z.array(checkControlSchema),
    changed_tools: z.array(z.string()),
    flagged: z.literal(true).describe("Its reward stands, although the controls could not clear it"),
    flag_reason: z.string(),
    files_dir: z.string(),
    workdir: z.string(),
    steps: z.array(z.object({ name: z.string(), rewards: z.record(z.string(), z.number()) })),
    sandbox: z.object({
      engine: z.string(),
      image: z.string().nullable(),
      network: z.string(),
      reached_hosts: z.array(z.string()).optional(),
      refused_hosts: z.array(z.string()),
      missed_by_check: z.array(z.string()).optional(),
      hosts_by_stage: z.record(z.string(), z.record(z.string(), z.array(z.string()))).optional(),
    }),
    job: z.string(),
    pod: z.string().nullable(),
    regraded_from: z.string(),
  })
  .partial();

/** What is kept for people, whatever the verdict. */
const observationsSchema = z.object({
  outcome: outcomeSchema.nullable().describe("How the last agent's processes ended. Null if none was tried"),
  leftovers: z.array(z.object({ pid: z.int(), name: z.string() })),
  stdout_tail: z.string(),
  stderr_tail: z.string(),
  stdout_file: z.string().nullable(),
  stderr_file: z.string().nullable(),
  details: detailsSchema,
});

const checkSchema = z.object({
  outcome: outcomeSchema,
  reward_file: rewardFileSchema,
  faults: z.enum(FAULTS).describe("Who answers for a check that gives no reward"),
  ignores_exit: z
    .boolean()
    .optional()
    .describe("Only what it wrote counts, as with a Harbor task's verifier"),
});

const stepSchema = z.object({
  name: z.string().optional(),
  outcome: outcomeSchema.nullable().describe("How its agent's processes ended. Null if none was started"),
  failure: z
    .object({ reason: z.enum(AGENT_FAILURES), message: z.string() })
    .nullable()
    .describe("The agent's own failure, where its outcome does not tell it"),
  extended_ms: z.number().describe("Time added to the agent's deadline, because its calls were held back"),
  reward_file: rewardFileSchema.describe("The agent's own, which is read only if the step has no check"),
  check: checkSchema.nullable(),
});

/** The facts of one rollout, as its runner saw them. A `message` is for people: no code reads it. */
const evidenceSchema = observationsSchema.extend({
  infrastructure_fault: z
    .object({ reason: z.enum(INFRASTRUCTURE_FAULTS), message: z.string() })
    .nullable()
    .describe("The first thing that went wrong around the agent"),
  steps: z.array(stepSchema).describe("One for each step of its plan, whether it was reached or not"),
  combine: z.enum(["mean", "final"]).describe("How the steps' rewards make the rollout's"),
  reward_key: z.string().nullable(),
  held_workdir: z
    .string()
    .optional()
    .describe("Its work folder, which is kept only if the verdict is a failure or a reward of 0"),
  is_clean: z.boolean().describe("Everything that this controller started for it was confirmed gone"),
});

/** An ending from a controller that decides for itself, as Agent Lightning's does. */
const declaredEndingSchema = observationsSchema.extend({
  state: z.enum(["succeeded", "failed"]),
  error: z.string().nullable(),
  fault: z.enum(FAULTS).nullable(),
  reward: z.number().nullable(),
});

export const controllerReportSchema = z.union([evidenceSchema, declaredEndingSchema]);

export type Rewards = z.output<typeof rewardsSchema>;
export type CheckControl = z.output<typeof checkControlSchema>;
export type Details = z.output<typeof detailsSchema>;
export type CheckEvidence = z.output<typeof checkSchema>;
export type StepEvidence = z.output<typeof stepSchema>;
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

export const emptyStep = (name?: string): StepEvidence => ({
  name,
  outcome: null,
  failure: null,
  extended_ms: 0,
  reward_file: null,
  check: null,
});

export const noEvidence = (): Evidence => ({
  infrastructure_fault: null,
  steps: [],
  combine: "mean",
  reward_key: null,
  is_clean: true,
  ...nothingObserved(),
});

/** For a rollout that had one step. */
export function evidenceOfStep(step: Partial<StepEvidence>): Evidence {
  return { ...noEvidence(), outcome: step.outcome ?? null, steps: [{ ...emptyStep(), ...step }] };
}

/** For a rollout that ended with no process observed. Without a cause, none was ever tried. */
export function unobserved(
  reason: InfrastructureFault,
  message: string,
  cause?: Cause,
  clean = true,
): Evidence {
  const outcome = cause ? outcomeToJson(unmeasuredOutcome(cause, clean)) : null;
  return { ...evidenceOfStep({ outcome }), infrastructure_fault: { reason, message } };
}

export function declared(state: DeclaredEnding["state"], error: string | null): DeclaredEnding {
  return { ...nothingObserved(), state, error, fault: null, reward: null };
}

export const isDeclared = (reported: ControllerReport): reported is DeclaredEnding => "state" in reported;
