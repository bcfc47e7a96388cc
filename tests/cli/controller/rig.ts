import { once } from "node:events";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { start, startReins } from "../../support/cli.js";
import { clientsOf, KEY, startTestGateway } from "../../support/gateway.js";
import { project } from "../../support/run.js";

async function listen(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

/** Stands between a controller and its server. `fault(request)` may answer "refuse" or "lose-reply". */
export async function startRelay(target, { hidesReins = false } = {}) {
  const relay = { fault: () => undefined, requests: [] };
  const server = createServer((incoming, outgoing) => {
    const { method, url, headers } = incoming;
    relay.requests.push(`${method} ${url}`);
    if (hidesReins && url.startsWith("/api/reins")) return outgoing.writeHead(404).end("{}");
    const fault = relay.fault(incoming);
    if (fault === "refuse") return outgoing.writeHead(503).end("{}");
    const onward = request(new URL(url, target), { method, headers }, (answer) => {
      if (fault === "lose-reply") return outgoing.destroy();
      answer.pipe(outgoing.writeHead(answer.statusCode, answer.headers));
    });
    outgoing.on("close", () => onward.destroy());
    incoming.pipe(onward.on("error", () => outgoing.destroy()));
  });
  onTestFinished(() => void server.close().closeAllConnections());
  return Object.assign(relay, {
    url: `http://127.0.0.1:${await listen(server)}`,
    cut: () => server.closeAllConnections(),
  });
}

async function startAgentLightning() {
  const probe = createServer();
  const port = await listen(probe);
  await once(probe.close(), "close");
  const args = ["host=127.0.0.1", `port=${port}`, `key=${KEY}`];
  start(join(process.env.REINS_AGL_BIN, "agl-server"), args, { cwd: project([]).folder });
  const server = clientsOf(`http://127.0.0.1:${port}`);
  await expect.poll(() => server.client.listRollouts(["queuing"]), { timeout: 50_000 }).toEqual([]);
  return server;
}

/** Agent Lightning's own server joins in where REINS_AGL_BIN names the folder of its commands. */
export const SERVERS = ["pushing", "polled", ...(process.env.REINS_AGL_BIN ? ["Agent Lightning"] : [])];

/** A server of the given kind, and controllers whose agent `sh` runs each input as a script. */
export async function rig(kind = "pushing", given = undefined) {
  const server =
    given ?? (kind === "Agent Lightning" ? await startAgentLightning() : await startTestGateway());
  const relay = await startRelay(server.url, { hidesReins: kind === "polled" });
  const files = project([]);
  const { client } = server;

  const startController = (args = [], env = {}) =>
    startReins(
      [
        ...["controller", "runner_type=local", `agl_server.url=${relay.url}`, `agl_server.key=${KEY}`],
        ...["local_runner.poll_interval=0.05", "--agent", "sh=sh -c {{.}}", ...args],
      ],
      { cwd: files.folder, env: { TMPDIR: files.folder, ...env } },
    );
  const enqueue = (rollout_id, input, { agent_class = "sh", env_map, ...config } = {}) =>
    client.createRollouts([{ rollout_id, input, config: { ...config, local: { agent_class, env_map } } }]);
  const statusOf = async (id) => (await client.getRollout(id))?.status;
  async function ending(id) {
    await expect.poll(async () => (await statusOf(id)).state).toMatch(/succeeded|failed/);
    const { state, error_message } = await statusOf(id);
    return error_message ?? state;
  }
  return { ...server, ...files, relay, startController, enqueue, statusOf, ending };
}
