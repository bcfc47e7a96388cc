import { decodeKeeping } from "../schemas/fields.js";
import type { ResultRow } from "../schemas/row.js";
import type { WaitQuery } from "../schemas/run.js";
import type { RunService } from "../schemas/run-service.js";
import { pause } from "../scope/deadline.js";
import { type Connection, GatewayError, type RequestOptions } from "./connection.js";
import { blameUser } from "./inspection-client.js";
import { path } from "./urls.js";

/** Long enough for a gateway to be restarted. Its run goes on without this client anyway. */
const OUTAGE_MS_MAX = 5 * 60_000;
const RETRY_MS = 500;
/** Queuing or cancelling millions of rollouts takes a while. */
const WRITE_WAIT_MS = 10 * 60_000;

/** The runs of a gateway. What is safe to repeat is repeated while the gateway is away. */
export function runsThrough(connection: Connection, onTrouble: (message: string) => void): RunService {
  async function throughOutage<Answer>(ask: () => Promise<Answer>, signal?: AbortSignal): Promise<Answer> {
    for (let since: number | undefined; ; await pause(RETRY_MS, signal)) {
      try {
        return await ask();
      } catch (error) {
        if (!(error instanceof GatewayError) || (error.status ?? 500) < 500) return blameUser(error);
        if (since === undefined) onTrouble(`${error.message}. Trying again.`);
        since ??= performance.now();
        if (performance.now() - since > OUTAGE_MS_MAX) throw error;
      }
    }
  }
  const waiting = (query: WaitQuery, signal?: AbortSignal): RequestOptions => ({
    query,
    signal,
    waitMs: 1000 * (query.wait ?? 0),
  });
  const post = <Answer>(route: string, body: unknown): Promise<Answer> =>
    connection.json("POST", route, { body, waitMs: WRITE_WAIT_MS });

  return {
    recipes: () => connection.json<never>("GET", "/api/reins/recipes").catch(blameUser),
    start: (request, tasks) => post<never>("/api/reins/runs", { ...request, tasks }).catch(blameUser),
    add(name, first_index, tasks) {
      const ask = (): Promise<never> => post(path`/api/reins/runs/${name}/tasks`, { first_index, tasks });
      return first_index === undefined ? ask().catch(blameUser) : throughOutage(ask);
    },
    status: (name, query = {}, signal) =>
      throughOutage(
        () => connection.json("GET", path`/api/reins/runs/${name}`, waiting(query, signal)),
        signal,
      ),
    async results(name, query, signal) {
      const page = await throughOutage(
        () => connection.raw("GET", path`/api/reins/runs/${name}/results`, waiting(query, signal)),
        signal,
      );
      return {
        rows: (page.get("rows")?.elements() ?? []).map((row) => decodeKeeping(row, "input") as ResultRow),
        next_after: Number(page.get("next_after")?.text),
        done: page.get("done")?.text === "true",
      };
    },
    interrupt: (name) => post<void>(path`/api/reins/runs/${name}/interrupt`, {}).catch(blameUser),
    cancel: (name, tasks) => post<void>(path`/api/reins/runs/${name}/cancel`, { tasks }).catch(blameUser),
  };
}
