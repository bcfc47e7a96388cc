import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { start } from "../support/cli.js";
import { startServe } from "../support/gateway.js";
import { lacksShared, sharedFile } from "../support/requires.js";
import { newMark } from "../support/survivors.js";
import { JOBS, lacksCluster, rig, untilFile, untilRunning, useCluster } from "./rig.js";

const touch = (file) => start("touch", [file]).result;
const answer = (response, status, body = {}, headers = {}) =>
  Boolean(response.writeHead(status, headers).end(JSON.stringify(body)));

describe.skipIf(lacksCluster)("on a real control plane", () => {
  const world = useCluster();

  test("a create whose reply is lost makes one Job", async () => {
    const { enqueue, startController, ending, relay, podsOf } = await rig(world);
    relay.fault = ({ method }) => method === "POST" && "lose-reply";
    await enqueue("a", { script: "true" });
    startController();
    expect([await ending("a"), podsOf("a")]).toEqual(["succeeded", 1]);
  });

  test("a create is not sent again once the TTL could have removed the Job", async () => {
    const { enqueue, startController, ending, relay, podsOf, jobOf } = await rig(world);
    let isCutOff = false;
    relay.fault = ({ method, url }, response) => {
      if (isCutOff || url.includes("watch=")) return answer(response, 503);
      isCutOff = method === "POST";
      return isCutOff && "lose-reply";
    };
    await enqueue("a", { script: "true" });
    startController("k8s_runner.ttl_after_finished=0");
    await expect.poll(async () => podsOf("a") === 1 && !(await jobOf("a"))).toBe(true);
    // A watch would replay the Job's life, and give its true ending.
    relay.fault = ({ url }, response) => url.includes("watch=") && answer(response, 503);
    expect([await ending("a"), podsOf("a"), relay.creates().length]).toEqual(["Job disappeared", 1, 1]);
  });

  test.each(["SIGKILL", "SIGTERM"])(
    "Jobs outlive a controller's %s, and the next one adopts them",
    async (signal) => {
      const { enqueue, startController, ending, folder, podsOf, jobOf, statusOf, jobNameOf, client, idOf } =
        await rig(world);
      const go = join(folder, "go");
      const names = ["kept", "removed", "unwanted"];
      for (const name of names) await enqueue(name, { script: name === "kept" ? untilFile(go) : "sleep 99" });
      const first = startController();
      for (const name of names) {
        await expect
          .poll(async () => podsOf(name) && (await statusOf(name)).k8s_job_name)
          .toBe(jobNameOf(name));
      }
      first.child.kill(signal);
      await first.result;
      await world.cluster.kubectl("delete", "job", jobNameOf("removed"), "--cascade=foreground");
      await client.deleteRollout(idOf("unwanted"));
      startController();
      await expect.poll(() => jobOf("unwanted")).toBeUndefined();
      await touch(go);
      expect([await ending("kept"), await ending("removed")]).toEqual(["succeeded", "Job disappeared"]);
      expect(names.map(podsOf)).toEqual([1, 1, 1]);
    },
  );

  test("an expired lease hands a Job over, and the first controller leaves it alone when it wakes", async () => {
    const { enqueue, startController, ending, folder, podsOf, claims, idOf, client } = await rig(
      world,
      await startServe(),
    );
    const go = join(folder, "go");
    await enqueue("a", { script: untilFile(go) });
    const first = startController("--lease", "1s");
    await expect.poll(() => podsOf("a")).toBe(1);
    const { token } = await claims.claimOf(idOf("a"));
    first.child.kill("SIGSTOP");
    startController("--state", "second");
    await expect.poll(async () => (await claims.claimOf(idOf("a"))).token).not.toBe(token);
    first.child.kill("SIGCONT");
    const heldByFirst = async () =>
      (await client.listControllers()).find(({ id }) => id.endsWith(`-${first.child.pid}`)).running;
    await expect.poll(heldByFirst).toBe(0);
    await touch(go);
    expect([await ending("a"), podsOf("a")]).toEqual(["succeeded", 1]);
  });

  test("a stranger's Job of the same name is neither adopted nor touched", async () => {
    const { enqueue, startController, ending, jobNameOf, jobOf } = await rig(world);
    const pod = { restartPolicy: "Never", containers: [{ name: "a", image: "a" }] };
    await world.cluster.send("POST", JOBS, {
      metadata: { name: jobNameOf("a") },
      spec: { suspend: true, template: { spec: pod } },
    });
    await enqueue("a", { script: "true" });
    startController();
    expect(await ending("a")).toMatch(/exists that this rollout did not make/);
    expect((await jobOf("a")).metadata.deletionTimestamp).toBeUndefined();
  });

  test("a quota leaves a rollout claimed and waiting", async () => {
    const { enqueue, startController, ending, statusOf } = await rig(world);
    await world.cluster.kubectl("create", "quota", "none", "--hard=count/jobs.batch=0");
    await expect
      .poll(() => world.cluster.kubectl("get", "quota", "none", "-o=jsonpath={.status.used}"))
      .toContain("jobs");
    await enqueue("a", { script: "true" });
    startController();
    await expect
      .poll(() => statusOf("a"))
      .toMatchObject({ state: "running", error_message: expect.stringMatching(/^Waiting: .*quota/) });
    await world.cluster.kubectl("delete", "quota", "none");
    expect(await ending("a")).toBe("succeeded");
  });

  test("a 429 is waited out, and what the rate does not allow stays queued", async () => {
    const { enqueue, startController, ending, relay, statusOf } = await rig(world);
    relay.fault = ({ method }, response) =>
      method === "POST" && relay.creates().length === 1 && answer(response, 429, {}, { "retry-after": "2" });
    for (const name of ["a", "b"]) await enqueue(name, { script: "true" });
    startController("k8s_runner.max_jobs_per_minute=1");
    expect(await ending("a")).toBe("succeeded");
    const [refused, accepted, ...more] = relay.creates();
    expect(accepted.at - refused.at).toBeGreaterThan(1900);
    expect([more, (await statusOf("b")).state]).toEqual([[], "queuing"]);
  });

  test("an ending and a deletion that happened behind an expired watch are both found", async () => {
    const { enqueue, startController, ending, relay, folder, jobOf, jobNameOf, podsOf } = await rig(world);
    const [go, mark] = [join(folder, "go"), newMark()];
    await enqueue("ended", { script: untilFile(go) });
    await enqueue("removed", { script: `sleep ${mark}` });
    startController();
    await untilRunning(mark);
    await expect.poll(() => podsOf("ended")).toBe(1);
    expect(relay.requests.filter(({ url }) => url.includes(jobNameOf("ended")))).toEqual([]);
    relay.fault = (_, response) => answer(response, 503);
    relay.cut();
    await touch(go);
    await world.cluster.kubectl("delete", "job", jobNameOf("removed"), "--cascade=foreground");
    await expect.poll(async () => (await jobOf("ended")).status.succeeded).toBe(1);
    relay.fault = ({ url }, response) =>
      url.includes("watch=") && answer(response, 200, { type: "ERROR", object: { code: 410 } });
    expect([await ending("ended"), await ending("removed")]).toEqual(["succeeded", "Job disappeared"]);
  });

  test.skipIf(lacksShared("data/gsm8k-test.jsonl"))(
    "200 GSM8K problems each run exactly once, although the controller is killed and the API server restarted",
    { timeout: 900_000 },
    async () => {
      const example = (name) => fileURLToPath(new URL(`../../examples/gsm8k/${name}`, import.meta.url));
      const file = sharedFile("data/gsm8k-test.jsonl");
      const model = start(process.execPath, [example("scripted-model.js"), file, "0"]);
      await expect.poll(() => model.output.stdout).toContain("/v1");
      const gateway = await startServe({ args: ["default_proxy.model_name=scripted"] });
      const { enqueue, startController, client, folder, idOf, podsOf } = await rig(world, gateway);
      await client.registerModels([{ model: "scripted", endpoint: /http\S+/.exec(model.output.stdout)[0] }]);

      const launches = join(folder, "launches");
      const agent = `OPENAI_BASE_URL=$AGL_OPENAI_BASE_URL OPENAI_API_KEY=$AGL_KEY ${process.execPath} ${example("agent.js")}`;
      const rewarding = fileURLToPath(new URL("post-reward.js", import.meta.url));
      const script = `echo "$AGL_EVENT_URL" >> ${launches}; printf %s "$TEXT" | ${agent} | ${process.execPath} ${rewarding}`;
      const problems = readFileSync(file, "utf8").split("\n").slice(0, 200);
      await touch(launches);
      for (const [n, text] of problems.entries()) await enqueue(n, { text, script });
      const finished = async () => (await client.listFinished({ limit: 1 })).total_terminal;
      const until = (count) =>
        expect.poll(finished, { timeout: 280_000, interval: 200 }).toBeGreaterThanOrEqual(count);
      const settings = ["k8s_runner.max_jobs_per_minute=100000", "k8s_runner.maximum_size=12"];

      const first = startController(...settings);
      await until(50);
      first.child.kill("SIGKILL");
      await first.result;
      startController(...settings);
      await until(110);
      await world.cluster.killApiServer();
      await world.cluster.startApiServer();
      await until(200);

      const started = readFileSync(launches, "utf8").trim().split("\n");
      expect([started.length, new Set(started).size]).toEqual([200, 200]);
      for (const n of problems.keys()) {
        const { status } = await client.getRollout(idOf(n));
        const events = await client.listEvents(idOf(n));
        const seen = events.map(({ event_type, data }) =>
          event_type === "reward" ? data.value().value : event_type,
        );
        expect([status.error_message, podsOf(n), ...seen]).toEqual([
          null,
          1,
          "model_request",
          Number(n % 4 !== 3),
        ]);
      }
    },
  );
});
