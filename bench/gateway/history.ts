import type { Scope } from "../../src/index.js";
import { RawJson } from "../../src/json/raw-json.js";
import { openRun } from "../../src/runs/start.js";
import { queueTasks } from "../../src/runs/tasks.js";
import { NO_CALLS } from "../../src/scoring/calls.js";
import { evidenceOfStep } from "../../src/scoring/evidence.js";
import { type Report, reportOf } from "../../src/scoring/report.js";
import { Store } from "../../src/store/store.js";
import { outcomeToJson, unmeasuredOutcome } from "../../src/tree/outcome.js";
import { scratchIn } from "../command.js";
import { type Server, startServer } from "./servers.js";

export const QUEUED = 100;
export const input = { data_id: "d", question: "What is the sum of the first hundred odd numbers?" };
const MS_APART = 50;

/** One in twenty times out. */
export function reportAt(index: number): Report {
  const isTimeout = index % 20 === 0;
  const outcome = {
    ...unmeasuredOutcome(isTimeout ? "timeout" : "exit", true),
    exitCode: isTimeout ? null : 0,
    durationMs: (index * 7919) % 60_000,
  };
  return reportOf(
    evidenceOfStep({ reward_file: { reward: index % 2 }, outcome: outcomeToJson(outcome) }),
    NO_CALLS,
  );
}

/** Gateways on 100,000 and 1,000,000 finished rollouts. They start together: one that has idled is smaller. */
export async function serveHistories(scope: Scope): Promise<[small: Server, large: Server]> {
  const [small, large] = [await storeHistory(scope, 100_000), await storeHistory(scope, 1_000_000)];
  return [await serve(scope, small), await serve(scope, large)];
}

/** A gateway on that many finished runs, each of a few tasks. */
export async function serveRuns(scope: Scope, count: number): Promise<Server> {
  const folder = scratchIn(scope);
  const store = new Store(folder);
  const tasks = Array(4).fill(RawJson.of(input));
  const finish = async (name: string): Promise<void> => {
    const { run } = await store.write(() => openRun(store, { name, recipe: "bench" }));
    await queueTasks(store, name, 0, tasks);
    await store.write(() => {
      for (const [index, id] of store.rollouts.ids(["queuing"], tasks.length, run.id).entries()) {
        const head = store.rollouts.head(id);
        if (head) store.endings.end(head, reportAt(index));
      }
    });
  };
  await Promise.all(Array.from({ length: count }, (_, index) => finish(`run-${index}`)));
  store.close();
  return startServer(scope, "reins", [`--state=${folder}`]);
}

/** A folder of rollouts that finished at a steady pace. */
async function storeHistory(scope: Scope, count: number): Promise<string> {
  const folder = scratchIn(scope);
  let stored = 0;
  const startedAt = Date.now() - count * MS_APART;
  const store = new Store(folder, { now: () => startedAt + stored * MS_APART, after: () => () => {} });
  const item = { input: RawJson.of(input) };
  while (stored < count) {
    await store.write(() => {
      for (const end = stored + 50_000; stored < end; stored++) {
        const [rollout] = store.rollouts.create([item]);
        const head = rollout && store.rollouts.head(rollout.rollout_id);
        if (head) store.endings.end(head, reportAt(stored));
      }
    });
  }
  store.close();
  return folder;
}

async function serve(scope: Scope, folder: string): Promise<Server> {
  const server = await startServer(scope, "reins", [`--state=${folder}`]);
  await server.client.createRollouts(Array(QUEUED).fill({ input }));
  return server;
}

export const residentMebibytes = async ({ tree }: Server): Promise<number> =>
  (await tree.inspect()).memoryBytes / 2 ** 20;
