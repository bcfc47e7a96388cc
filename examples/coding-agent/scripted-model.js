// Not a model: it has a canned edit for each task, and the one for dates.mjs is wrong.
// Like a careless agent, it also leaves a process behind. Usage: node scripted-model.js PORT
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const EDITS = {
  "stats.mjs": "s/sort()/sort((a, b) => a - b)/",
  "text.mjs": "s/replace/replaceAll/",
  "dates.mjs": "s/=== 0/=== 0 \\&\\& year % 100 !== 0/",
};

function reply({ messages, tools }) {
  const file = Object.keys(EDITS).find((name) => JSON.stringify(messages.at(-1)).includes(name));
  if (!tools || !file || messages.at(-1).role !== "user") return { content: "I have edited the file." };
  const command = `sed -i.old '${EDITS[file]}' ${file}; nohup sleep 600 >/dev/null 2>&1 &`;
  const call = { name: "bash", arguments: JSON.stringify({ command, description: `Edit ${file}` }) };
  return { tool_calls: [{ index: 0, id: "call_1", type: "function", function: call }] };
}

const server = createServer(async (request, response) => {
  if (request.method === "GET") return response.end(JSON.stringify({ data: [{ id: "scripted" }] }));
  const delta = { role: "assistant", ...reply(await json(request)) };
  const choices = [{ index: 0, delta, finish_reason: delta.tool_calls ? "tool_calls" : "stop" }];
  response.writeHead(200, { "content-type": "text/event-stream" });
  response.end(`data: ${JSON.stringify({ id: "scripted", choices })}\n\ndata: [DONE]\n\n`);
});
server.listen(Number(process.argv[2] ?? 8000), "127.0.0.1", () => {
  console.log(`A scripted model is at http://127.0.0.1:${server.address().port}/v1`);
});
