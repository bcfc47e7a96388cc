import { Scope } from "../../src/index.js";
import { type Figure, sideBySide } from "../figure.js";
import { input, QUEUED, residentMebibytes, serveHistories } from "../gateway/history.js";
import {
  hasPeer,
  type Load,
  NO_PEER,
  rates,
  requestsPerSecond,
  type Side,
  startServer,
} from "../gateway/servers.js";

const ROUNDS = 5;
const BATCH_LENGTH = 1000;

export async function* measure(): AsyncIterable<Figure> {
  if (hasPeer()) yield* besidePeer();
  else yield { name: "GETs and rollouts created", skipped: NO_PEER };
  yield* withHistory();
}

async function* besidePeer(): AsyncIterable<Figure> {
  await using scope = new Scope();
  const [reins, peer] = [await startServer(scope, "reins"), await startServer(scope, "peer")];
  async function both(load: Load): Promise<Record<Side, number>> {
    const sides = {
      reins: () => requestsPerSecond(reins.url, load),
      peer: () => requestsPerSecond(peer.url, load),
    };
    // Both sides are warmed up alike.
    await sideBySide(2, sides);
    return sideBySide(ROUNDS, sides);
  }

  for (const { client } of [reins, peer]) await client.createRollouts([{ rollout_id: "a", input }]);
  const gets = await both({ method: "GET", path: "/api/rollouts/a", connections: 32, durationMs: 2000 });
  yield {
    name: "GETs, 32 connections",
    value: gets.reins / gets.peer,
    target: { atLeast: 3 },
    detail: rates(gets),
  };

  const config = {
    timeout_seconds: 1200,
    local: { agent_class: "agent:Agent", env_map: { QUESTION: "input.question" } },
  };
  // As from a trainer: the tasks differ, and the config does not.
  const items = Array.from({ length: BATCH_LENGTH }, (_, index) => ({
    input: { ...input, data_id: String(index) },
    is_train: true,
    config,
    metadata: {},
  }));
  const body = JSON.stringify(items);
  const batches = await both({
    method: "POST",
    path: "/api/rollouts",
    body,
    connections: 1,
    durationMs: 2000,
  });
  yield {
    name: "Rollouts created, in batches of 1,000",
    value: batches.reins / batches.peer,
    target: { atLeast: 2 },
    detail: rates({ reins: batches.reins * BATCH_LENGTH, peer: batches.peer * BATCH_LENGTH }),
  };
}

async function* withHistory(): AsyncIterable<Figure> {
  await using scope = new Scope();
  const [small, large] = await serveHistories(scope);
  const load = {
    method: "GET",
    path: "/api/rollouts?state_in=queuing",
    connections: 1,
    durationMs: 1000,
  } as const;
  const listMs = await sideBySide(ROUNDS, {
    small: async () => 1000 / (await requestsPerSecond(small.url, load)),
    large: async () => 1000 / (await requestsPerSecond(large.url, load)),
  });
  yield {
    name: "Listing the queue, 1,000,000 stored over 100,000",
    value: listMs.large / listMs.small,
    target: { atMost: 1.5 },
    detail: `${listMs.large.toFixed(2)} ms and ${listMs.small.toFixed(2)} ms for ${QUEUED} rollouts`,
  };
  const [smallSize, largeSize] = [await residentMebibytes(small), await residentMebibytes(large)];
  yield {
    name: "Memory, 1,000,000 stored over 100,000",
    value: largeSize / smallSize,
    target: { atMost: 1.3 },
    detail: `${largeSize.toFixed(0)} MiB and ${smallSize.toFixed(0)} MiB`,
  };
}
