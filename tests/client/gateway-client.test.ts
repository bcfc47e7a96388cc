import { expect, test } from "vitest";
import { GatewayClient, GatewayError } from "../../src/client/index.js";
import { clientsOf, startTestGateway } from "../support/gateway.js";
import { startModelServer } from "../support/model-server.js";

test("a refusal carries the status and the gateway's reason, and never the key", async () => {
  const { url } = await startTestGateway();
  const error = await clientsOf(url, "mistaken")
    .client.proxyState()
    .catch((thrown) => thrown);
  expect(error).toBeInstanceOf(GatewayError);
  expect(error).toMatchObject({ status: 401, message: `${url} answered 401: Invalid or missing API key` });
});

test.each([
  ["is silent", () => new Promise(() => {})],
  ["hangs up", (_, response) => void response.destroy()],
  ["answers with a web page", () => ({ body: "<html>" })],
])("a server that %s gives an error with no status", async (_, answer) => {
  const { origin } = await startModelServer(answer);
  await using client = new GatewayClient({ url: origin, timeoutMs: 200 });
  await expect(client.listRollouts(["queuing"])).rejects.toMatchObject({
    name: "GatewayError",
    status: null,
  });
});

test("a server without /api/reins is told from Reins", async () => {
  const { origin } = await startModelServer(() => ({ status: 404, body: { detail: "Not Found" } }));
  expect(await clientsOf(origin).claims.isReins()).toBe(false);
  expect(await (await startTestGateway()).claims.isReins()).toBe(true);
});

test("a URL without a scheme is named", () => {
  expect(() => new GatewayClient({ url: "localhost:8080" })).toThrow('not "localhost:8080"');
});
