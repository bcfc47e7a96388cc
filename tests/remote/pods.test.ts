import { randomUUID } from "node:crypto";
import { cpSync, mkdirSync, readFileSync, realpathSync } from "node:fs";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { benchmark, script } from "../harbor/rig.js";
import { startModelServer } from "../support/model-server.js";
import { chatEvents } from "../support/model-streams.js";
import { sh } from "../support/run.js";
import { busyboxIn, machine } from "../support/sandbox.js";
import { newMark } from "../support/survivors.js";
import {
  comparable,
  faultyLink,
  fileWith,
  isShort,
  kubectl,
  lacksRemotes,
  namespaceWithRole,
  SLOWLY,
  survivorsInGuest,
} from "./rig.js";

describe.skipIf(lacksRemotes)("a pod", { timeout: 900_000 }, () => {
  const space = namespaceWithRole();
  const argsIn = (root, ...more) => [
    "tasks.jsonl",
    "--image",
    busyboxIn(join(root, "image")),
    ...space.flags,
    ...more,
  ];
  const livePods = async () => (await space.pods()).filter(({ metadata }) => !metadata.deletionTimestamp);
  const rowsIn = ({ stdout }) =>
    stdout
      .split("\n")
      .filter(Boolean)
      .map((line) => JSON.parse(line));

  test("has no token and no key, and one that is evicted gives no score", async () => {
    const [mark, key] = [newMark(), "the-model-servers-own-key"];
    const { root, startReins } = machine({ files: { ".env": `KEY=${key}`, "grade.sh": "true" } });
    const look = `find / -xdev -name token -o -name .env; ls /var/run/secrets; sleep ${mark}`;
    const { result } = startReins(
      ["run", ...argsIn(root, "--retries=0", "--check", "sh grade.sh", ...sh(look))],
      {
        env: { ...space.env(), REINS_MODEL_KEY: key },
      },
    );
    await expect.poll(() => survivorsInGuest(mark), SLOWLY).toHaveLength(1);
    const [{ metadata, spec }] = await livePods();
    expect([JSON.stringify(spec).includes(key), spec.volumes.map(({ name }) => name)]).toEqual([
      false,
      ["reins-program"],
    ]);
    // The first process alone sees the scripts' folder.
    const sent = await space.kubectl(
      "exec",
      metadata.name,
      "--",
      "find",
      "/reins/private/own/sources",
      "-type",
      "f",
    );
    expect(
      sent
        .trim()
        .split("\n")
        .map((path) => path.split("/").at(-1))
        .sort(),
    ).toEqual(["grade.sh", "tasks.jsonl"]);
    const eviction = fileWith({
      apiVersion: "policy/v1",
      kind: "Eviction",
      metadata: { name: metadata.name },
    });
    await kubectl(
      "create",
      "--raw",
      `/api/v1/namespaces/${space.name}/pods/${metadata.name}/eviction`,
      "-f",
      eviction,
    );
    expect(rowsIn(await result)).toMatchObject([
      {
        score: null,
        fault: "infrastructure",
        reason: "agent_lost",
        output: "",
        error: expect.stringContaining("Eviction"),
      },
    ]);
  });

  test("that runs out of memory as a whole is its agent's or its check's 0, with no second try", async () => {
    // No sample sees a file in memory.
    const fill = "dd if=/dev/zero of=/memory/fill bs=1M count=900";
    const tasks = [{ agent: fill, check: "true" }, ...(isShort ? [] : [{ agent: "true", check: fill }])];
    const template = fileWith({
      spec: {
        volumes: [{ name: "memory", emptyDir: { medium: "Memory" } }],
        containers: [
          {
            name: "sandbox",
            volumeMounts: [{ name: "memory", mountPath: "/memory" }],
            resources: { limits: { memory: "100Mi" } },
          },
        ],
      },
    });
    const { root, run } = machine({ tasks });
    const flags = ["--pod-template", template, "--memory=20M", "--retries=1", "--check", "{{check}}"];
    const { rows, stderr } = await run(argsIn(root, ...flags, "--", "sh", "-c", "{{agent}}"), {
      env: space.env(),
    });
    const zero = { score: 0, reward: 0, tries: 1, fault: "agent", warnings: ["its pod ran out of memory"] };
    expect(comparable(rows), stderr).toMatchObject(
      ["agent_memory", "check_memory"].slice(0, tasks.length).map((reason) => ({ ...zero, reason })),
    );
  });

  /** Runs `true` in a pod that wants a label which the node lacks until `label` is called. */
  function runWantingLabel(spec) {
    const { root, startReins, reins } = machine();
    const key = `test-${randomUUID()}`;
    const template = fileWith({ spec: { ...spec, nodeSelector: { [key]: "yes" } } });
    const args = argsIn(root, "--timeout=5s", "--retries=0", "--pod-template", template, ...sh("true"));
    return {
      result: startReins(["run", ...args], { env: space.env() }).result,
      shown: async () => (await reins(["ps", "--run=tasks-1"])).stdout,
      label: () => kubectl("label", "node", "localhost", `${key}=yes`),
    };
  }

  test("waits for a quota and a node with its agent's clock stopped, and says for what", async () => {
    await space.kubectl("create", "quota", "none", "--hard=pods=0");
    onTestFinished(() => space.kubectl("delete", "quota", "none", "--ignore-not-found"));
    await space.kubectl("wait", "--for=jsonpath={.status.hard.pods}=0", "quota/none");
    const { result, shown, label } = runWantingLabel();
    await expect.poll(shown, SLOWLY).toContain("Waiting: exceeded quota");
    await space.kubectl("delete", "quota", "none");
    await expect.poll(shown, SLOWLY).toContain("Waiting: Unschedulable");
    await label();
    const ended = await result;
    expect(rowsIn(ended), ended.stderr).toMatchObject([{ state: "succeeded", error: null, tries: 1 }]);
    expect(ended.stderr).toContain("exceeded quota");
  });

  // With a node's name, a pod passes no scheduler, and the kubelet is the first to look at its labels.
  test("that a node turns away is made again, and costs no try", async () => {
    const { result, shown, label } = runWantingLabel({ nodeName: "localhost" });
    await expect.poll(shown, SLOWLY).toContain("Waiting: its pod was lost: NodeAffinity");
    await label();
    const ended = await result;
    expect(rowsIn(ended), ended.stderr).toMatchObject([{ state: "succeeded", error: null, tries: 1 }]);
    expect(await livePods()).toEqual([]);
  });

  test.skipIf(isShort)("that a node always turns away gives no score", async () => {
    expect(rowsIn(await runWantingLabel({ nodeName: "localhost" }).result)).toMatchObject([
      { score: null, reason: "sandbox_failed", error: expect.stringContaining("NodeAffinity") },
    ]);
    expect(await livePods()).toEqual([]);
  });

  test("asks for its task's processors, memory, disk and GPUs, and is deleted when its run is interrupted", async () => {
    const { startReins, image } = benchmark({
      one: { "task.toml": "[environment]\ncpus = 64\nmemory_mb = 100\nstorage_mb = 1024\ngpus = 2\n" },
    });
    const { child, result } = startReins(["run", "tasks", ...image, ...space.flags, "--oracle"], {
      env: space.env(),
    });
    await expect.poll(livePods, SLOWLY).toHaveLength(1);
    expect((await livePods())[0].spec.containers[0].resources).toEqual({
      requests: {
        cpu: "64",
        memory: String(100 * 2 ** 20),
        "ephemeral-storage": String(2 ** 30),
        "nvidia.com/gpu": "2",
      },
      limits: {
        cpu: "64",
        memory: String(520 * 2 ** 20),
        "ephemeral-storage": String(2560 * 2 ** 20),
        "nvidia.com/gpu": "2",
      },
    });
    child.kill("SIGINT");
    expect([(await result).status, await livePods()]).toEqual([130, []]);
  });

  test("borrows an installed agent from an image that is pushed once", async () => {
    const files = {
      "node_modules/.bin/agent": script(
        'cat "$(dirname "$0")/../data"; touch "$0" 2>/dev/null || echo read-only',
      ),
      "node_modules/data": "installed\n",
    };
    const { root, run, folder } = machine({ files });
    const env = { ...space.env(), PATH: join(folder, "node_modules/.bin") + delimiter + process.env.PATH };
    const args = argsIn(root, "--", "agent");
    const first = await run(args, { env });
    expect(first.rows, first.stderr).toMatchObject([{ output: "installed\nread-only\n" }]);
    expect(first.stderr).toContain("the agent: pushing");
    if (!isShort) expect((await run(args, { env })).stderr).not.toContain("pushing");
  });

  test.skipIf(isShort)(
    "runs an image that only its node has, but not for a task whose entrypoint would be missed",
    async () => {
      const { run } = benchmark({ one: {} });
      const flags = ["--image=localhost/busybox:1", ...space.flags, "--retries=0"];
      const plain = await run(["tasks.jsonl", ...flags, ...sh("echo $PATH $KUBERNETES_PORT")], {
        env: space.env(),
      });
      expect(plain.rows, plain.stderr).toMatchObject([{ output: "/bin\n" }]);
      const { rows } = await run(["tasks", ...flags, "--oracle"], { env: space.env() });
      expect(rows).toMatchObject([{ score: null, reason: "image_failed" }]);
    },
  );

  test.skipIf(isShort)("gives a real coding agent the row that it gets here", async () => {
    const tool = { name: "bash", input: { command: "echo 42 > answer.txt", description: "Solve" } };
    const model = await startModelServer(({ body, raw }) => ({
      events: chatEvents(body.tools && !raw.includes('"tool_call_id"') ? { tool } : { text: "Done." }),
    }));
    const { run, root } = machine();
    // Without the other agents, which an emulated node would take long to pull.
    const bin = join(root, "agent/node_modules/.bin");
    mkdirSync(bin, { recursive: true });
    cpSync(realpathSync(join(process.env.REINS_TEST_AGENTS, "opencode")), join(bin, "opencode"));
    const env = { ...space.env(), PATH: bin + delimiter + process.env.PATH };
    const args = [
      "tasks.jsonl",
      "--image",
      process.env.REINS_TEST_DEBIAN,
      "--acp",
      "--profile=opencode",
      "--permissions=allow",
    ];
    args.push(
      "--prompt=Answer",
      "--model=m",
      "--model-url",
      model.url,
      "--check",
      'grep -qx 42 "$REINS_WORKDIR/answer.txt"',
    );
    const [here, there] = [
      await run([...args, "--engine=bubblewrap"], { env }),
      await run([...args, ...space.flags], { env }),
    ];
    expect(there.rows, there.stderr).toMatchObject([{ score: 1, stop_reason: "end_turn" }]);
    expect(comparable(there.rows)).toEqual(comparable(here.rows));
    expect(readFileSync(there.rows[0].transcript_file, "utf8")).toContain('"tool_call"');
  });

  test.skipIf(isShort)(
    "that cannot be reached for a minute gives no score, and has ended by itself",
    async () => {
      const [mark, link, { root, startReins }] = [newMark(), await faultyLink(6443), machine()];
      const { result } = startReins(["run", ...argsIn(root, "--retries=0", ...sh(`sleep ${mark}`))], {
        env: space.env(link.port),
      });
      await expect.poll(() => survivorsInGuest(mark), SLOWLY).toHaveLength(1);
      link.cut();
      await expect.poll(() => survivorsInGuest(mark), { ...SLOWLY, timeout: 90_000 }).toEqual([]);
      await sleep(10_000).then(link.mend);
      expect(rowsIn(await result)).toMatchObject([{ score: null, reason: "agent_lost" }]);
    },
  );

  test("is refused at once where the namespace or the user's rights forbid it", async () => {
    const { root, reins } = machine();
    const args = argsIn(root);
    const refusal = async (...more) => {
      const { status, stderr } = await reins(["run", ...args, ...more, ...sh("true")], {
        env: space.env(),
      });
      return `${status} ${stderr}`;
    };
    expect(await refusal("--namespace=default")).toMatch(/^2 .*deploy\/sandbox-role.yaml/);
    expect(await refusal("--pod-template", fileWith({ spec: { nodeSelecter: {} } }))).toMatch(
      /^2 .*nodeSelecter/,
    );

    const match = {
      resourceRules: [{ apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["pods"] }],
    };
    const expression = `request.namespace != '${space.name}' || !('NET_ADMIN' in object.spec.containers[0].securityContext.capabilities.add)`;
    const policy = (kind, spec) => ({
      apiVersion: "admissionregistration.k8s.io/v1",
      kind,
      metadata: { name: space.name },
      spec,
    });
    const items = [
      policy("ValidatingAdmissionPolicy", {
        matchConstraints: match,
        validations: [{ expression, message: "no NET_ADMIN" }],
      }),
      policy("ValidatingAdmissionPolicyBinding", { policyName: space.name, validationActions: ["Deny"] }),
    ];
    await kubectl("create", "-f", fileWith({ apiVersion: "v1", kind: "List", items }));
    // With no image, it gets no further than the trial.
    const trial = async (network) =>
      (await reins(["exec", ...space.flags, `--network=${network}`, "--", "true"], { env: space.env() }))
        .stderr;
    await expect.poll(() => trial("none"), SLOWLY).toContain("only --network host");
    expect(await trial("host")).toContain("Name an image");
    await space.kubectl("label", "namespace", space.name, "pod-security.kubernetes.io/enforce=baseline");
    await expect.poll(() => trial("host"), SLOWLY).toContain("enforce=privileged");
  });
});
