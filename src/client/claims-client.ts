import type * as z from "zod";
import type {
  ClaimAnswer,
  claimRequestSchema,
  LogPart,
  OutageEvidence,
  ReportAnswer,
  SyncAnswer,
  syncRequestSchema,
} from "../schemas/claim.js";
import { decodeKeeping } from "../schemas/fields.js";
import type { Rollout } from "../schemas/rollout.js";
import type { Assignment, OfferedRecipe } from "../schemas/run.js";
import type { State } from "../schemas/states.js";
import type { CallEvidence } from "../scoring/calls.js";
import type { ControllerReport } from "../scoring/evidence.js";
import { type Connection, unlessMissing } from "./connection.js";
import { rolloutFrom } from "./gateway-client.js";
import { path } from "./urls.js";

/** A controller's side of `/api/reins`. Every call is safe to repeat. */
export class ClaimsClient {
  constructor(private readonly connection: Connection) {}

  /** False for a server that has only Agent Lightning's routes. */
  async isReins(signal?: AbortSignal): Promise<boolean> {
    return (await unlessMissing(this.connection.raw("GET", "/api/reins", { signal }))) !== undefined;
  }

  /** Renews the leases at once, then waits up to `wait_ms` for work or a revocation. */
  sync(body: z.input<typeof syncRequestSchema>, signal?: AbortSignal): Promise<SyncAnswer> {
    return this.connection.json("POST", "/api/reins/sync", { body, signal, waitMs: body.wait_ms });
  }

  async claim(id: string, body: z.input<typeof claimRequestSchema>): Promise<ClaimAnswer> {
    const answer = await this.connection.raw("POST", path`/api/reins/rollouts/${id}/claim`, { body });
    const rollout = answer.get("rollout");
    const rest = decodeKeeping(answer, "rollout") as object;
    return { ...rest, rollout: rollout && rolloutFrom(rollout) } as ClaimAnswer;
  }

  /** Undefined unless the rollout is queued. */
  async preview(id: string): Promise<{ rollout: Rollout; assignment?: Assignment } | undefined> {
    const answer = await unlessMissing(this.connection.raw("GET", path`/api/reins/rollouts/${id}/preview`));
    const [rollout, assignment] = [answer?.get("rollout"), answer?.get("assignment")?.value() ?? undefined];
    return rollout && { rollout: rolloutFrom(rollout), assignment: assignment as Assignment | undefined };
  }

  /** Reads a claim back without making it. Undefined if the rollout is gone. */
  claimOf(id: string): Promise<{ state: State; token: string | null } | undefined> {
    return unlessMissing(this.connection.json("GET", path`/api/reins/rollouts/${id}/claim`));
  }

  report(
    id: string,
    token: string,
    report: ControllerReport,
    more: { logs?: readonly LogPart[] } & OutageEvidence = {},
  ): Promise<ReportAnswer> {
    return this.connection.json("POST", path`/api/reins/rollouts/${id}/report`, {
      body: { token, report, ...more },
    });
  }

  /** Resolves to whether the gateway had that call in flight, and so has judged it. */
  async giveUp(id: string, call: number, waitMs: number): Promise<boolean> {
    const answer = await this.connection.json<{ is_judged: boolean }>(
      "POST",
      path`/api/reins/rollouts/${id}/give-up`,
      { body: { call, wait_ms: waitMs } },
    );
    return answer.is_judged;
  }

  async note(
    id: string,
    token: string,
    annotation: { note: string | null } | { stage: string },
  ): Promise<void> {
    await this.connection.raw("POST", path`/api/reins/rollouts/${id}/note`, {
      body: { token, ...annotation },
    });
  }

  async appendLogs(id: string, token: string, logs: readonly LogPart[]): Promise<void> {
    await this.connection.raw("POST", path`/api/reins/rollouts/${id}/logs`, { body: { token, logs } });
  }

  async offerRecipes(recipes: readonly OfferedRecipe[]): Promise<void> {
    await this.connection.raw("POST", "/api/reins/recipes", { body: recipes });
  }

  activity(id: string): Promise<CallEvidence> {
    return this.connection.json("GET", path`/api/reins/rollouts/${id}/activity`);
  }
}
