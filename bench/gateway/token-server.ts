// A scripted vLLM with the routes that take token ids. A token is a word, which is its id in base 36.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import type { Scope } from "../../src/index.js";
import { choiceOf, tokensOf } from "./random-answers.js";

export const ANSWER_TOKENS = 100;
const END_OF_TURN = 150_001;
/** The model samples it and the tokeniser never chooses it, so no answer is rendered as it was sampled. */
const UNSPELLED = 150_002;

interface Body {
  messages: { content: string }[];
  token_ids: number[];
  prompt_tokens: number;
  generate_response: { choices: object[] };
}

export const wordsOf = (ids: number[]): string =>
  ids.map((id) => (id >= END_OF_TURN ? "" : `${id % 97 === 0 ? "—" : " "}${id.toString(36)}`)).join("");

const idsOf = ({ messages }: Body): number[] =>
  messages.flatMap(({ content }) => [
    ...(content.match(/\w+/g) ?? []).map((word) => Number.parseInt(word, 36)),
    END_OF_TURN,
  ]);

const answers: number[][] = [];

/** Every conversation gets the same answer at that turn. */
export function answerAt(turn: number): number[] {
  answers[turn] ??= [UNSPELLED, ...tokensOf(ANSWER_TOKENS - 2), END_OF_TURN];
  return answers[turn];
}

function completionAfter(prompt_token_ids: number[]): object {
  const messages = prompt_token_ids.filter((id) => id === END_OF_TURN).length;
  const choice = choiceOf(answerAt((messages - 1) / 2), wordsOf);
  const usage = { prompt_tokens: prompt_token_ids.length, completion_tokens: ANSWER_TOKENS };
  return { choices: [{ index: 0, ...choice }], usage, prompt_token_ids };
}

const ROUTES: Record<string, (body: Body) => object> = {
  "/v1/chat/completions": (body) => completionAfter(idsOf(body)),
  "/v1/chat/completions/render": (body) => ({ token_ids: idsOf(body), sampling_params: {} }),
  "/inference/v1/generate": (body) => completionAfter(body.token_ids),
  "/v1/chat/completions/derender": ({ generate_response, prompt_tokens }) => ({
    choices: generate_response.choices,
    usage: { prompt_tokens, completion_tokens: ANSWER_TOKENS },
  }),
};

/** `onGenerate` hears of each prompt that comes as ids. Returns the server's base URL. */
export async function startTokenServer(scope: Scope, onGenerate: () => void): Promise<string> {
  const server = createServer({ keepAliveTimeout: 600_000 }, async (request, response) => {
    if (request.url?.endsWith("/generate")) onGenerate();
    const answer = ROUTES[request.url ?? ""]?.((await json(request)) as Body);
    response
      .writeHead(answer ? 200 : 404, { "content-type": "application/json" })
      .end(JSON.stringify(answer));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  scope.defer(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`;
}
