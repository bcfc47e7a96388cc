import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Scope } from "../../src/index.js";
import { RawJson } from "../../src/rollout/raw-json.js";
import { bareReport } from "../../src/rollout/report.js";
import { Store } from "../../src/store/store.js";
import { type Figure, sideBySide } from "../figure.js";
import {
  hasPeer,
  type Load,
  NO_PEER,
  rates,
  requestsPerSecond,
  type Server,
  startServer,
} from "../gateway/servers.js";

const ROUNDS = 3;
const BATCH_LENGTH = 1000;
const QUEUED = 100;
const input = { data_id: "d", question: "What is the sum of the first hundred odd numbers?" };

export async function* measure(): AsyncIterable<Figure> {
  if (hasPeer()) yield* besidePeer();
  else yield { name: "GETs and rollouts created", skipped: NO_PEER };
  yield* withHistory();
}

async function* besidePeer(): AsyncIterable<Figure> {
  await using scope = new Scope();
  const [reins, peer] = [await startServer(scope, "reins"), await startServer(scope, "peer")];
  const both = (load: Load) =>
    sideBySide(ROUNDS, {
      reins: () => requestsPerSecond(reins.url, load),
      peer: () => requestsPerSecond(peer.url, load),
    });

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
  const body = JSON.stringify(Array(BATCH_LENGTH).fill({ input, is_train: true, config, metadata: {} }));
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
  const [small, large] = [await serveHistory(scope, 100_000), await serveHistory(scope, 1_000_000)];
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
  const mebibytes = async ({ tree }: Server): Promise<number> =>
    ((await tree.inspect()).memoryBytes ?? Number.NaN) / 2 ** 20;
  const [smallSize, largeSize] = [await mebibytes(small), await mebibytes(large)];
  yield {
    name: "Memory, 1,000,000 stored over 100,000",
    value: largeSize / smallSize,
    target: { atMost: 1.3 },
    detail: `${largeSize.toFixed(0)} MiB and ${smallSize.toFixed(0)} MiB`,
  };
}

/** A gateway on a folder of finished rollouts, with a few queued. */
async function serveHistory(scope: Scope, count: number): Promise<Server> {
  const folder = mkdtempSync(join(tmpdir(), "reins-bench-"));
  scope.defer(() => rmSync(folder, { recursive: true, force: true }));
  const store = new Store(folder);
  const [item, report] = [{ input: RawJson.of(input) }, bareReport("succeeded", null)];
  for (let stored = 0; stored < count; stored += 50_000) {
    await store.write(() => {
      for (let index = 0; index < 50_000; index++) {
        const standing = store.rollouts.standing(store.rollouts.create(item).rollout_id);
        if (standing) store.endings.end(standing, report);
      }
    });
  }
  store.close();
  const server = await startServer(scope, "reins", [`--state=${folder}`]);
  await server.client.createRollouts(Array(QUEUED).fill({ input }));
  return server;
}
