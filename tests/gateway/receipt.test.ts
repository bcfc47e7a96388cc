import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { isLeftUnread } from "../../src/http/receipt.js";
import { lacksTool } from "../support/requires.js";

test.skipIf(lacksTool("curl")).for([
  ["gave up while the server was blocked", ["-m", "0.5"], true],
  ["waited", [], false],
  ["waited, and asked for the connection to be closed", ["-H", "connection: close"], false],
])("a caller that %s", async ([, flags, isUnread]) => {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  spawn("curl", [...flags, `http://127.0.0.1:${server.address().port}`], { stdio: "ignore" });
  const [, outgoing] = await once(server, "request");
  spawnSync("sleep", ["1"]);
  const result = isLeftUnread(outgoing, false);
  outgoing.end("answer");
  expect(await result).toBe(isUnread);
});
