// A scripted model that answers at once, so that the proxy is all there is to measure.
// Its path gives the lengths of the prompt and the answer, in tokens. It prints its port.
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";

const answers = new Map<string, Buffer>();

const tokenIds = (count: number): number[] =>
  Array.from({ length: count }, (_, index) => (index * 7919) % 150_000);

function answerFor(path: string): Buffer {
  const [prompt_tokens = 0, completion_tokens = 0] = path.split("/").slice(1).map(Number);
  const token_ids = tokenIds(completion_tokens);
  const content = token_ids.map((id) => ({
    token: " word",
    logprob: -id / 70_001,
    bytes: [32, 119, 111, 114, 100],
    top_logprobs: [],
  }));
  const message = { role: "assistant", content: " word".repeat(completion_tokens) };
  const completion = {
    object: "chat.completion",
    prompt_token_ids: tokenIds(prompt_tokens),
    choices: [{ index: 0, message, finish_reason: "stop", token_ids, logprobs: { content } }],
    usage: { prompt_tokens, completion_tokens },
  };
  const answer = Buffer.from(JSON.stringify(completion));
  answers.set(path, answer);
  return answer;
}

const server = createServer({ keepAliveTimeout: 600_000 }, (request, response) => {
  const answer = answers.get(request.url ?? "") ?? answerFor(request.url ?? "");
  request.resume().on("end", () => {
    response
      .writeHead(200, { "content-type": "application/json", "content-length": answer.length })
      .end(answer);
  });
});
server.listen(0, "127.0.0.1", () => console.log((server.address() as AddressInfo).port));
