import * as z from "zod";
import { outcomeSchema } from "../scoring/evidence.js";

const SESSION_STATES = [
  "starting",
  "idle",
  "busy",
  "evicting",
  "evicted",
  "closing",
  "cleanup-failed",
  "closed",
] as const;

export type SessionState = (typeof SESSION_STATES)[number];

/** `ask` puts each question to whoever sent the prompt. */
export const PERMISSION_MODES = ["ask", "allow", "deny"] as const;

export const newSessionSchema = z.object({
  agent: z.string().describe("A name that the gateway's operator gave with --acp-agent"),
  cwd: z
    .string()
    .max(4096)
    .refine((path) => !path.includes("\0"), "Not a path")
    .optional()
    .describe("A folder on the gateway's machine. Default: the gateway's own."),
  permissions: z.enum(PERMISSION_MODES).default("ask"),
});

export const sessionSchema = z.object({
  id: z.string(),
  agent: z.string(),
  cwd: z.string(),
  state: z.enum(SESSION_STATES),
  error: z.string().nullable(),
  outcome: outcomeSchema.nullable(),
  protections: z.array(z.string()).describe("Why it may not be evicted now"),
  created_at: z.number().describe("Seconds since the epoch"),
  last_active_at: z.number(),
  memory_bytes: z.number().nullable().describe("At its latest sample"),
});

const processSchema = z.object({
  pid: z.int(),
  parent_pid: z.int(),
  start_time: z.number(),
  name: z.string(),
  memory_bytes: z.number(),
  cpu_ms: z.number(),
});

export const sessionDetailSchema = sessionSchema.extend({
  processes: z.array(processSchema).describe("At its latest sample"),
  history: z.array(
    z.object({
      at: z.number(),
      state: z.enum(SESSION_STATES),
      memory_bytes: z.number().nullable(),
      cpu_ms: z.number().nullable(),
      processes: z.int(),
      truncated: z.boolean(),
      unavailable: z.boolean(),
    }),
  ),
});

/** One line of the answer to a prompt. `update` and `request` are the protocol's own documents. */
export const turnLineSchema = z.union([
  z.object({ update: z.unknown() }),
  z.object({ question: z.string().describe("Its id, for the answer"), request: z.unknown() }),
  z.object({ notice: z.string() }),
  z.object({ stop_reason: z.string() }),
  z.object({ error: z.string(), outcome: outcomeSchema.nullable() }),
]);

export type PermissionMode = (typeof PERMISSION_MODES)[number];
export type NewSession = z.output<typeof newSessionSchema>;
export type SessionSummary = z.output<typeof sessionSchema>;
export type SessionDetail = z.output<typeof sessionDetailSchema>;
export type TurnLine = z.output<typeof turnLineSchema>;
