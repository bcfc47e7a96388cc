import { createHash } from "node:crypto";
import * as z from "zod";
import { lenient, lenientInt } from "./fields.js";

export const modelSchema = z.object({
  model: z.string(),
  endpoint: z.string().describe("The base URL, such as http://vllm:8000/v1"),
  version: lenientInt.default(0),
});

export const pauseSchema = z.object({
  retry_after_seconds: lenient(z.int().min(0)).default(5),
  reason: z.string().nullable().default(null),
});

export const proxyStateSchema = z.object({ paused: z.boolean(), ...pauseSchema.shape, inflight: z.int() });

export type Model = z.output<typeof modelSchema>;
export type Pause = z.output<typeof pauseSchema>;
export type ProxyState = z.output<typeof proxyStateSchema>;

/** Keeps a rollout on one of the sorted endpoints, whose prefix cache then serves all its calls. */
export function pinnedEndpoint<Endpoint>(
  rolloutId: string,
  sorted: readonly Endpoint[],
): Endpoint | undefined {
  if (sorted.length <= 1) return sorted[0];
  const hash = createHash("sha256").update(rolloutId).digest().readBigUInt64BE();
  return sorted[Number(hash % BigInt(sorted.length))];
}
