import { BadInputError } from "../errors/bad-input.js";
import type * as Wire from "../schemas/inspection.js";
import { type Connection, GatewayError } from "./connection.js";
import { GatewayClient } from "./gateway-client.js";
import { path } from "./urls.js";

/** Looks at a gateway, and steers what runs on it. */
export function inspectionThrough(connection: Connection): Wire.Inspection {
  const get = <Answer>(route: string, query = {}, waitMs = 0): Promise<Answer> =>
    connection.json<Answer>("GET", route, { query, waitMs }).catch(blameUser);
  return {
    overview: (query) => get("/api/reins/overview", query),
    list: (query) => get("/api/reins/rollouts", query),
    detail: (id, lookup) => get(path`/api/reins/rollouts/${id}`, lookup),
    log: (id, name, offset, lookup) =>
      get(path`/api/reins/rollouts/${id}/logs/${name}`, { ...lookup, offset }),
    steps: (id, offset, lookup) => get(path`/api/reins/rollouts/${id}/steps`, { ...lookup, offset }),
    diff: (id) => get(path`/api/reins/rollouts/${id}/diff`),
    report: (query) => get("/api/reins/report", query, Infinity),
    compare: (query) => get("/api/reins/compare", query, Infinity),
    cancel: (id) => new GatewayClient(connection).cancelRollout(id),
    export: (query) =>
      connection.stream("GET", "/api/reins/export", { query, waitMs: Infinity }).catch(blameUser),
    prune: (body) =>
      connection.json<Wire.Pruned>("POST", "/api/reins/prune", { body, waitMs: Infinity }).catch(blameUser),
  };
}

/** An unknown id or run, or a wrong key, is the user's to mend, as it is on a state folder. */
export function blameUser(error: unknown): never {
  const isRefusal = error instanceof GatewayError && [401, 404, 409, 422].includes(error.status ?? 0);
  throw isRefusal ? new BadInputError(error.message, { cause: error }) : error;
}
