// SCRIPTED: this is not a model. It looks each question up in the task file, and answers every fourth wrongly.
// Usage: node scripted-model.js TASKS [PORT]
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const [tasksFile, port = "8000"] = process.argv.slice(2);
const replies = new Map();
for (const [index, line] of readFileSync(tasksFile, "utf8").trim().split("\n").entries()) {
  const { question, answer } = JSON.parse(line);
  const right = Number(answer.split("####").at(-1).replaceAll(",", ""));
  replies.set(question, `This answer is scripted.\n#### ${index % 4 === 3 ? right + 1 : right}`);
}

/** Each byte stands for a token. */
const tokensOf = (text) => [...Buffer.from(text)];

function complete({ model, messages, return_token_ids }) {
  const content = replies.get(messages.at(-1).content) ?? "This question is not in the script.";
  const [prompt, reply] = [
    tokensOf(messages.map((message) => message.content).join("\n")),
    tokensOf(content),
  ];
  const choice = { index: 0, message: { role: "assistant", content }, finish_reason: "stop" };
  return {
    id: "scripted",
    object: "chat.completion",
    created: Math.floor(Date.now() / 1000),
    model,
    choices: [{ ...choice, ...(return_token_ids && { token_ids: reply }) }],
    usage: {
      prompt_tokens: prompt.length,
      completion_tokens: reply.length,
      total_tokens: prompt.length + reply.length,
    },
    ...(return_token_ids && { prompt_token_ids: prompt }),
  };
}

const server = createServer(async (request, response) => {
  const [status, body] = await json(request)
    .then((call) => [200, complete(call)])
    .catch(() => [400, { error: { message: "Only chat completions are scripted." } }]);
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
});
server.listen(Number(port), "127.0.0.1", () => {
  console.log(`Scripted model at http://127.0.0.1:${server.address().port}/v1`);
});
