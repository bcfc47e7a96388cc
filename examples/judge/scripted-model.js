// SCRIPTED: this is not a model. As the agent's it gives one answer to everything; as the judge it passes only that question.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const server = createServer(async (request, response) => {
  const { model, messages } = await json(request).catch(() => ({ messages: [] }));
  const grade = messages[0]?.content.includes("ice float") ? "PASS" : "FAIL";
  const message = { role: "assistant", content: model === "judge" ? grade : "Ice is less dense than water." };
  response.setHeader("content-type", "application/json");
  response.end(JSON.stringify({ choices: [{ index: 0, message, finish_reason: "stop" }] }));
});
server.listen(Number(process.argv[2] ?? 8000), "127.0.0.1", () => {
  console.log(`Scripted model at http://127.0.0.1:${server.address().port}/v1`);
});
