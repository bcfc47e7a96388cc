// What reading a long conversation costs, and how long it or any other large job keeps the gateway from its callers.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { Connection } from "../../src/client/connection.js";
import { rolloutUrls } from "../../src/client/urls.js";
import { Scope } from "../../src/index.js";
import { type Figure, sideBySide } from "../figure.js";
import { LongSessions } from "../gateway/long-sessions.js";
import { delayMs, KEY, MODEL, type Server, startServer } from "../gateway/servers.js";

const TURNS = { short: 40, long: 400 };
const LOG_PART = Buffer.alloc(1024 * 1024, "a line of a log\n").toString("base64");

type Job = (connection: Connection) => Promise<unknown>;

const reading =
  (path: string): Job =>
  async (connection) => {
    for await (const _ of await connection.stream("GET", path, { waitMs: Infinity }));
  };

const READS: Record<string, Job> = {
  "a trajectory": reading("/api/reins/rollouts/a/trajectories"),
  async "a conversation"(connection) {
    for (let [offset, before] = [0, -1]; offset > before; ) {
      const page = await connection.raw("GET", "/api/reins/rollouts/a/steps", { query: { offset } });
      [before, offset] = [offset, Number(page.get("next_offset")?.text)];
    }
  },
  ...Object.fromEntries(
    ["trajectories", "messages", "atif"].map((format) => [
      `the export of ${format}`,
      reading(`/api/reins/export?format=${format}`),
    ]),
  ),
};

export async function* measure(): AsyncIterable<Figure> {
  await using scope = new Scope();
  const sessions = await LongSessions.start(scope, TURNS.long);
  const [short, long] = [
    await recorded(scope, sessions, TURNS.short),
    await recorded(scope, sessions, TURNS.long),
  ];
  const timed =
    (job: Job, { connection }: Recorded) =>
    async (): Promise<number> => {
      const startedAt = performance.now();
      await job(connection);
      return performance.now() - startedAt;
    };
  for (const [name, job] of Object.entries(READS)) {
    const sides = { short: timed(job, short), long: timed(job, long) };
    await sideBySide(2, sides);
    const ms = await sideBySide(5, sides);
    yield {
      name: `Time to read ${name}, ${TURNS.long} turns over ${TURNS.short}`,
      value: ms.long / ms.short,
      target: { atMost: 12 },
      detail: `${ms.long.toFixed(0)} and ${ms.short.toFixed(0)} ms`,
    };
  }

  const pauses = new Map<string, number>();
  const jobs: Record<string, Job> = {
    ...READS,
    "the export of triplets": reading("/api/reins/export?format=triplets"),
    "a trainer's triplets": reading("/api/rollouts/a/events?format=triplet"),
    "a log of 64 MiB": (connection) => bigLog(long.server, connection),
    "a stream that never ends": () => endlessStream(scope, long.server),
    "a clean-up": (connection) =>
      connection.raw("POST", "/api/reins/prune", { body: { older_than_seconds: 0 } }),
  };
  for (const [name, job] of Object.entries(jobs)) {
    await delayMs(long.connection, 1);
    await sleep(50);
    await job(long.connection);
    await sleep(50);
    pauses.set(name, await delayMs(long.connection, 1));
  }
  yield {
    name: "The longest pause",
    value: Math.max(...pauses.values()),
    unit: " ms",
    target: { atMost: 100 },
    detail: Array.from(pauses, ([name, ms]) => `${name} ${ms.toFixed(0)}`).join(", "),
  };
}

interface Recorded {
  server: Server;
  connection: Connection;
}

async function recorded(scope: Scope, sessions: LongSessions, turns: number): Promise<Recorded> {
  const server = await startServer(scope, "reins");
  const connection = new Connection({ url: server.url, key: KEY });
  scope.defer(() => connection.close());
  await sessions.open(server, ["a"]);
  for (let turn = 0; turn < turns; turn++) await sessions.call(server, "a", turn);
  await server.client.postEvent("a", "reward", { value: 1 });
  for (const state of ["running", "succeeded"])
    await connection.raw("PATCH", "/api/rollouts/a", { body: { status: { state } } });
  return { server, connection };
}

async function bigLog({ client }: Server, connection: Connection): Promise<void> {
  const path = "/api/reins/rollouts/loud";
  await client.createRollouts([{ rollout_id: "loud", input: null }]);
  await connection.raw("POST", `${path}/claim`, { body: { token: "t", controller: "bench" } });
  for (let offset = 0; offset < 64 * 1024 ** 2; offset += 1024 ** 2)
    await connection.raw("POST", `${path}/logs`, {
      body: { token: "t", logs: [{ name: "stdout", offset, base64: LOG_PART }] },
    });
  for (let offset = 0; offset < 64 * 1024 ** 2; )
    offset = Number(
      (await connection.raw("GET", `${path}/logs/stdout`, { query: { offset } })).get("next_offset")?.text,
    );
}

/** Until the gateway cuts it off. */
async function endlessStream(scope: Scope, { client, url }: Server): Promise<void> {
  const chunk = {
    id: "c",
    object: "chat.completion.chunk",
    model: MODEL,
    choices: [{ index: 0, delta: { content: " word" } }],
  };
  const events = `data: ${JSON.stringify(chunk)}\n\n`.repeat(100);
  const model = createServer((_, response) => {
    const endless = new Readable({ read: () => void endless.push(events) });
    endless.pipe(response.writeHead(200, { "content-type": "text/event-stream" }));
  });
  await once(model.listen(0, "127.0.0.1"), "listening");
  scope.defer(() => void model.close().closeAllConnections());
  await client.forgetModels();
  await client.registerModels([
    { model: MODEL, endpoint: `http://127.0.0.1:${(model.address() as AddressInfo).port}` },
  ]);
  await client.createRollouts([{ rollout_id: "endless", input: null }]);
  const answer = await fetch(`${rolloutUrls(url, "endless", true).openai}/chat/completions`, {
    method: "POST",
    headers: { "x-api-key": KEY },
    body: JSON.stringify({ messages: [], stream: true }),
  });
  await answer.body?.pipeTo(new WritableStream()).catch(() => {});
}
