// What a long call costs the gateway in a training run, by each way that an agent can reach its model.
import { Connection } from "../../src/client/connection.js";
import { proxyUrl } from "../../src/client/urls.js";
import { Scope } from "../../src/index.js";
import type { RolloutPage } from "../../src/schemas/inspection.js";
import type { Figure } from "../figure.js";
import { tokensOf } from "../gateway/random-answers.js";
import { KEY, MODEL, type Server, startServer } from "../gateway/servers.js";
import { ANSWER_TOKENS, answerAt, startTokenServer, wordsOf } from "../gateway/token-server.js";

const SESSIONS = 32;
/** With the token that ends the message. */
const READ_TOKENS = 400;
const MEASURED_TURNS = 12;
const [SHORT_TOKENS, LONG_TOKENS] = [3000, 30_000];

interface Way {
  path: string;
  bodyOf(messages: { role: string; content: string }[]): object;
  model?: { api?: string; server?: string };
}

const CHAT: Way = { path: "openai/v1/chat/completions", bodyOf: (messages) => ({ messages }) };
const WAYS: Record<string, Way> = {
  plain: CHAT,
  streamed: { ...CHAT, bodyOf: (messages) => ({ messages, stream: true }) },
  "translated from Messages": {
    path: "anthropic/v1/messages",
    bodyOf: (messages) => ({ messages, max_tokens: ANSWER_TOKENS, stream: true }),
    model: { api: "chat" },
  },
  "translated from Responses": {
    path: "openai/v1/responses",
    bodyOf: (input) => ({ input, stream: true }),
    model: { api: "chat" },
  },
  "with --model-server vllm": { ...CHAT, model: { server: "vllm" } },
};

export async function* measure(): AsyncIterable<Figure> {
  await using scope = new Scope();
  const gateway = await startServer(scope, "reins");
  const [long, short] = [await cpuMsOfCalls(gateway, LONG_TOKENS), await cpuMsOfCalls(gateway, SHORT_TOKENS)];
  const plain = Number(long.plain);
  for (const [way, cpuMs] of Object.entries(long).slice(1))
    yield {
      name: `CPU time for a call of 30,000 tokens ${way}, over a plain one`,
      value: cpuMs / plain,
      detail: `${cpuMs.toFixed(2)} and ${plain.toFixed(2)} ms; ${short[way]?.toFixed(2)} ms at 3,000 tokens`,
    };
}

/** The ways take their turns one after another, so that the machine's drift falls on all alike. */
async function cpuMsOfCalls(gateway: Server, tokens: number): Promise<Record<string, number>> {
  await using scope = new Scope();
  let generated = 0;
  const url = await startTokenServer(scope, () => generated++);
  const connection = new Connection({ url: gateway.url, key: KEY });
  scope.defer(() => connection.close());
  const runs = await Promise.all(
    Object.entries(WAYS).map(async ([name, way]) => ({
      name,
      cpuMs: 0,
      take: await startRun(connection, url, way),
    })),
  );
  const turns = tokens / (READ_TOKENS + ANSWER_TOKENS) + MEASURED_TURNS / 2;
  for (let turn = 0; turn < turns; turn++)
    for (const run of runs) {
      const before = (await gateway.tree.inspect()).cpuMs;
      await run.take(turn);
      if (turn >= turns - MEASURED_TURNS) run.cpuMs += (await gateway.tree.inspect()).cpuMs - before;
    }
  if (generated !== SESSIONS * (turns - 1)) throw new Error("A call with --model-server was sent as text");
  return Object.fromEntries(runs.map(({ name, cpuMs }) => [name, cpuMs / (SESSIONS * MEASURED_TURNS)]));
}

/** Returns what makes each of its sessions take a turn. */
async function startRun(
  connection: Connection,
  url: string,
  { path, bodyOf, model }: Way,
): Promise<(turn: number) => Promise<unknown>> {
  const body = {
    recipe: "bench",
    train: true,
    model: { name: MODEL, url, ...model },
    tasks: Array(SESSIONS).fill(0),
  };
  const { name: run } = await connection.json<{ name: string }>("POST", "/api/reins/runs", { body });
  const { items } = await connection.json<RolloutPage>("GET", "/api/reins/rollouts", { query: { run } });
  const sessions = items.map(({ id }) => ({ id, messages: [] as Parameters<Way["bodyOf"]>[0] }));
  return (turn) =>
    Promise.all(
      sessions.map(async ({ id, messages }) => {
        messages.push({ role: "user", content: wordsOf(tokensOf(READ_TOKENS - 1)) });
        const route = `${proxyUrl("", id, "train")}/${path}`;
        await (await connection.stream("POST", route, { body: bodyOf(messages) })).arrayBuffer();
        messages.push({ role: "assistant", content: wordsOf(answerAt(turn)) });
      }),
    );
}
