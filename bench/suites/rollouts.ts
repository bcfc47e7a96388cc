import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import type { RolloutRequest } from "../../src/client/index.js";
import { Scope } from "../../src/index.js";
import { type Figure, sideBySide } from "../figure.js";
import {
  hasPeer,
  KEY,
  NO_PEER,
  rates,
  type Server,
  type Side,
  startProgram,
  startServer,
} from "../gateway/servers.js";

const ROUNDS = 3;
const BATCH_LENGTH = 50;
const LATENCY_SAMPLES = 15;
const POLL_MS = 100;
const WAIT_MS_MAX = 120_000;

const agentOf = (name: string): RolloutRequest => ({
  input: {},
  config: { local: { agent_class: `idle_agents:${name}` } },
});

export async function* measure(): AsyncIterable<Figure> {
  if (!hasPeer()) return yield { name: "Rollouts through a gateway and a controller", skipped: NO_PEER };
  await using scope = new Scope();
  const [reins, peer] = [await startBoth(scope, "reins"), await startBoth(scope, "peer")];

  const rate = await sideBySide(ROUNDS, {
    reins: () => rolloutsPerSecond(reins),
    peer: () => rolloutsPerSecond(peer),
  });
  yield {
    name: "No-op Python rollouts, end to end",
    value: rate.reins / rate.peer,
    target: { atLeast: 5 },
    detail: rates(rate),
  };

  const wait = await sideBySide(LATENCY_SAMPLES, {
    reins: () => msUntilRunning(reins),
    peer: () => msUntilRunning(peer),
  });
  yield {
    name: "Enqueue to running, median",
    value: wait.reins / wait.peer,
    target: { atMost: 0.2 },
    detail: `Reins ${wait.reins.toFixed(1)} ms, Agent Lightning ${wait.peer.toFixed(1)} ms, polling every ${POLL_MS} ms`,
  };
}

/** A server and its own controller. Both sides' agents run on the peer's Python. */
async function startBoth(scope: Scope, side: Side): Promise<Server> {
  const server = await startServer(scope, side);
  const settings = [
    "runner_type=local",
    `agl_server.url=${server.url}`,
    `agl_server.key=${KEY}`,
    `local_runner.poll_interval=${POLL_MS / 1000}`,
    ...(side === "reins" ? [`--python=${process.env.REINS_AGL_BIN}/python`] : []),
  ];
  const env = { PYTHONPATH: fileURLToPath(new URL("../gateway", import.meta.url)) };
  await startProgram(scope, side, "agl-controller", settings, env);
  await runToEnd(server, [agentOf("Noop")]);
  return server;
}

async function rolloutsPerSecond(server: Server): Promise<number> {
  const startedAt = performance.now();
  await runToEnd(server, Array(BATCH_LENGTH).fill(agentOf("Noop")));
  return (1000 * BATCH_LENGTH) / (performance.now() - startedAt);
}

/** By the server's own timestamps, read while the agent naps. */
async function msUntilRunning(server: Server): Promise<number> {
  // So that the rollout arrives at any point of the peer's polling.
  await sleep(Math.random() * POLL_MS);
  let waitedMs = Number.NaN;
  await runToEnd(server, [agentOf("Nap")], async (id) => {
    const status = (await server.client.getRollout(id))?.status;
    if (status?.state === "running") waitedMs = 1000 * (status.updated_at - status.created_at);
  });
  return waitedMs;
}

async function runToEnd(
  { client, url }: Server,
  batch: RolloutRequest[],
  look?: (id: string) => Promise<void>,
): Promise<void> {
  const { total_terminal: after } = await client.listFinished({ limit: 1 });
  const [first] = await client.createRollouts(batch);
  for (const deadline = performance.now() + WAIT_MS_MAX; performance.now() < deadline; await sleep(20)) {
    await look?.(first?.rollout_id ?? "");
    const { items } = await client.listFinished({ after });
    if (items.some(({ state }) => state === "failed")) throw new Error(`A rollout failed on ${url}.`);
    if (items.length === batch.length) return;
  }
  throw new Error(`The rollouts on ${url} did not finish.`);
}
