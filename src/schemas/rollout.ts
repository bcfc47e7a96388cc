import { randomUUID } from "node:crypto";
import * as z from "zod";
import { RawJson } from "../json/raw-json.js";
import { TIMEOUT_SECONDS_DEFAULT } from "../recipe/limits.js";
import { lenientBoolean, lenientInt, rawObject, rawValue } from "./fields.js";
import { STATES } from "./states.js";

export const ID_LENGTH_MAX = 512;
export const ATTEMPT_ID_DEFAULT = "0";

export const newId = (): string => randomUUID().replaceAll("-", "");

/** An id travels as one segment of a URL, which cannot be dots alone or carry half a character. */
export const idSchema = z
  .string()
  .max(ID_LENGTH_MAX)
  .refine((id) => !/^\.\.?$|[\p{Surrogate}\p{Control}]/u.test(id), "Not usable as an id");

const configSchema = z.object({
  timeout_seconds: lenientInt.default(TIMEOUT_SECONDS_DEFAULT),
  local: z
    .object({
      agent_class: z.string().nullable().default(null),
      env_map: z.record(z.string(), z.string()).default({}),
    })
    .nullable()
    .default(null),
  k8s: z
    .object({ job_template: z.string().nullable().default(null) })
    .nullable()
    .default(null),
});

const batchPositionSchema = z.object({
  batch_idx: lenientInt.nullable().default(null),
  sample_idx_in_batch: lenientInt.nullable().default(null),
});

/** The two known members are typed and come first. The rest are the user's. */
const metadataSchema = rawObject.transform((raw, context) => {
  const members = raw.members();
  const { data, error } = batchPositionSchema.safeParse({
    batch_idx: members.get("batch_idx")?.value(),
    sample_idx_in_batch: members.get("sample_idx_in_batch")?.value(),
  });
  for (const { path, message } of error?.issues ?? []) context.addIssue({ code: "custom", path, message });
  const known = Object.entries(data ?? {});
  return RawJson.of(new Map<string, unknown>([...known, ...members, ...known]));
});

export const CONFIG_DEFAULT = configSchema.parse({});
export const METADATA_DEFAULT = RawJson.of(batchPositionSchema.parse({}));

export const newRolloutSchema = z.object({
  rollout_id: idSchema.nullish().describe("Makes creation safe to repeat. Generated if absent or empty."),
  input: rawValue,
  is_train: lenientBoolean.optional(),
  config: configSchema.nullish(),
  metadata: metadataSchema.nullish(),
});

const statusSchema = z.object({
  state: z.enum(STATES),
  k8s_job_name: z.string().nullable(),
  last_attempt_id: z.string().nullable(),
  error_message: z.string().nullable(),
  version: z.int(),
  created_at: z.number().describe("Seconds since the epoch"),
  updated_at: z.number(),
});

export const statusPatchSchema = z
  .strictObject(statusSchema.shape)
  .omit({ version: true, created_at: true, updated_at: true })
  .partial();

export const rolloutSchema = z.object({
  rollout_id: z.string(),
  input: rawValue,
  is_train: z.boolean(),
  config: configSchema,
  metadata: rawObject,
  status: statusSchema,
});

export const terminalPageSchema = z.object({
  items: z.array(
    z.object({ rollout_id: z.string(), state: z.enum(STATES), data_id: z.string(), is_train: z.boolean() }),
  ),
  next_after: z.int(),
  total_terminal: z.int(),
});

export type RolloutConfig = z.output<typeof configSchema>;
export type NewRollout = z.output<typeof newRolloutSchema>;
export type StatusPatch = z.output<typeof statusPatchSchema>;
export type Rollout = z.output<typeof rolloutSchema>;
export type TerminalPage = z.output<typeof terminalPageSchema>;

/** So many new ids in a row begin alike. They then go into a few pages of the store's index, and not into one each. */
const ALIKE = { ids: 1000, digits: 2 };
let alike = { start: "", left: 0 };

function nextId(): string {
  const id = newId();
  if (alike.left === 0) alike = { start: id.slice(0, ALIKE.digits), left: ALIKE.ids };
  alike.left--;
  return alike.start + id.slice(ALIKE.digits);
}

export function queuedRollout(item: NewRollout, now: number): Rollout {
  return {
    rollout_id: item.rollout_id || nextId(),
    input: item.input,
    is_train: item.is_train ?? true,
    config: item.config ?? CONFIG_DEFAULT,
    metadata: item.metadata ?? METADATA_DEFAULT,
    status: {
      state: "queuing",
      k8s_job_name: null,
      last_attempt_id: null,
      error_message: null,
      version: 1,
      created_at: now,
      updated_at: now,
    },
  };
}

const configTexts = new WeakMap<RolloutConfig, RawJson>();

/** Written once for all the rollouts that share it, since it can hold a whole Job template. */
export function configJson(config: RolloutConfig): RawJson {
  const json = configTexts.get(config) ?? RawJson.of(config);
  configTexts.set(config, json);
  return json;
}
