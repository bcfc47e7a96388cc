import { RawJson } from "../json/raw-json.js";
import { CONFIG_DEFAULT, METADATA_DEFAULT, type Rollout } from "../schemas/rollout.js";
import type { State } from "../schemas/states.js";
import { CUT_SHORT } from "../scoring/reasons.js";
import type { Database } from "./database.js";

/** The run of rollouts that came through the gateway's queue. */
export const GATEWAY_RUN = 0;

export const IS_CUT_SHORT = `reason IN (${CUT_SHORT.map((reason) => `'${reason}'`)})`;

/** What a change needs to know about a rollout. */
export interface RolloutHead {
  seq: number;
  id: string;
  run: number;
  task_index: number | null;
  sample: number | null;
  state: State;
  last_attempt_id: string | null;
  claim_token: string | null;
  is_cancelling: 0 | 1;
  is_train: 0 | 1;
  /** Its place on the curve of its run's training job. */
  step: number | null;
  /** The model's address, for this rollout alone. */
  model_url: string | null;
}

export const HEAD_COLUMNS =
  "seq, id, run, task_index, sample, state, last_attempt_id, claim_token, is_cancelling, is_train, step, model_url";

const SELECT_HEAD = `SELECT ${HEAD_COLUMNS} FROM rollouts WHERE id = ?`;

export const headOf = (database: Database, id: string): RolloutHead | undefined =>
  database.get(SELECT_HEAD, id);

export type RolloutRow = Rollout["status"] & {
  seq: number;
  id: string;
  is_train: 0 | 1;
  config: string | null;
  metadata: string | null;
  input: string;
};

export const SELECT_ROLLOUT = `
  SELECT seq, id, is_train, state, k8s_job_name, last_attempt_id, error_message, version, created_at,
    updated_at, config, metadata, input
  FROM rollouts JOIN payloads ON payloads.rollout = seq`;

export function rolloutFrom(row: RolloutRow): Rollout {
  const { state, k8s_job_name, last_attempt_id, error_message, version, created_at, updated_at } = row;
  return {
    rollout_id: row.id,
    input: new RawJson(row.input),
    is_train: row.is_train === 1,
    config: row.config === null ? CONFIG_DEFAULT : JSON.parse(row.config),
    metadata: row.metadata === null ? METADATA_DEFAULT : new RawJson(row.metadata),
    status: { state, k8s_job_name, last_attempt_id, error_message, version, created_at, updated_at },
  };
}

export type Seconds = () => number;
