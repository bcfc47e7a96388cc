import type * as z from "zod";
import type { RawJson } from "../json/raw-json.js";
import type { CancelResult, ControllerStatus } from "../schemas/claim.js";
import type { RolloutEvent } from "../schemas/event.js";
import { decodeKeeping } from "../schemas/fields.js";
import type { Model, modelSchema, Pause, ProxyState } from "../schemas/model.js";
import {
  ATTEMPT_ID_DEFAULT,
  type Rollout,
  type RolloutConfig,
  type StatusPatch,
  type TerminalPage,
} from "../schemas/rollout.js";
import type { State } from "../schemas/states.js";
import { Connection, type ConnectionOptions, unlessMissing } from "./connection.js";
import { path } from "./urls.js";

/** `input` and `metadata` may be plain data, or `RawJson` where the exact text matters. */
export interface RolloutRequest {
  rollout_id?: string;
  input: unknown;
  is_train?: boolean;
  config?: { [Key in keyof RolloutConfig]?: Partial<RolloutConfig[Key]> };
  metadata?: Record<string, unknown> | RawJson;
}

/**
 * A client for a Reins gateway or an Agent Lightning server. Documents keep the names that they have on
 * the wire. A refusal, or no answer, is a `GatewayError`.
 */
export class GatewayClient {
  readonly #connection: Connection;

  constructor(options: ConnectionOptions | Connection) {
    this.#connection = options instanceof Connection ? options : new Connection(options);
  }

  /** All are stored or none. With ids of your own, it is safe to repeat. */
  async createRollouts(rollouts: readonly RolloutRequest[]): Promise<Rollout[]> {
    return (await this.#connection.raw("POST", "/api/rollouts", { body: rollouts }))
      .elements()
      .map(rolloutFrom);
  }

  async getRollout(id: string): Promise<Rollout | undefined> {
    const rollout = (await unlessMissing(this.#connection.raw("GET", path`/api/rollouts/${id}`)))?.get(
      "rollout",
    );
    return rollout && rolloutFrom(rollout);
  }

  /** Oldest first. */
  async listRollouts(states: readonly State[], { limit }: { limit?: number } = {}): Promise<Rollout[]> {
    const query = { state_in: states, limit };
    return (await this.#connection.raw("GET", "/api/rollouts", { query })).elements().map(rolloutFrom);
  }

  /** In the order they ended. Pass `next_after` back as `after`. */
  listFinished(query: { after?: number; limit?: number } = {}): Promise<TerminalPage> {
    return this.#connection.json("GET", "/api/rollouts/terminal", { query });
  }

  async patchRollout(id: string, status: StatusPatch): Promise<Rollout> {
    return rolloutFrom(await this.#connection.raw("PATCH", path`/api/rollouts/${id}`, { body: { status } }));
  }

  async deleteRollout(id: string): Promise<void> {
    await this.#connection.raw("DELETE", path`/api/rollouts/${id}`);
  }

  /** Reins only. */
  async cancelRollout(id: string): Promise<CancelResult> {
    const answer = this.#connection.json<{ result: CancelResult }>(
      "POST",
      path`/api/reins/rollouts/${id}/cancel`,
    );
    return (await answer).result;
  }

  async postEvent(
    id: string,
    type: string,
    data: Record<string, unknown> | RawJson = {},
    { attemptId = ATTEMPT_ID_DEFAULT }: { attemptId?: string } = {},
  ): Promise<RolloutEvent> {
    const body = { event_type: type, data };
    return eventFrom(
      await this.#connection.raw("POST", path`/api/rollouts/${id}/attempt/${attemptId}/events`, { body }),
    );
  }

  async listEvents(
    id: string,
    { type, format }: { type?: string; format?: "triplet" } = {},
  ): Promise<RolloutEvent[]> {
    const query = { event_type: type, format };
    return (await this.#connection.raw("GET", path`/api/rollouts/${id}/events`, { query }))
      .elements()
      .map(eventFrom);
  }

  registerModels(models: readonly z.input<typeof modelSchema>[]): Promise<Model[]> {
    return this.#connection.json("POST", "/api/models", { body: models });
  }

  async forgetModels(): Promise<void> {
    await this.#connection.raw("DELETE", "/api/models");
  }

  pauseProxy(pause: Partial<Pause> = {}): Promise<ProxyState> {
    return this.#connection.json("POST", "/proxy/pause", { body: pause });
  }

  resumeProxy(): Promise<ProxyState> {
    return this.#connection.json("POST", "/proxy/resume");
  }

  proxyState(): Promise<ProxyState> {
    return this.#connection.json("GET", "/proxy/state");
  }

  /** Reins only. */
  listControllers(): Promise<ControllerStatus[]> {
    return this.#connection.json("GET", "/api/reins/controllers");
  }

  close(): Promise<void> {
    return this.#connection.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

export const rolloutFrom = (raw: RawJson): Rollout => decodeKeeping(raw, "input", "metadata") as Rollout;

const eventFrom = (raw: RawJson): RolloutEvent => decodeKeeping(raw, "data") as RolloutEvent;
