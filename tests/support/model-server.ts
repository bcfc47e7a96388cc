import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";

/** A chat completion with token ids, as vLLM gives it. */
export const completion = (message = { content: "ok" }) => ({
  id: "chatcmpl-1",
  object: "chat.completion",
  created: 1,
  model: "scripted",
  prompt_token_ids: [1, 2],
  choices: [
    {
      index: 0,
      message: { role: "assistant", content: null, ...message },
      finish_reason: message.tool_calls ? "tool_calls" : "stop",
      token_ids: [3, 4, 5],
      logprobs: { content: [{ token: "t", logprob: -0.5 }] },
    },
  ],
  usage: { prompt_tokens: 2, completion_tokens: 3, total_tokens: 5 },
});

/** Server-sent events. One with a `type` is named by it, as in the Responses and Messages APIs. */
export const sse = (...events) =>
  events
    .map((event) => {
      const data = typeof event === "string" ? event : JSON.stringify(event);
      return `${typeof event.type === "string" ? `event: ${event.type}\n` : ""}data: ${data}\n\n`;
    })
    .join("");

/**
 * A scripted model server. `answer(call, response)` returns `{ status?, headers?, body }` or `{ events }`,
 * or writes to the response itself and returns nothing. `calls` lists what it has received, but for requests
 * for its list of `models`.
 */
export async function startModelServer(answer = () => ({ body: completion() }), models = []) {
  const calls = [];
  const server = createServer(async (request, response) => {
    if (request.method === "GET" && request.url.endsWith("/models"))
      return response.end(JSON.stringify({ object: "list", data: models }));
    const raw = await text(request);
    const call = {
      number: calls.length,
      at: performance.now(),
      path: request.url,
      headers: request.headers,
      raw,
      get body() {
        return JSON.parse(raw);
      },
      isCancelled: false,
    };
    calls.push(call);
    response.on("close", () => {
      call.isCancelled = !response.writableFinished;
    });
    const reply = await answer(call, response);
    if (!reply) return;
    const { status = 200, headers, events, body = sse(...events) } = reply;
    response.writeHead(status, {
      "content-type": events ? "text/event-stream" : "application/json",
      ...headers,
    });
    response.end(typeof body === "string" ? body : JSON.stringify(body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const origin = `http://127.0.0.1:${server.address().port}`;
  return { origin, url: `${origin}/v1`, calls };
}
