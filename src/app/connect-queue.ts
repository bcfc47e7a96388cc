import { PollingQueue, type PollingQueueOptions } from "../agent-lightning/polling-queue.js";
import { ClaimsClient } from "../client/claims-client.js";
import { GatewayError } from "../client/connection.js";
import type { Observer } from "../controller/ports.js";
import { PushingQueue, type PushingQueueOptions } from "../controller/remote/pushing-queue.js";
import { type RemoteQueue, retryable } from "../controller/remote/queue.js";
import { retry } from "../controller/retry.js";
import { BadInputError } from "../errors/bad-input.js";
import { systemClock } from "../scope/clock.js";

export type ConnectOptions = PushingQueueOptions & PollingQueueOptions & { observer: Observer };

/** Waits for the server to answer, and picks the way that it can be spoken to. */
export async function connectQueue(
  options: ConnectOptions,
  signal: AbortSignal,
): Promise<{ queue: RemoteQueue; isPushed: boolean }> {
  const { connection, observer } = options;
  async function probe(): Promise<boolean> {
    try {
      // Every server has this route, and checks the key on it.
      await connection.raw("GET", "/api/rollouts", { query: { state_in: "queuing", limit: 1 }, signal });
      return await new ClaimsClient(connection).isReins(signal);
    } catch (error) {
      const status = error instanceof GatewayError && error.status;
      if (status !== 401 && status !== 403 && status !== 404) throw error;
      throw new BadInputError(
        `${(error as Error).message}. Check agl_server.${status === 404 ? "url" : "key"}.`,
      );
    }
  }
  const dependencies = { clock: systemClock, observer };
  const isPushed = await retry("reach the server", () => retryable(probe()), signal, dependencies);
  if (!isPushed) return { queue: new PollingQueue(options), isPushed };
  // Before it says that it is ready, so that a run which is started next finds them.
  const { recipes = [] } = options;
  if (recipes.length > 0)
    await retry(
      "describe its recipes",
      () => retryable(new ClaimsClient(connection).offerRecipes(recipes)),
      signal,
      dependencies,
    );
  return { queue: new PushingQueue(options), isPushed };
}
