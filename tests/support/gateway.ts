import { request } from "undici";
import { expect, onTestFinished } from "vitest";
import { startGateway } from "../../src/app/gateway.js";
import { ClaimsClient } from "../../src/client/claims-client.js";
import { Connection } from "../../src/client/connection.js";
import { GatewayClient } from "../../src/client/index.js";
import { startReins } from "./cli.js";
import { scratchFolder } from "./scratch.js";
import { openStore } from "./store.js";

export const KEY = "k";

/** The typed clients, and `send` for requests that they would not make. */
export function clientsOf(url, key = KEY) {
  const connection = new Connection({ url, key });
  onTestFinished(() => connection.close());
  async function send(method, path, { body, headers = { authorization: `Bearer ${key}` }, signal } = {}) {
    const isText = body === undefined || typeof body === "string" || Buffer.isBuffer(body);
    const response = await request(new URL(path, url), {
      method,
      headers,
      signal,
      body: isText ? body : JSON.stringify(body),
    });
    const text = await response.body.text();
    return {
      status: response.statusCode,
      headers: response.headers,
      text,
      json: () => JSON.parse(text || "null"),
    };
  }
  return { url, client: new GatewayClient(connection), claims: new ClaimsClient(connection), send };
}

/** A gateway in this process, with quick retries. */
export async function startTestGateway({ proxy, ...options } = {}) {
  const store = openStore();
  const settings = {
    defaultRules: { model: { name: "scripted" } },
    backoff: { firstMs: 1, longestMs: 1 },
    ...proxy,
  };
  const gateway = await startGateway({ store, key: KEY, proxy: settings, ...options });
  onTestFinished(() => gateway.stop());
  return { store, gateway, ...clientsOf(gateway.url) };
}

/** The built `reins serve`, once it listens. To restart one, kill it and pass its `state` and `port`. */
export async function startServe({
  state = scratchFolder(),
  port = 0,
  args = [],
  command = "serve",
  env,
} = {}) {
  const server = startReins(
    [command, "host=127.0.0.1", `port=${port}`, `key=${KEY}`, "--state", state, ...args],
    { env },
  );
  await expect.poll(() => server.output.stderr).toContain("Listening on");
  const [, url] = /Listening on ([^"]+)/.exec(server.output.stderr);
  async function kill() {
    server.child.kill("SIGKILL");
    await server.result;
  }
  return { ...server, ...clientsOf(url), state, port: Number(new URL(url).port), kill };
}
