import { execFileSync } from "node:child_process";
import { resolve } from "node:path";
import { expect, test } from "vitest";
import { hasHarbor, runHarbor, serveDockerSocket } from "../support/harbor.js";
import { lacks } from "../support/requires.js";
import { busyboxIn, hasPodman, machine } from "../support/sandbox.js";
import { scratchFolder } from "../support/scratch.js";

const DEBIAN = process.env.REINS_TEST_DEBIAN;
const TASKS = resolve("examples/harbor/tasks");
const isSkipped =
  !hasPodman ||
  lacks("Harbor (REINS_TEST_HARBOR, REINS_TEST_DOCKER, REINS_TEST_DEBIAN)", hasHarbor && DEBIAN);

test.skipIf(isSkipped)(
  "Harbor gives the example's tasks the same rewards",
  { timeout: 900_000 },
  async () => {
    execFileSync("podman", ["import", "-q", DEBIAN, "docker.io/library/python:3.12-slim"]);
    const [folder, { run }] = [scratchFolder(), machine({ engine: "bubblewrap" })];
    await using socket = await serveDockerSocket(folder);
    for (const [agent, flags] of [
      ["oracle", ["--oracle"]],
      ["nop", ["--", "true"]],
    ]) {
      const { rows } = await run([TASKS, ...flags]);
      expect(rows).toHaveLength(5);
      expect(await runHarbor(TASKS, agent, folder, socket)).toEqual(
        Object.fromEntries(rows.map(({ input, reward, rewards }) => [input.name, rewards ?? { reward }])),
      );
    }
  },
);

test.skipIf(isSkipped)("Docker's client makes a sandbox, here on podman's socket", async () => {
  await using socket = await serveDockerSocket(scratchFolder());
  const { run, root } = machine({ engine: "docker" });
  for (const flags of [[], ["--image", busyboxIn(`${root}/image`)]]) {
    const args = [
      "tasks.jsonl",
      "--engine",
      "docker",
      ...flags,
      "--memory",
      "200M",
      "--check",
      "test -e /tmp/made",
      "--",
      "touch",
      "/tmp/made",
    ];
    const { rows, stderr } = await run(args, { env: socket.env });
    expect(rows, stderr).toMatchObject([{ reward: 1, sandbox: { engine: "docker" } }]);
  }
});
