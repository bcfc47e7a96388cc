// An ACP agent with no model. It counts its turns, and leaves a daemon behind in each, as careless tools do.
import { execSync } from "node:child_process";
import { createInterface } from "node:readline";

const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
let turns = 0;

const answers = {
  initialize: () => ({ protocolVersion: 1, agentCapabilities: {} }),
  "session/new": () => ({ sessionId: "only" }),
  "session/prompt"({ sessionId, prompt }) {
    execSync("nohup sleep 600 &", { stdio: "ignore" });
    const content = { type: "text", text: `Turn ${++turns}: you said "${prompt[0].text}".` };
    const update = { sessionUpdate: "agent_message_chunk", content };
    send({ method: "session/update", params: { sessionId, update } });
    return { stopReason: "end_turn" };
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) continue;
  if (method in answers) send({ id, result: answers[method](params) });
  else send({ id, error: { code: -32601, message: "Method not found" } });
}
