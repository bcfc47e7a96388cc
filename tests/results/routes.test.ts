import { expect, test } from "vitest";
import { reins } from "../support/cli.js";
import { startServe } from "../support/gateway.js";
import { openStore } from "../support/store.js";
import { fill } from "./filled.js";

test("the page and its data need the master key, and an agent's will not do", async () => {
  const { client, claims, send } = await startServe();
  await client.createRollouts([{ rollout_id: "a", input: "secret" }]);
  const { agent_key } = await claims.claim("a", {
    token: "t",
    controller: "c",
    lease_ms: 60_000,
    on_expiry: "lose",
  });
  const data = ["overview", "rollouts", "rollouts/a", "rollouts/a/steps", "rollouts/a/logs/stdout", "export"];
  for (const path of ["/", "/metrics", ...data.map((route) => `/api/reins/${route}`)]) {
    const statusWith = async (headers) => (await send("GET", path, { headers })).status;
    const statuses = [
      await statusWith({}),
      await statusWith({ authorization: `Bearer ${agent_key}` }),
      await statusWith(undefined),
    ];
    expect([path, ...statuses]).toEqual([path, 401, 401, 200]);
  }
  expect((await send("GET", "/")).headers["content-security-policy"]).toContain("default-src 'none'");
  expect((await send("GET", "/api/reins/rollouts/a/logs/..%2F..%2Freins.db")).status).toBe(422);
});

test("metrics count what happened, and no label holds a user's text", async () => {
  const store = openStore();
  const timedOut = { state: "failed", cause: "timeout", fault: "agent", durationMs: 1500 };
  await fill(store, [
    { id: "a", ...timedOut, error: "private" },
    { id: "b", ...timedOut, error: "other", clean: false },
    { id: "c" },
  ]);
  const { text, headers } = await (await startServe({ state: store.folder })).send("GET", "/metrics");
  expect(headers["content-type"]).toContain("text/plain; version=0.0.4");
  expect(text.split("\n")).toEqual(
    expect.arrayContaining([
      'reins_rollouts{state="queuing"} 1',
      'reins_rollouts_finished_total{state="failed",cause="timeout",fault="agent"} 2',
      "reins_rollout_seconds_total 3",
      "reins_unconfirmed_cleanups 1",
    ]),
  );
  expect(text).not.toContain("private");
});

test("view does not listen beyond loopback without a key", async () => {
  const result = await reins(["view", "--state", openStore().folder, "--host", "0.0.0.0"]);
  expect(result).toMatchObject({ status: 2, stderr: expect.stringContaining("Without a key") });
});
