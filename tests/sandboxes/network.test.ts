import { once } from "node:events";
import { createServer } from "node:http";
import { describe, expect, onTestFinished, test } from "vitest";
import { Network } from "../../src/sandboxes/network/network.js";
import { startModelServer } from "../support/model-server.js";
import { sh } from "../support/run.js";
import { ENGINES, machine } from "../support/sandbox.js";

// Nothing is sent to these addresses: the rule is a function of them.
const PUBLIC = "198.51.100.7";
test.each([
  ["none", "example.com", PUBLIC, 443, false],
  ["any", "example.com", PUBLIC, 443, true],
  ["Example.com., b.org", "example.com", PUBLIC, 443, true],
  ["example.com", "www.example.com", PUBLIC, 443, false],
  ["*.example.com", "a.b.example.com", PUBLIC, 443, true],
  ["*.example.com", "badexample.com", PUBLIC, 443, false],
  ["example.com:443", "example.com", PUBLIC, 22, false],
  ["198.51.100.0/24", PUBLIC, PUBLIC, 80, true],
  ["[2001:db8::1]:80", "2001:db8::1", "2001:db8::1", 80, true],
  ...[
    "127.0.0.1",
    "127.9.9.9",
    "0.0.0.0",
    "::1",
    "::",
    "::ffff:7f00:1",
    "169.254.169.254",
    "::ffff:a9fe:a9fe",
    "fe80::1",
  ].flatMap((address) => [
    ["any", address, address, 80, false],
    ["rebound.example.com", "rebound.example.com", address, 80, false],
  ]),
  ["any", "localhost", "127.0.0.1", 80, false],
  ["any,localhost:80", "localhost", "127.0.0.1", 80, true],
  ["any,127.0.0.1:80", "127.0.0.1", "127.0.0.1", 81, false],
  ["169.254.1.1", "169.254.1.1", "169.254.1.1", 80, true],
])("under %s, %s at %s port %d is allowed: %s", (text, host, address, port, isAllowed) => {
  expect(new Network(text).mayConnect(host, address, port)).toBe(isAllowed);
});

test.each(["https://pypi.org", "none,pypi.org", "10.0.0.0/99", "*"])("--network %s is refused", (text) => {
  expect(() => new Network(text)).toThrow("--network");
});

describe.each(ENGINES)("on %s", () => {
  test("a listed host is reached, plainly and through a tunnel, and the others are in the row", async () => {
    const [listed, other] = [await startModelServer(() => ({ body: "listed " })), await startModelServer()];
    const { run } = machine();
    const agent = sh(
      'curl -sf "$1"; curl -sfp "$1"; curl -sf "$2"; curl -sfp http://refused.invalid; true',
      listed.origin,
      other.origin,
    );
    const network = new URL(listed.origin).host;
    expect((await run(["tasks.jsonl", "--network", network, ...agent])).rows).toMatchObject([
      { output: "listed listed ", sandbox: { network, refused_hosts: ["127.0.0.1", "refused.invalid"] } },
    ]);
    expect(other.calls).toEqual([]);
  });

  test("any reaches no port of the host, and host does", async () => {
    const [server, { run }] = [await startModelServer(() => ({ body: "reached" })), machine()];
    const outputUnder = async (network) =>
      (
        await run([
          "tasks.jsonl",
          "--network",
          network,
          ...sh('curl -sf "$1" || curl -sf --noproxy "" "$1"', server.origin),
        ])
      ).rows[0].output;
    expect([await outputUnder("any"), await outputUnder("host")]).toEqual(["", "reached"]);
  });

  test("the way out leads through this machine's own proxy", async () => {
    const proxy = createServer((request, response) => response.end(`${request.url} `)).on(
      "connect",
      (request, socket) => {
        socket.write("HTTP/1.1 200 OK\r\n\r\n");
        socket.once("data", () => socket.end(`HTTP/1.0 200 OK\r\n\r\n${request.url}`));
      },
    );
    await once(proxy.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void proxy.close());
    const address = `127.0.0.1:${proxy.address().port}`;
    const agent = sh("curl -s http://far.invalid/page; curl -sp http://far.invalid");
    const { rows } = await machine().run(["tasks.jsonl", "--network", "far.invalid", ...agent], {
      env: { http_proxy: address, https_proxy: address },
    });
    expect(rows[0].output).toBe("http://far.invalid/page far.invalid:80");
  });
});
