import { expect, test } from "vitest";
import { startTestGateway } from "../support/gateway.js";
import { bareReport } from "../support/reports.js";

const syncOf = (id, fields) => ({
  controller: { id, host: "h", runner: "local", slots: 4 },
  wanted: 0,
  held: [],
  ...fields,
});
const queue = (client, ...ids) => client.createRollouts(ids.map((rollout_id) => ({ rollout_id, input: 0 })));

/** Starts a long wait, and resolves once the gateway has it. */
async function startWaiting({ claims, client }, fields) {
  const answer = claims.sync(syncOf("c", { wait_ms: 50_000, ...fields }));
  await expect
    .poll(() => client.listControllers())
    .toMatchObject([{ id: "c", slots: 4, last_contact: expect.any(Number) }]);
  return { answer };
}

test("a waiting controller is pushed new work, no more than it wants", async () => {
  const rig = await startTestGateway();
  const { answer } = await startWaiting(rig, { wanted: 2 });
  await queue(rig.client, "a", "b", "c");
  expect(await answer).toEqual({ offers: ["a", "b"], revoked: [] });
});

test("controllers are offered different work, until an offer has been left too long", async () => {
  const { client, claims } = await startTestGateway();
  await queue(client, "a", "b");
  expect((await claims.sync(syncOf("one", { wanted: 1 }))).offers).toEqual(["a"]);
  expect((await claims.sync(syncOf("two", { wanted: 2 }))).offers).toEqual(["b"]);
  await claims.claim("b", { controller: "two", token: "t" });
  expect((await claims.sync(syncOf("two", { wanted: 1, wait_ms: 50_000 }))).offers).toEqual(["a"]);
});

test("of claims that race, one wins", async () => {
  const { client, claims } = await startTestGateway();
  await queue(client, "a");
  const answers = await Promise.all(
    [..."12345678"].map((token) => claims.claim("a", { controller: token, token })),
  );
  expect(answers.map(({ result }) => result).sort()).toEqual(["claimed", ...Array(7).fill("taken")]);
  const token = String(answers.findIndex(({ result }) => result === "claimed") + 1);
  expect(await claims.claimOf("a")).toEqual({ state: "running", token });
});

test.each([
  ["cancelled", (client) => client.cancelRollout("a")],
  ["gone", (client) => client.deleteRollout("a")],
  ["finished", (client) => client.patchRollout("a", { state: "failed" })],
])(
  "a controller is told at once that its rollout is %s, and only until it is stopping it",
  async (reason, act) => {
    const rig = await startTestGateway();
    await queue(rig.client, "a");
    await rig.claims.claim("a", { controller: "c", token: "t" });
    const held = { rollout_id: "a", token: "t" };
    const { answer } = await startWaiting(rig, { held: [held] });
    await act(rig.client);
    expect((await answer).revoked).toEqual([{ rollout_id: "a", reason }]);
    expect((await rig.claims.sync(syncOf("c", { held: [{ ...held, is_stopping: true }] }))).revoked).toEqual(
      [],
    );
  },
);

test("a report says whether the rollout has a reward", async () => {
  const { client, claims } = await startTestGateway();
  await queue(client, "a", "b");
  await client.postEvent("a", "reward", { value: 0 });
  for (const [id, has_reward] of [
    ["a", true],
    ["b", false],
  ]) {
    await claims.claim(id, { controller: "c", token: "t" });
    expect(await claims.report(id, "t", bareReport("succeeded", null))).toMatchObject({
      result: "accepted",
      has_reward,
    });
  }
});
