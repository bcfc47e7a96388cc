import { describe, expect, test } from "vitest";
import { startServe } from "../../support/gateway.js";
import { newMark, survivors } from "../../support/survivors.js";
import { rig, SERVERS } from "./rig.js";

const isClaimOrReport = ({ method, url }) => method === "PATCH" || /\/(claim|report)$/.test(url);
const untilRunning = (mark, count = 1) => expect.poll(() => survivors(mark)).toHaveLength(count);
const untilGone = (mark) => expect.poll(() => survivors(mark)).toEqual([]);

describe.each(SERVERS)("with a %s server", (kind) => {
  test("a daemon that an agent leaves is stopped and counted", async () => {
    const { enqueue, startController, ending } = await rig(kind);
    const mark = newMark();
    await enqueue("a", `setsid sleep ${mark} &`);
    const { output } = startController();
    expect([await ending("a"), survivors(mark)]).toEqual(["succeeded", []]);
    await expect.poll(() => output.stderr).toContain('"leftovers":1');
  });

  test("with the server unreachable at the deadline, the agent is stopped on time and the reason never changes", async () => {
    const { enqueue, startController, ending, relay, statusOf } = await rig(kind);
    const mark = newMark();
    await enqueue("a", `trap '' TERM; sleep ${mark}`, { timeout_seconds: 2 });
    const { output } = startController(["--grace", "0"]);
    await untilRunning(mark);
    relay.fault = () => "refuse";
    await untilGone(mark);
    await expect.poll(() => output.stderr).toMatch(/"rollout_id":"a".*Could not report/);
    expect((await statusOf("a")).state).toBe("running");
    relay.fault = () => undefined;
    expect(await ending("a")).toBe("local subprocess timed out");
  });

  test("when the controller is killed its agents end at once, and the next one settles them", async () => {
    const { enqueue, startController, ending } = await rig(kind);
    const mark = newMark();
    await enqueue("a", `setsid sleep ${mark} & sleep ${mark}`);
    const { child } = startController();
    await untilRunning(mark, 2);
    child.kill("SIGKILL");
    await untilGone(mark);
    startController();
    expect(await ending("a")).toBe("local subprocess is not running");
  });

  test("a running rollout that is deleted or marked failed is stopped, and frees its slot", async () => {
    const { enqueue, startController, ending, client } = await rig(kind);
    const mark = newMark();
    await enqueue("deleted", `sleep ${mark}`);
    await enqueue("failed", `sleep ${mark}`);
    await enqueue("next", "true");
    startController(["local_runner.maximum_size=2"]);
    await untilRunning(mark, 2);
    await client.deleteRollout("deleted");
    await client.patchRollout("failed", { state: "failed", error_message: "given up" });
    await untilGone(mark);
    expect([await ending("next"), await ending("failed")]).toEqual(["succeeded", "given up"]);
  });

  test("two controllers launch 10 rollouts 10 times, although every other claim or report loses its reply", async () => {
    const { enqueue, startController, ending, lines, relay } = await rig(kind);
    let count = 0;
    relay.fault = (request) => (isClaimOrReport(request) && count++ % 2 === 0 ? "lose-reply" : undefined);
    for (const state of ["one", "two"]) {
      const { output } = startController(["--state", state, "-j", "5"]);
      await expect.poll(() => output.stderr).toContain("Taking work");
    }
    const ids = [..."0123456789"];
    await Promise.all(ids.map((id) => enqueue(id, `echo ${id} >> launches`)));
    for (const id of ids) expect(await ending(id)).toBe("succeeded");
    expect(lines("launches").sort()).toEqual(ids);
  });

  test("shutdown fails what is running, and leaves what is queued", async () => {
    const { enqueue, startController, ending, statusOf } = await rig(kind);
    const mark = newMark();
    await enqueue("running", `sleep ${mark}`);
    await enqueue("queued", "true");
    const { child, result } = startController(["-j", "1"]);
    await untilRunning(mark);
    child.kill("SIGTERM");
    expect([(await result).status, survivors(mark)]).toEqual([143, []]);
    expect(await ending("running")).toBe("local controller shutdown");
    expect((await statusOf("queued")).state).toBe("queuing");
  });

  test("maximum_size=100 runs 100 at once", async () => {
    const { enqueue, startController } = await rig(kind);
    const mark = newMark();
    await Promise.all(Array.from({ length: 101 }, (_, n) => enqueue(`r${n}`, `exec sleep ${mark}`)));
    startController(["local_runner.maximum_size=100"]);
    await untilRunning(mark, 100);
  });

  test("a reward file becomes one reward event, and a success without one is counted", async () => {
    const { enqueue, startController, ending, client } = await rig(kind);
    await enqueue("a", 'echo 0.5 > "$REINS_REWARD_FILE"');
    await enqueue("b", "true");
    const { output } = startController();
    await ending("a");
    expect((await client.listEvents("a")).map(({ data }) => data.value().value)).toEqual([0.5]);
    await expect.poll(() => output.stderr).toMatch(/"rollout_id":"b".*without a reward \(1 so far\)/);
  });

  test("a wrong key ends the controller with a message", async () => {
    const { startController } = await rig(kind);
    const { status, stderr } = await startController(["agl_server.key=wrong"]).result;
    expect([status, stderr]).toEqual([2, expect.stringMatching(/401.*Check agl_server\.key/)]);
  });
});

test("running agents carry on through a restart of the gateway", async () => {
  const first = await startServe();
  const { enqueue, startController, ending, write, lines } = await rig("pushing", first);
  await enqueue(
    "a",
    "echo x >> launches; for i in $(seq 900); do [ -e go ] && exit; sleep 0.05; done; exit 1",
  );
  startController();
  await expect.poll(() => lines("launches")).toEqual(["x"]);
  await first.kill();
  await startServe({ state: first.state, port: first.port });
  await enqueue("b", "true");
  expect(await ending("b")).toBe("succeeded");
  write("go", "");
  expect([await ending("a"), lines("launches")]).toEqual(["succeeded", ["x"]]);
});

test("a lease is renewed while the controller is in touch; once it runs out, the controller comes back and stops the agent", async () => {
  const { enqueue, startController, ending, relay, statusOf } = await rig("pushing", await startServe());
  const mark = newMark();
  await enqueue("a", `sleep ${mark}`);
  startController(["--lease", "1500ms"]);
  await expect.poll(() => relay.requests.filter((line) => line.endsWith("/sync")).length).toBeGreaterThan(10);
  expect((await statusOf("a")).state).toBe("running");
  relay.fault = () => "refuse";
  relay.cut();
  expect(await ending("a")).toMatch(/^lost/);
  expect(survivors(mark)).toHaveLength(1);
  relay.fault = () => undefined;
  await untilGone(mark);
});

test("a cancellation is pushed, and the outcome is on record", async () => {
  const { enqueue, startController, ending, client, store } = await rig();
  const mark = newMark();
  await enqueue("a", `echo begun; sleep ${mark}`);
  startController();
  await untilRunning(mark);
  await client.cancelRollout("a");
  expect([await ending("a"), survivors(mark)]).toEqual(["cancelled", []]);
  expect(store.endings.reportOf("a")).toMatchObject({ stdout_tail: "begun\n", outcome: { clean: true } });
});
