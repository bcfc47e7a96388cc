import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, onTestFinished, test } from "vitest";
import { inform } from "../../src/kubernetes/informer.js";
import { cluster } from "../support/backends.js";
import { reins, startReins } from "../support/cli.js";
import { NAMESPACE } from "../support/control-plane.js";
import { KEY } from "../support/gateway.js";
import { project } from "../support/run.js";
import { newMark, survivors } from "../support/survivors.js";
import { JOBS, lacksCluster, rig, TEMPLATE, untilFile, untilRunning, useCluster } from "./rig.js";

describe.skipIf(lacksCluster)("on a real control plane", () => {
  const world = useCluster();

  test("a rollout becomes a Job with Agent Lightning's name, labels and variables, and its text stays text", async () => {
    const { enqueue, startController, ending, jobOf, idOf, jobNameOf, statusOf, gateway } = await rig(world);
    const text = 'a: "b"\n- $(AGL_KEY) $$x$$ 😀 {{ 1 }}';
    await enqueue("a", { text, script: 'printf %s "$TEXT"' }, { timeout_seconds: 99 });
    startController("agl_server.agent_url=http://gateway:1/");
    expect(await ending("a")).toBe("succeeded");
    expect((await statusOf("a")).k8s_job_name).toBe(jobNameOf("a"));
    const { metadata, spec } = await jobOf("a");
    expect(metadata.labels).toMatchObject({
      "app.kubernetes.io/managed-by": "agentlightning",
      "agentlightning/rollout-id": idOf("a"),
      "agentlightning/attempt-id": "0",
    });
    expect(spec).toMatchObject({ backoffLimit: 0, ttlSecondsAfterFinished: 1200, activeDeadlineSeconds: 99 });
    expect(spec.template.spec.containers[0].env).toEqual(
      expect.arrayContaining([
        { name: "AGL_KEY", value: gateway.agentKey(idOf("a")) },
        { name: "AGL_EVENT_URL", value: `http://gateway:1/api/rollouts/${idOf("a")}/attempt/0/events` },
      ]),
    );
    const { log } = [...world.node.pods.values()].find(({ job }) => job === jobNameOf("a"));
    expect(Buffer.concat(log).toString()).toBe(text);
  });

  test("the reason is the real one, and the end of a failed pod's log is kept", async () => {
    const { enqueue, startController, ending, reportOf } = await rig(world);
    await enqueue("exit", { script: "echo last words; exit 3" });
    await enqueue("late", { script: "echo still thinking; sleep 99" }, { timeout_seconds: 5 });
    await enqueue("greedy", { image: "greedy" });
    await enqueue("evicted", { image: "evicted" });
    startController();
    expect(await Promise.all(["exit", "late", "greedy", "evicted"].map(ending))).toEqual([
      "Job failed: BackoffLimitExceeded — container agent exited with code 3",
      "Job failed: DeadlineExceeded — Job was active longer than specified deadline",
      "Job failed: OOMKilled — container agent ran out of memory",
      "Job failed: Evicted — low on disk",
    ]);
    expect(["exit", "late", "greedy", "evicted"].map(reportOf)).toMatchObject([
      { fault: "agent", stderr_tail: "last words\n", outcome: { cause: "exit", exit_code: 3, clean: true } },
      { fault: "agent", stderr_tail: "still thinking\n", outcome: { cause: "timeout", clean: true } },
      { fault: "agent", outcome: { cause: "memory" } },
      { fault: "infrastructure" },
    ]);
  });

  test("a pod that cannot be pulled, scheduled or admitted says why while it waits", async () => {
    const { enqueue, startController, ending, statusOf, reportOf, jobNameOf } = await rig(world);
    await enqueue("pull", { image: "unpullable" });
    await enqueue("place", { image: "unschedulable" });
    await enqueue("admit", {}, { template: `${TEMPLATE}      serviceAccountName: absent\n` });
    startController();
    const noteOf = (name) =>
      expect.poll(async () => (await statusOf(name)).error_message, { timeout: 50_000 });
    await noteOf("pull").toBe("Waiting: ImagePullBackOff — no such image");
    await noteOf("place").toBe("Waiting: Unschedulable — no GPU");
    await noteOf("admit").toMatch(/^Waiting: FailedCreate — .*"absent" not found/);
    await world.cluster.send("PATCH", `${JOBS}/${jobNameOf("pull")}`, { spec: { activeDeadlineSeconds: 1 } });
    expect(await ending("pull")).toMatch(/DeadlineExceeded — its pod never ran: ImagePullBackOff/);
    expect(reportOf("pull").fault).toBe("infrastructure");
  });

  test("a deadline is told truly when the cluster's own note of it is lost to a conflict", async () => {
    const { enqueue, startController, ending, reportOf, jobNameOf } = await rig(world);
    const mark = newMark();
    await enqueue("late", { script: `sleep ${mark}` });
    startController();
    await untilRunning(mark);
    const patch = (change) => world.cluster.send("PATCH", `${JOBS}/${jobNameOf("late")}`, change);
    // The Job controller deletes the pod first. While others write to the Job, it cannot then say why.
    const writers = [1, 2, 3].map(async (writer) => {
      for (let n = 0; n < 2000 && survivors(mark).length > 0; n++)
        await patch({ metadata: { annotations: { [`writer-${writer}`]: String(n) } } });
    });
    await Promise.all([patch({ spec: { activeDeadlineSeconds: 1 } }), ...writers]);
    expect(await ending("late")).toMatch(/DeadlineExceeded/);
    expect(reportOf("late")).toMatchObject({ fault: "agent", reason: "agent_timeout" });
  });

  test("a bad template or manifest fails its rollout at once, and the others go on", async () => {
    const { enqueue, startController, ending } = await rig(world);
    const cases = {
      two: [`${TEMPLATE}---\n${TEMPLATE}`, /exactly one YAML document/],
      pod: ["kind: Pod", /must render a Kubernetes Job/],
      parallel: [`${TEMPLATE}  parallelism: 2\n`, /parallelism could run a rollout in more than one pod/],
      invalid: [TEMPLATE.replace("name: agent", "name: Agent_1"), /Invalid value: "Agent_1"/],
      mistyped: [`${TEMPLATE}  suspend: [1]\n`, /cannot unmarshal/],
      file: ['{% include "/etc/passwd" %}', /template not found/],
      endless: ["{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", /fuel/],
      huge: ['{{ ("x" * 99999999) ~ ("y" * 99999999) ~ ("z" * 99999999) }}', /256 MiB/],
      deep: [
        "{% set s = namespace(v=1) %}{% for a in range(90000) %}{% set s.v = [s.v] %}{% endfor %}{{ s.v }}",
        /stack/,
      ],
      none: [null, /missing config\.k8s\.job_template/],
    };
    for (const [name, [template]] of Object.entries(cases)) await enqueue(name, {}, { template });
    await enqueue(`Odd id_/${"é".repeat(80)}`, { script: "true" });
    startController();
    for (const [name, [, reason]] of Object.entries(cases)) {
      expect(await ending(name), name).toMatch(new RegExp(`^Invalid Job spec: .*${reason.source}`));
    }
    expect(await ending(`Odd id_/${"é".repeat(80)}`)).toBe("succeeded");
  });

  test("a cancelled or deleted rollout's Job goes, with its pod", async () => {
    const { enqueue, startController, ending, client, idOf, jobOf, reportOf } = await rig(world);
    const marks = [newMark(), newMark()];
    await enqueue("cancelled", { script: `sleep ${marks[0]}` });
    await enqueue("deleted", { script: `sleep ${marks[1]}` });
    startController();
    for (const mark of marks) await untilRunning(mark);
    await client.cancelRollout(idOf("cancelled"));
    expect([await ending("cancelled"), await jobOf("cancelled"), survivors(marks[0])]).toEqual([
      "cancelled",
      undefined,
      [],
    ]);
    expect(reportOf("cancelled").outcome).toMatchObject({ cause: "cancelled", clean: true });
    await client.deleteRollout(idOf("deleted"));
    await expect.poll(() => jobOf("deleted")).toBeUndefined();
    expect(survivors(marks[1])).toEqual([]);
  });

  test("when someone deletes a Job without its pod, the pod is stopped too", async () => {
    const { enqueue, startController, ending, jobNameOf } = await rig(world);
    const mark = newMark();
    await enqueue("a", { script: `sleep ${mark}` });
    startController();
    await untilRunning(mark);
    await world.cluster.send("DELETE", `${JOBS}/${jobNameOf("a")}`);
    expect([await ending("a"), survivors(mark)]).toEqual(["Job disappeared", []]);
  });

  test("if a node does not answer, the wait is bounded and the cleanup is retried", async () => {
    const { enqueue, startController, ending, jobOf, reportOf } = await rig(world);
    world.node.isDeaf = true;
    onTestFinished(() => Object.assign(world.node, { isDeaf: false }));
    await enqueue("a", { script: "sleep 99" }, { timeout_seconds: 3 });
    startController();
    expect(await ending("a")).toMatch(/^Job failed: DeadlineExceeded .*; cleanup not confirmed$/);
    expect(reportOf("a").outcome).toMatchObject({ cause: "timeout", clean: false });
    world.node.isDeaf = false;
    await expect.poll(() => reportOf("a").outcome).toMatchObject({ cause: "timeout", clean: true });
    expect(await jobOf("a")).toBeUndefined();
  });

  test("reins run gives rows from Jobs, and deletes its Jobs when interrupted", async () => {
    const mark = newMark();
    const { start, write, rows } = project([
      { script: 'echo "$N"', n: 7 },
      { script: `sleep ${mark}`, n: 8 },
    ]);
    write("job.yaml", `\ufeff${TEMPLATE.replaceAll("\n", "\r\n")}`);
    const args = ["--job-template", "job.yaml", "--namespace", NAMESPACE, "--env", "N=input.n", "-j", "1"];
    const { child, result } = start(args, { env: { KUBECONFIG: world.cluster.kubeconfig() } });
    await untilRunning(mark);
    child.kill("SIGINT");
    expect([(await result).status, survivors(mark)]).toEqual([130, []]);
    expect(rows()).toMatchObject([
      { state: "succeeded", output: "7\n", outcome: { exit_code: 0 } },
      { fault: "infrastructure", outcome: { cause: "shutdown", clean: true } },
    ]);
    expect((await world.cluster.send("GET", `${JOBS}/${rows()[1].job}`)).status).toBe(404);
  });

  test("a controller's recipe gives Jobs samples, retries, hidden fields and the same verdict", async () => {
    const tasks = [
      { script: 'echo "[$TEXT]"', text: "secret" },
      { script: "exit 3" },
      { image: "unprepared" },
    ];
    const place = await cluster(
      tasks,
      { jobs: { job_template: "job.yaml", namespace: NAMESPACE, hide: ["text"] } },
      {
        controllers: 0,
        env: { KUBECONFIG: world.cluster.kubeconfig() },
      },
    );
    place.write("job.yaml", `${TEMPLATE}      initContainers: [{ name: prepare, image: any }]\n`);
    await place.startController();
    const { rows } = await place.run("jobs", ["--samples", "2", "--retries", "1"]);
    expect(rows).toMatchObject(
      [
        { state: "succeeded", output: "[]\n", tries: 1 },
        { fault: "agent", reason: "agent_exit", tries: 1 },
        { fault: "infrastructure", reason: "setup_failed", tries: 2 },
      ].flatMap((row) => [row, row]),
    );
  });

  test("reins run --resume adopts the Jobs of a run that was killed, in their own namespace only", async () => {
    const { start, run, write, path, lines } = project([]);
    const script = `echo ran >> ${path("launches")}; ${untilFile(path("go"))}`;
    write("tasks.jsonl", JSON.stringify({ script }));
    write("job.yaml", TEMPLATE);
    const args = ["--job-template", "job.yaml", "--resume", "--namespace"];
    const env = { KUBECONFIG: world.cluster.kubeconfig(world.cluster.adminToken) };
    const first = start([...args, NAMESPACE], { env });
    await expect.poll(() => lines("launches"), { timeout: 50_000 }).toEqual(["ran"]);
    first.child.kill("SIGKILL");
    await first.result;
    const elsewhere = await start([...args, "default"], { env }).result;
    expect(elsewhere).toMatchObject({ status: 2, stderr: expect.stringContaining("--namespace") });
    write("go", "");
    expect(await run([...args, NAMESPACE], { env })).toMatchObject({
      status: 0,
      rows: [{ state: "succeeded", tries: 1 }],
    });
    expect(lines("launches")).toEqual(["ran"]);
  });

  test("inside a pod, the cluster is found by the service account", async () => {
    const { enqueue, ending, folder, url } = await rig(world);
    const { tls, controllerToken, server } = world.cluster;
    writeFileSync(join(folder, "ca.crt"), tls.cert);
    writeFileSync(join(folder, "token"), controllerToken);
    const env = {
      NODE_OPTIONS: `--require ${JSON.stringify(fileURLToPath(new URL("in-pod.cjs", import.meta.url)))}`,
      SERVICE_ACCOUNT: folder,
      HOME: folder,
      KUBECONFIG: "",
      KUBERNETES_SERVICE_HOST: "127.0.0.1",
      KUBERNETES_SERVICE_PORT: new URL(server).port,
      REINS_KEY: KEY,
    };
    await enqueue("a", { script: "true" });
    startReins(["controller", `agl_server.url=${url}`, `k8s_runner.namespace=${NAMESPACE}`], {
      cwd: folder,
      env,
    });
    expect(await ending("a")).toBe("succeeded");
  });

  test("a list of several pages is read whole, and the watch goes on from it", async () => {
    const add = (n) =>
      world.cluster.send("POST", `/api/v1/namespaces/${NAMESPACE}/events`, {
        metadata: { name: `paged-${n}` },
        involvedObject: { namespace: NAMESPACE },
        reason: "Paged",
      });
    for (let n = 0; n < 520; n += 20) await Promise.all(Array.from({ length: 20 }, (_, k) => add(n + k)));
    const [names, ended] = [[], new AbortController()];
    onTestFinished(() => ended.abort());
    const informed = { onChange: ({ metadata }) => names.push(metadata.name), onTrouble() {} };
    void inform(world.node.api, "events", { fieldSelector: "reason=Paged" }, informed, ended.signal);
    await expect.poll(() => names.length).toBe(520);
    await add("late");
    await expect.poll(() => names.at(-1)).toBe("paged-late");
    expect([names.length, new Set(names).size]).toEqual([521, 521]);
  });

  test("a namespace that the Role does not cover is refused at the start", async () => {
    const env = { KUBECONFIG: world.cluster.kubeconfig() };
    const { status, stderr } = await reins(["controller", "k8s_runner.namespace=default"], { env });
    expect([status, stderr]).toEqual([
      2,
      expect.stringMatching(/Cannot list the Jobs of namespace default.*forbidden/),
    ]);
  });

  test("the deployed pods meet the restricted security standard", async () => {
    await world.cluster.kubectl(
      "label",
      "namespace",
      NAMESPACE,
      "pod-security.kubernetes.io/warn=restricted",
    );
    const patch = ["-p", '{"spec":{"template":{"metadata":{"labels":{"a":"b"}}}}}', "--warnings-as-errors"];
    for (const name of ["reins-gateway", "reins-controller"]) {
      expect(await world.cluster.kubectl("patch", "statefulset", name, ...patch)).toContain("patched");
    }
  });
});
