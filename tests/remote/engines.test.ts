import { execFileSync } from "node:child_process";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, describe, expect, test, vi } from "vitest";
import { benchmark, rewardIf, script } from "../harbor/rig.js";
import { conforms } from "../sandboxes/conforming.js";
import { expectNoGain } from "../sandboxes/misdeeds.js";
import { startModelServer } from "../support/model-server.js";
import { sh } from "../support/run.js";
import { busyboxIn, machine } from "../support/sandbox.js";
import { newMark } from "../support/survivors.js";
import {
  comparable,
  faultyLink,
  isShort,
  lacksRemotes,
  namespaceWithRole,
  SLOWLY,
  survivorsInGuest,
} from "./rig.js";

const SHORT_TABLE = ["uncovers what is hidden", "reads keys and other processes", "fills its work folder"];
const LOCALLY = ["--engine", "bubblewrap"];

describe.skipIf(lacksRemotes).each(["kubernetes", "docker"])("on %s", { timeout: 900_000 }, (engine) => {
  const space = engine === "kubernetes" ? namespaceWithRole() : undefined;
  const flags = space?.flags ?? ["--engine", engine];
  const port = space ? 6443 : 2375;
  const envAt = (at = port) => space?.env(at) ?? { DOCKER_HOST: `tcp://127.0.0.1:${at}` };
  const sandboxes = async () =>
    space
      ? await space.kubectl("get", "pods", "-o", "name")
      : execFileSync("docker", ["ps", "-aq"], { encoding: "utf8" });
  const sharedVolumes = () =>
    execFileSync("docker", ["volume", "ls", "-q"], { encoding: "utf8" }).match(/^reins-\w{24}$/gm) ?? [];
  const imageIn = (root) => ["--image", busyboxIn(join(root, "image"))];

  describe("the conformance suite", () => {
    beforeAll(() => void (space && vi.stubEnv("KUBECONFIG", space.env().KUBECONFIG)));
    conforms(space?.settings ?? { engine }, survivorsInGuest);
  });

  test("no misbehaving agent gains a reward, a retry or a secret", () =>
    expectNoGain({
      engine,
      flags,
      env: envAt(),
      checkTimeout: "20s",
      only: isShort ? SHORT_TABLE : undefined,
    }));

  test("a task with a service, shared volumes and a verifier of its own gives the row that it gives here", async () => {
    const main = { volumes: ["./www:/pages"] };
    const web = { build: "web", volumes: ["./www:/www:ro", "/scratch"] };
    const { run, image, root, folder } = benchmark({
      one: {
        "task.toml":
          'artifacts = ["/app/page"]\n[environment]\nworkdir = "/app"\n[verifier]\nenvironment_mode = "separate"\n',
        "environment/docker-compose.yaml": JSON.stringify({ services: { main, web } }),
        "environment/web/Dockerfile":
          'FROM scratch\nCOPY root /\nCMD ["/bin/httpd", "-f", "-p", "80", "-h", "/www"]',
        "environment/www/index.html": "served\n",
        "solution/solve.sh": script(
          "echo added >> /pages/index.html; wget -qO- web | tee page; hostname; touch left",
        ),
        "tests/test.sh": rewardIf(
          "grep -qx added /app/page && ! grep -qx added /pages/index.html && ! [ -e /app/left ]",
        ),
      },
    });
    execFileSync("cp", ["-a", join(root, "image"), join(folder, "tasks/one/environment/web/root")]);
    const args = ["tasks", ...image, "--oracle", "--network=none"];
    const [here, there] = [
      await run([...args, ...LOCALLY]),
      await run([...args, ...flags], { env: envAt() }),
    ];
    expect(there.rows, there.stderr).toMatchObject([{ score: 1, sandbox: { engine } }]);
    expect(comparable(there.rows)).toEqual(comparable(here.rows));
    expect(sharedVolumes()).toEqual([]);
  });

  test("a connection that is cut, and then one that falls silent, lose no rollout and no output", async () => {
    const link = await faultyLink(port);
    // Each call to the model is the moment for a fault, which its answer must then get through.
    const cutAWhile = async () => {
      link.cut();
      await sleep(8000).then(link.mend);
    };
    const faults = [cutAWhile, ...(isShort ? [] : [link.silence])];
    const model = await startModelServer(async () => {
      await faults.shift()();
      return { body: { choices: [{ message: { content: "answered" }, finish_reason: "stop" }] } };
    });
    const { run, root } = machine();
    const ask = `wget -qO- --header "authorization: Bearer $OPENAI_API_KEY" --post-data '{"messages": []}' "$OPENAI_BASE_URL/chat/completions" | grep -o answered`;
    const calls = faults.length;
    const { rows, stderr } = await run(
      [
        "tasks.jsonl",
        ...imageIn(root),
        ...flags,
        "--model",
        "m",
        "--model-url",
        model.url,
        "--check",
        "true",
        ...sh(`for n in $(seq ${calls}); do ${ask}; done`),
      ],
      { env: envAt(link.port) },
    );
    expect(rows, stderr).toMatchObject([{ score: 1, tries: 1, calls, output: "answered\n".repeat(calls) }]);
  });

  test.skipIf(isShort)(
    "when Reins is killed its sandboxes end by themselves, and a restart removes them",
    async () => {
      const [mark, { root, run, startReins, leftovers }] = [newMark(), machine()];
      const args = [
        "tasks.jsonl",
        ...imageIn(root),
        ...flags,
        "--resume",
        "--pass-env=MARK",
        ...sh('setsid sleep "$MARK" & wait'),
      ];
      const { child, result } = startReins(["run", ...args], { env: { ...envAt(), MARK: mark } });
      await expect.poll(() => survivorsInGuest(mark), SLOWLY).toHaveLength(1);
      const [first] = (await sandboxes()).trim().split("\n").slice(-1);
      child.kill("SIGKILL");
      await result;
      await expect.poll(() => survivorsInGuest(mark), { ...SLOWLY, timeout: 90_000 }).toEqual([]);
      if (space) expect(await sandboxes()).toContain(first);
      const { rows, stderr } = await run(args, { env: { ...envAt(), MARK: "0" } });
      expect([rows, leftovers()], stderr).toMatchObject([[{ state: "succeeded" }], []]);
      await expect.poll(sandboxes, SLOWLY).toBe("");
    },
  );

  test.skipIf(isShort)(
    "with --network host it has the engine's network, and still reaches the model",
    async () => {
      const model = await startModelServer(() => ({ body: { said: "answered" } }));
      const { run, root } = machine();
      const agent = `cat /sys/class/net/eth0/address; wget -qO- --header "authorization: Bearer $OPENAI_API_KEY" --post-data '{"messages": []}' "$OPENAI_BASE_URL/chat/completions"`;
      const { rows, stderr } = await run(
        [
          "tasks.jsonl",
          ...imageIn(root),
          ...flags,
          "--network=host",
          "--model",
          "m",
          "--model-url",
          model.url,
          ...sh(agent),
        ],
        { env: envAt() },
      );
      expect(rows[0]?.output, stderr).toMatch(/^(?!02:00:00:00:00:01)[\da-f:]{17}\n.*answered/);
    },
  );

  test.skipIf(isShort || !space)(
    "the Harbor example is built, and gives the rows that it gives here",
    async () => {
      const { REINS_TEST_DEBIAN: DEBIAN } = process.env;
      execFileSync("podman", ["import", DEBIAN, "docker.io/library/python:3.12-slim"], { stdio: "ignore" });
      const { run } = machine();
      const args = [resolve("examples/harbor/tasks"), "--oracle", "-j", "2"];
      const [here, there] = [
        await run([...args, ...LOCALLY]),
        await run([...args, ...flags], { env: envAt() }),
      ];
      expect(
        there.rows.map(({ score }) => score),
        there.stderr,
      ).toEqual([1, 1, 1, 1, 1]);
      expect(comparable(there.rows)).toEqual(comparable(here.rows));
      // Another machine, with a cache of its own, finds them in the registry.
      const again = await machine().run([...args, ...flags, "--limit=1"], { env: envAt() });
      expect([there.stderr, again.stderr].map((said) => /building|pushing/.test(said))).toEqual([
        true,
        false,
      ]);
    },
  );
});
