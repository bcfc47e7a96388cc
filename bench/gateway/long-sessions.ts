// Many agents in long conversations, and the model that answers them as vLLM does. Both cost little, since they
// share their cores with the gateway: every session's text is a slice of one buffer, behind a start of its own.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { Agent, type Dispatcher } from "undici";
import { rolloutUrls } from "../../src/client/urls.js";
import type { Scope } from "../../src/index.js";
import { choiceOf, tokensOf } from "./random-answers.js";
import { KEY, MODEL, type Server } from "./servers.js";

const READ_TOKENS = 400;
const ANSWER_TOKENS = 100;
export const TURN_TOKENS = READ_TOKENS + ANSWER_TOKENS;

interface Script {
  /** The request of a turn, after the session's own start. */
  request(turn: number): Buffer[];
  answer(turn: number): Buffer[];
}

/** Its words are random, and so compress badly. Like most real conversations, it is not all ASCII. */
function scriptOf(turns: number): Script {
  const textOf = (ids: number[]): string =>
    ids.map((id) => `${id % 12 === 0 ? "\n" : id % 97 === 0 ? "—" : " "}${id.toString(36)}`).join("");
  let [messages, ids] = ["", ""];
  const marks = Array.from({ length: turns }, (_, turn) => {
    const [read, token_ids] = [tokensOf(READ_TOKENS), tokensOf(ANSWER_TOKENS)];
    messages += `,${JSON.stringify({ role: "user", content: textOf(read) })}`;
    ids += `,${read}`;
    const choice = choiceOf(token_ids, textOf);
    const choices = JSON.stringify([{ index: 0, ...choice }]);
    const usage = JSON.stringify({
      prompt_tokens: turn * TURN_TOKENS + READ_TOKENS,
      completion_tokens: ANSWER_TOKENS,
    });
    const mark = {
      asked: Buffer.byteLength(messages),
      prompt: ids.length,
      head: Buffer.from(`{"choices":${choices},"usage":${usage},"prompt_token_ids":[1`),
    };
    messages += `,${JSON.stringify(choice.message)}`;
    ids += `,${token_ids}`;
    return mark;
  });
  const [allMessages, allIds, end] = [Buffer.from(messages), Buffer.from(ids), Buffer.from("]}")];
  return {
    request: (turn) => [allMessages.subarray(0, marks[turn]?.asked), end],
    answer: (turn) => [marks[turn]?.head ?? end, allIds.subarray(0, marks[turn]?.prompt), end],
  };
}

export class LongSessions {
  /** How long the model takes over each answer. */
  thinkingMs = 0;
  readonly #dispatcher = new Agent();

  private constructor(
    private readonly script: Script,
    readonly modelUrl: string,
  ) {}

  static async start(scope: Scope, turns: number): Promise<LongSessions> {
    const script = scriptOf(turns);
    const model = createServer({ keepAliveTimeout: 600_000 }, (request, response) => {
      let turn = Number.NaN;
      request.on("data", (chunk: Buffer) => {
        if (Number.isNaN(turn))
          turn = Number(/"user": ?"turn (\d+)/.exec(chunk.toString("latin1", 0, 200))?.[1]);
      });
      const answer = (): void => {
        const parts = script.answer(turn);
        const length = parts.reduce((sum, part) => sum + part.length, 0);
        response.writeHead(200, { "content-type": "application/json", "content-length": length });
        for (const part of parts) response.write(part);
        response.end();
      };
      request.on("end", () => (sessions.thinkingMs > 0 ? setTimeout(answer, sessions.thinkingMs) : answer()));
    });
    await once(model.listen({ port: 0, host: "127.0.0.1", backlog: 8192 }), "listening");
    const sessions: LongSessions = new LongSessions(
      script,
      `http://127.0.0.1:${(model.address() as AddressInfo).port}`,
    );
    scope.defer(() => Promise.all([sessions.#dispatcher.destroy(), model.close().closeAllConnections()]));
    return sessions;
  }

  async open({ client }: Server, ids: readonly string[]): Promise<void> {
    await client.registerModels([{ model: MODEL, endpoint: this.modelUrl }]);
    await client.createRollouts(ids.map((rollout_id) => ({ rollout_id, input: null })));
  }

  /** Rejects unless the call is answered. */
  call({ url }: Pick<Server, "url">, id: string, turn: number): Promise<void> {
    const start = `{"user":"turn ${turn}","messages":[{"role":"system","content":"You are in session ${id}."}`;
    const request: Dispatcher.DispatchOptions = {
      origin: url,
      method: "POST",
      path: `${rolloutUrls("", id, true).openai}/chat/completions`,
      headers: { authorization: `Bearer ${KEY}`, "content-type": "application/json" },
      body: Buffer.concat([Buffer.from(start), ...this.script.request(turn)]),
    };
    return new Promise((resolve, reject) => {
      this.#dispatcher.dispatch(request, {
        onRequestStart() {},
        onResponseStart: (_, status) => status !== 200 && reject(new Error(`${url} answered ${status}.`)),
        onResponseEnd: () => resolve(),
        onResponseError: (_, error) => reject(error),
      });
    });
  }

  /** Each session's call of one turn, 32 at once. */
  async round(server: Pick<Server, "url">, ids: readonly string[], turn: number): Promise<void> {
    const left = ids.values();
    const work = async (): Promise<void> => {
      for (const id of left) await this.call(server, id, turn);
    };
    await Promise.all(Array.from({ length: 32 }, work));
  }
}
