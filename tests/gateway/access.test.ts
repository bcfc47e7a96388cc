import { connect } from "node:net";
import { describe, expect, test } from "vitest";
import { rolloutUrls } from "../../src/client/urls.js";
import { startTestGateway } from "../support/gateway.js";
import { startModelServer } from "../support/model-server.js";

describe("an agent's key", () => {
  async function withTwoRollouts(options) {
    const model = await startModelServer();
    const rig = await startTestGateway({
      proxy: { defaultRules: { model: { name: "scripted", url: model.url } } },
      ...options,
    });
    await rig.client.createRollouts(
      ["mine", "other"].map((id) => ({ rollout_id: id, input: { answer: 4 } })),
    );
    return { ...rig, headers: { authorization: `Bearer ${rig.gateway.agentKey("mine")}` } };
  }

  test("opens its own rollout, events and proxy, and no other route", async () => {
    const { send, headers } = await withTwoRollouts();
    const { paths } = (await send("GET", "/openapi.json")).json();
    const opened = { mine: [], other: [] };
    for (const [id, routes] of Object.entries(opened)) {
      for (const [template, operations] of Object.entries(paths)) {
        for (const [method, { security }] of Object.entries(operations)) {
          const path = template
            .replace("{id}", id)
            .replace("{mode}", "train")
            .replace(/\{\w+\}/g, "0");
          const { status } = await send(method.toUpperCase(), path, { headers });
          if (status !== 401 && !security)
            routes.push(`${method} ${template.replace(/^(\/proxy\/rollout).*/, "$1")}`);
        }
      }
    }
    expect(opened.other).toEqual([]);
    expect([...new Set(opened.mine)].sort()).toEqual([
      "delete /proxy/rollout",
      "get /api/rollouts/{id}",
      "get /api/rollouts/{id}/events",
      "get /proxy/rollout",
      "post /api/rollouts/{id}/attempt/{attempt}/events",
      "post /proxy/rollout",
    ]);
  });

  test("is taken from either header, even beside a wrong one", async () => {
    const { send, url, gateway } = await withTwoRollouts();
    const headers = { authorization: "Bearer wrong", "x-api-key": gateway.agentKey("mine") };
    const { status } = await send("POST", `${rolloutUrls(url, "mine", true).openai}/chat/completions`, {
      headers,
      body: {},
    });
    expect(status).toBe(200);
  });

  test("does not read a hidden field", async () => {
    const { send, client, claims, headers } = await withTwoRollouts();
    const recipe = {
      name: "only",
      digest: "1",
      description: { settings: { hide: ["answer"] }, files: {} },
      defaults: {},
    };
    await claims.offerRecipes([recipe]);
    await claims.sync({
      controller: { id: "c", host: "h", runner: "local", slots: 1, recipes: [recipe] },
      wanted: 0,
      held: [],
    });
    await claims.claim("mine", { controller: "c", token: "t" });
    expect((await send("GET", "/api/rollouts/mine", { headers })).json().rollout.input).toEqual({});
    expect((await client.getRollout("mine")).input.value()).toEqual({ answer: 4 });
  });
});

test("a wrong key is refused before the body has been sent", async () => {
  const { url } = await startTestGateway();
  const socket = connect(new URL(url).port, "127.0.0.1").setEncoding("utf8");
  socket.write("POST /api/rollouts HTTP/1.1\r\nhost: x\r\nx-api-key: no\r\ncontent-length: 1000\r\n\r\n[");
  for await (const answer of socket) return expect(answer).toMatch(/^HTTP\/1.1 401/);
  expect.unreachable();
});

test.each([
  [{}, 200],
  [{ host: "localhost:1", origin: "http://localhost:1" }, 200],
  [{ host: "[::1]:1" }, 200],
  [{ host: "rebound.example" }, 403],
  [{ host: "127.0.0.1.example" }, 403],
  [{ origin: "https://site.example" }, 403],
  [{ host: "localhost:1", origin: "http://localhost:2" }, 403],
  [{ origin: "null" }, 403],
])("without a key, a request with %j gets %i", async (headers, status) => {
  const { send } = await startTestGateway({ key: "" });
  expect((await send("POST", "/proxy/resume", { headers })).status).toBe(status);
});
