import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { rolloutUrls } from "../../src/client/urls.js";
import { Scope, spawn } from "../../src/index.js";
import { type Figure, sideBySide } from "../figure.js";
import { type ApiRequest, requestsOf } from "../gateway/requests.js";
import {
  BASELINE,
  hasPeer,
  MODEL,
  NO_PEER,
  rates,
  requestsPerSecond,
  type Server,
  startServer,
} from "../gateway/servers.js";

const ROUNDS = 5;
const ROUND_MS = 2000;

interface Call {
  promptTokens: number;
  answerTokens: number;
  connections: number;
  /** Default: a chat completion with one message. */
  request?: ApiRequest;
}

const SHORT = { promptTokens: 20, answerTokens: 10 };
const LONG = { promptTokens: 8000, answerTokens: 256 };

export async function* measure(): AsyncIterable<Figure> {
  await using scope = new Scope();
  const model = await startModel(scope);
  if (BASELINE) yield* overBaseline(scope, model);
  yield* translation(scope, model);
  if (!hasPeer()) return yield { name: "The proxy", skipped: NO_PEER };
  const [reins, peer] = [await startServer(scope, "reins"), await startServer(scope, "peer")];
  const both = (call: Call) => ({
    reins: () => callsPerSecond(model, call, reins),
    peer: () => callsPerSecond(model, call, peer),
  });

  // Both sides are warmed up alike: a gateway runs for hours, and its first seconds are compilation.
  await sideBySide(2, both({ ...SHORT, connections: 32 }));
  const wide = await sideBySide(ROUNDS, both({ ...SHORT, connections: 32 }));
  yield {
    name: "Recorded calls, 32 connections",
    value: wide.reins / wide.peer,
    target: { atLeast: 10 },
    detail: rates(wide),
  };

  const one = { ...SHORT, connections: 1 };
  const serial = await sideBySide(ROUNDS, { ...both(one), direct: () => callsPerSecond(model, one) });
  const addedMs = (rate: number): number => 1000 / rate - 1000 / serial.direct;
  yield {
    name: "Latency added by the proxy",
    value: addedMs(serial.reins) / addedMs(serial.peer),
    target: { atMost: 0.5 },
    detail: `Reins ${addedMs(serial.reins).toFixed(2)} ms, Agent Lightning ${addedMs(serial.peer).toFixed(2)} ms`,
  };

  const long = await sideBySide(ROUNDS, both({ ...LONG, connections: 32 }));
  yield {
    name: "Recorded calls, 8,000-token prompts and 256 log probabilities",
    value: long.reins / long.peer,
    target: { atLeast: 5 },
    detail: rates(long),
  };
}

async function* overBaseline(scope: Scope, model: string): AsyncIterable<Figure> {
  const flags = ["--model-api", "chat"];
  const [reins, baseline] = [
    await startServer(scope, "reins", flags),
    await startServer(scope, "baseline", flags),
  ];
  const calls = {
    "Short calls": SHORT,
    "Long calls": LONG,
    "Translated calls of 20 turns": { ...LONG, request: requestsOf(20, LONG.promptTokens).messages },
  };
  for (const [name, call] of Object.entries(calls)) {
    const on = (server: Server) => () => callsPerSecond(model, { ...call, connections: 32 }, server);
    const sides = { reins: on(reins), baseline: on(baseline) };
    await sideBySide(1, sides);
    const rate = await sideBySide(ROUNDS, sides);
    yield {
      name: `${name} a second, over another build`,
      value: rate.reins / rate.baseline,
      target: { atLeast: 1 },
      detail: `${rate.reins.toFixed(0)}/s, against ${rate.baseline.toFixed(0)}/s`,
    };
  }
}

/** Each API is asked the same of the same server: a tool, and some turns of calls to it. */
async function* translation(scope: Scope, model: string): AsyncIterable<Figure> {
  const server = await startServer(scope, "reins", ["--model-api", "chat"]);
  for (const [turns, call] of [
    [0, SHORT],
    [20, LONG],
  ] as const) {
    const sides = Object.entries(requestsOf(turns, call.promptTokens)).map(([api, request]) => [
      api,
      () => callsPerSecond(model, { ...call, connections: 32, request }, server),
    ]);
    const { chat = 0, ...others } = await sideBySide<string>(ROUNDS, Object.fromEntries(sides));
    yield {
      name: `Translated calls over those passed through, the slowest API, ${turns} earlier turns`,
      value: Math.min(...Object.values(others)) / chat,
      target: { atLeast: 0.6 },
      detail: Object.entries({ chat, ...others })
        .map(([api, rate]) => `${api} ${rate.toFixed(0)}/s`)
        .join(", "),
    };
  }
}

async function startModel(scope: Scope): Promise<string> {
  const script = fileURLToPath(new URL("../gateway/model-server.ts", import.meta.url));
  const { stdout } = await scope.start(() => spawn(process.execPath, ["--import", "tsx", script]));
  const [port] = stdout ? await once(stdout, "data") : [];
  return `http://127.0.0.1:${Number(port)}`;
}

/** Through the server, checking that it recorded a call; or without one, straight to the model. */
async function callsPerSecond(model: string, call: Call, server?: Server): Promise<number> {
  const { promptTokens, answerTokens, connections } = call;
  const base = `/${promptTokens}/${answerTokens}`;
  const request = call.request ?? requestsOf(0, promptTokens).chat;
  const body = JSON.stringify(request.body);
  const load = { method: "POST", body, connections, durationMs: ROUND_MS } as const;
  if (!server) return requestsPerSecond(model, { ...load, path: `${base}/chat/completions` });

  const { client, url } = server;
  await client.forgetModels();
  await client.registerModels([{ model: MODEL, endpoint: model + base }]);
  await client.createRollouts([{ rollout_id: "a", input: null }]);
  const path = rolloutUrls("", "a", true)[request.vendor] + request.path;
  await requestsPerSecond(url, { ...load, path, durationMs: 0 });
  if ((await client.listEvents("a")).length !== connections)
    throw new Error(`${url} did not record every call.`);
  const rate = await requestsPerSecond(url, { ...load, path });
  await client.deleteRollout("a");
  return rate;
}
