// What `--model-server` costs the gateway, where every earlier answer is rendered as other ids than were sampled.
import { Connection } from "../../src/client/connection.js";
import { rolloutUrls } from "../../src/client/urls.js";
import { Scope } from "../../src/index.js";
import type { RolloutPage } from "../../src/schemas/inspection.js";
import type { Figure } from "../figure.js";
import { tokensOf } from "../gateway/random-answers.js";
import { KEY, MODEL, startServer } from "../gateway/servers.js";
import { ANSWER_TOKENS, startTokenServer, wordsOf } from "../gateway/token-server.js";

const SESSIONS = 32;
/** With the token that ends the message. */
const READ_TOKENS = 400;
const TURN_TOKENS = READ_TOKENS + ANSWER_TOKENS;
const MEASURED_TURNS = 6;

interface Answer {
  choices: [{ message: object }];
  usage: { prompt_tokens: number };
}

export async function* measure(): AsyncIterable<Figure> {
  await using scope = new Scope();
  const [url, gateway] = [await startTokenServer(scope), await startServer(scope, "reins")];
  const connection = new Connection({ url: gateway.url, key: KEY });
  scope.defer(() => connection.close());

  async function cpuMsOfCall(name: string, tokens: number, server?: string): Promise<number> {
    const run = { name, recipe: "bench", train: true, model: { name: MODEL, url, server } };
    await connection.json("POST", "/api/reins/runs", { body: { ...run, tasks: Array(SESSIONS).fill(0) } });
    const query = { run: name, limit: SESSIONS };
    const { items } = await connection.json<RolloutPage>("GET", "/api/reins/rollouts", { query });
    const sessions = items.map(({ id }) => ({ id, messages: [] as object[] }));
    const turns = tokens / TURN_TOKENS + MEASURED_TURNS / 2;
    let before = 0;
    for (let turn = 0; turn < turns; turn++) {
      if (turn === turns - MEASURED_TURNS) before = (await gateway.tree.inspect()).cpuMs;
      const calls = sessions.map(async ({ id, messages }) => {
        messages.push({ role: "user", content: wordsOf(tokensOf(READ_TOKENS - 1)) });
        const path = `${rolloutUrls("", id, true).openai}/chat/completions`;
        const { choices, usage } = await connection.json<Answer>("POST", path, { body: { messages } });
        messages.push(choices[0].message);
        if (server && usage.prompt_tokens !== turn * TURN_TOKENS + READ_TOKENS)
          throw new Error(`Turn ${turn} did not go on from the sampled ids`);
      });
      await Promise.all(calls);
    }
    return ((await gateway.tree.inspect()).cpuMs - before) / (items.length * MEASURED_TURNS);
  }

  const large = await cpuMsOfCall("large", 30_000, "vllm");
  for (const [name, other] of [
    ["one without the flag", await cpuMsOfCall("plain", 30_000)],
    ["one of 3,000 tokens", await cpuMsOfCall("small", 3000, "vllm")],
  ] as const)
    yield {
      name: `CPU time for a call of 30,000 tokens with --model-server vllm, over ${name}`,
      value: large / other,
      detail: `${large.toFixed(2)} and ${other.toFixed(2)} ms`,
    };
}
