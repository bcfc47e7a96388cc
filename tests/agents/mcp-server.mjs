// An MCP server with no tools, which outlives its input and ignores SIGTERM. It creates the file that it is given.
import { writeFileSync } from "node:fs";
import { createInterface } from "node:readline";

writeFileSync(process.argv[2], "");
process.on("SIGTERM", () => {});
process.stdout.on("error", () => {});
setTimeout(() => {}, 300_000);

createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) return;
  const serverInfo = { name: "stubborn", version: "1" };
  const results = {
    initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo },
    "tools/list": { tools: [] },
  };
  const answer =
    method in results ? { result: results[method] } : { error: { code: -32601, message: "Unknown" } };
  console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
});
