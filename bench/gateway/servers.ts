import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { type Dispatcher, Pool } from "undici";
import type { Connection } from "../../src/client/connection.js";
import { GatewayClient } from "../../src/client/index.js";
import type { Scope, Tree } from "../../src/index.js";
import { spawn } from "../../src/index.js";
import { freePort } from "./free-port.js";

export const KEY = "bench";
export const MODEL = "scripted";
export const NO_PEER =
  "set REINS_AGL_BIN to the folder that holds Agent Lightning's agl-server and agl-controller";

export const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
const START_TRIES_MAX = 600;

/** The `main.js` of another build of Reins. */
export const BASELINE = process.env.REINS_BENCH_BASELINE;

export type Side = "reins" | "peer";

export const hasPeer = (): boolean => process.env.REINS_AGL_BIN !== undefined;

export interface Server {
  url: string;
  tree: Tree;
  client: GatewayClient;
}

/** Both sides take the same settings, so only the program differs. */
export function startProgram(
  scope: Scope,
  side: Side | "baseline",
  name: string,
  settings: string[],
  env = {},
): Promise<Tree> {
  const cwd = mkdtempSync(join(tmpdir(), "reins-bench-"));
  scope.defer(() => rmSync(cwd, { recursive: true, force: true }));
  const [command, args] =
    side === "peer"
      ? [join(process.env.REINS_AGL_BIN ?? "", name), []]
      : [process.execPath, [(side === "baseline" && BASELINE) || CLI, name]];
  return scope.start(() =>
    spawn(command, [...args, ...settings], { cwd, stdio: "ignore", env: { ...process.env, ...env } }),
  );
}

export async function startServer(
  scope: Scope,
  side: Side | "baseline",
  flags: string[] = [],
): Promise<Server> {
  const port = await freePort();
  const settings = ["host=127.0.0.1", `port=${port}`, `key=${KEY}`, `default_proxy.model_name=${MODEL}`];
  const tree = await startProgram(scope, side, "agl-server", [...settings, ...flags]);
  const url = `http://127.0.0.1:${port}`;
  const client = new GatewayClient({ url, key: KEY });
  scope.defer(() => client.close());
  for (let tries = 0; !(await client.proxyState().catch(() => undefined)); tries++) {
    if (tries === START_TRIES_MAX) throw new Error(`The ${side} server did not start.`);
    await sleep(100);
  }
  return { url, tree, client };
}

export interface Load {
  method: "GET" | "POST";
  path: string;
  body?: string;
  connections: number;
  durationMs: number;
}

/** Reads an answer to its end without making a stream of it: the load shares its cores with the server. */
function statusOf(pool: Pool, request: Dispatcher.DispatchOptions): Promise<number> {
  return new Promise((resolve, reject) => {
    let status = 0;
    pool.dispatch(request, {
      onRequestStart() {},
      onResponseStart(_, code) {
        status = code;
      },
      onResponseEnd: () => resolve(status),
      onResponseError: (_, error) => reject(error),
    });
  });
}

/** Repeats one request on each connection, and returns how many were answered a second. */
export async function requestsPerSecond(
  url: string,
  { method, path, body, connections, durationMs }: Load,
): Promise<number> {
  const pool = new Pool(url, { connections });
  const headers = { authorization: `Bearer ${KEY}`, "content-type": "application/json" };
  const request = { method, path, headers, body: body === undefined ? undefined : Buffer.from(body) };
  const startedAt = performance.now();
  let answered = 0;
  const repeat = async (): Promise<void> => {
    do {
      const status = await statusOf(pool, request);
      if (status >= 300) throw new Error(`${url}${path} answered ${status}.`);
      answered++;
    } while (performance.now() - startedAt < durationMs);
  };
  await Promise.all(Array.from({ length: connections }, repeat));
  const rate = (1000 * answered) / (performance.now() - startedAt);
  await pool.close();
  return rate;
}

export const rates = ({ reins, peer }: Record<Side, number>): string =>
  `Reins ${reins.toFixed(reins < 100 ? 1 : 0)}/s, Agent Lightning ${peer.toFixed(peer < 100 ? 1 : 0)}/s`;

/** How late the gateway's one thread has run since this was last asked. */
export async function delayMs(connection: Connection, quantile: 0.99 | 1): Promise<number> {
  const metrics = await (await connection.stream("GET", "/metrics")).text();
  return (
    1000 *
    Number(new RegExp(`event_loop_delay_seconds.quantile="${quantile}". (\\S+)`).exec(metrics)?.[1] ?? 0)
  );
}
