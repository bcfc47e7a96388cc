import * as z from "zod";
import {
  CAUSES,
  type Cause,
  type OutcomeJson,
  OWNERSHIPS,
  outcomeToJson,
  unmeasuredOutcome,
} from "../tree/outcome.js";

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

/** How a rollout ended, as its controller tells it. */
export const reportSchema = z.object({
  state: z.enum(["succeeded", "failed"]),
  error: z.string().nullable(),
  fault: z.enum(["agent", "infrastructure"]).nullable(),
  reward: z.number().nullable(),
  outcome: outcomeSchema.nullable(),
  leftovers: z.array(z.object({ pid: z.int(), name: z.string() })),
  stdout_tail: z.string(),
  stderr_tail: z.string(),
  stdout_file: z.string().nullable(),
  stderr_file: z.string().nullable(),
  details: z.record(z.string(), z.unknown()).describe("What only some runners know, such as stop_reason"),
});

export type Report = z.output<typeof reportSchema>;
export type Fault = NonNullable<Report["fault"]>;

/** A report that knows nothing but the state. */
export function bareReport(state: Report["state"], error: string | null): Report {
  return {
    state,
    error,
    fault: null,
    reward: null,
    outcome: null,
    leftovers: [],
    stdout_tail: "",
    stderr_tail: "",
    stdout_file: null,
    stderr_file: null,
    details: {},
  };
}

/** For a rollout that was ended from outside, with no process observed. */
export function interruptedReport(error: string, cause: Cause, clean: boolean): Report {
  const outcome = outcomeToJson(unmeasuredOutcome(cause, clean));
  return { ...bareReport("failed", error), fault: "infrastructure", outcome };
}

const REASON_LENGTH_MAX = 100;

/** An error without what is particular to one rollout, so that failures group under few reasons. */
export function reasonOf(error: string | null): string {
  const [line = ""] = (error ?? "").slice(0, 4 * REASON_LENGTH_MAX).split("\n", 1);
  return line.replace(/\b(?:[\da-f-]{16,}|\d{4,})\b/g, "…").slice(0, REASON_LENGTH_MAX);
}
