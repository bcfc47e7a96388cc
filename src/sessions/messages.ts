import * as z from "zod";

// The SDK checks no response, and drops updates that it does not know. These check what Reins and a typical
// host read. The value that is passed on is the agent's own, with whatever else it holds.

const id = z.union([z.string(), z.number()]);

export const envelopeSchema = z.union([
  z.object({ method: z.string(), id: id.optional() }),
  z.object({ id: id.nullable(), error: z.object({ code: z.int(), message: z.string() }) }),
  z.object({ id, result: z.unknown().refine((result) => result !== undefined), error: z.never().optional() }),
]);

const chunk = z.object({
  content: z.union([
    z.object({ type: z.literal("text"), text: z.string() }),
    z.object({ type: z.string().refine((type) => type !== "text") }),
  ]),
});
const toolCall = z.object({ toolCallId: z.string(), title: z.string().nullish() });

const UPDATE_SCHEMAS = new Map<string, z.ZodType>([
  ["user_message_chunk", chunk],
  ["agent_message_chunk", chunk],
  ["agent_thought_chunk", chunk],
  ["tool_call", toolCall],
  ["tool_call_update", toolCall],
  ["plan", z.object({ entries: z.array(z.object({ status: z.string() })) })],
  ["current_mode_update", z.object({ currentModeId: z.string() })],
]);

const notificationSchema = z.object({
  sessionId: z.string(),
  update: z.object({ sessionUpdate: z.string() }),
});

export function isUpdateNotification(params: unknown): boolean {
  const kind = notificationSchema.safeParse(params).data?.update.sessionUpdate;
  if (kind === undefined) return false;
  return UPDATE_SCHEMAS.get(kind)?.safeParse((params as { update: unknown }).update).success ?? true;
}

const modes = z
  .object({ currentModeId: z.string(), availableModes: z.array(z.object({ id: z.string() })) })
  .nullish();

export const RESPONSE_SCHEMAS: Record<string, z.ZodType | undefined> = {
  initialize: z.object({
    protocolVersion: z.number(),
    authMethods: z.array(z.object({ id: z.string() })).nullish(),
  }),
  "session/new": z.object({ sessionId: z.string(), modes }),
  "session/load": z.object({ modes }).nullable(),
  "session/resume": z.object({ modes }).nullable(),
  "session/prompt": z.object({ stopReason: z.string().max(100) }),
};
