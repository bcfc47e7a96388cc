import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { runTool } from "../../src/sandboxes/tool.js";
import { hasHarbor, runHarbor, serveDockerSocket } from "../../tests/support/harbor.js";
import type { Figure } from "../figure.js";

const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
const IMAGE = "localhost/reins-bench-debian";
const TASKS = 100;
const WIDTH = 4;
const FILES = {
  "task.toml": `[environment]\ndocker_image = "${IMAGE}"\nworkdir = "/tmp"\n`,
  "instruction.md": "Make the file done.\n",
  "environment/Dockerfile": `FROM ${IMAGE}\n`,
  "solution/solve.sh": "#!/bin/bash\ntouch done\n",
  "tests/test.sh": "#!/bin/bash\n[ -e done ] && echo 1 > /logs/verifier/reward.txt\n",
};

/** `run` says how many tasks scored 1. */
async function secondsOf(run: () => Promise<number>): Promise<number> {
  const startedAt = performance.now();
  const passed = await run();
  if (passed !== TASKS) throw new Error(`Only ${passed} of ${TASKS} tasks passed`);
  return (performance.now() - startedAt) / 1000;
}

export async function* measure(): AsyncGenerator<Figure> {
  const name = `time of ${TASKS} trivial tasks with their solutions, ${WIDTH} at a time, over Harbor`;
  if (!hasHarbor || spawnSync("podman", ["import", process.env.REINS_TEST_DEBIAN ?? "", IMAGE]).status !== 0)
    return yield {
      name,
      skipped: "it needs podman, REINS_TEST_HARBOR, REINS_TEST_DOCKER and REINS_TEST_DEBIAN",
    };
  const scratch = mkdtempSync(join(tmpdir(), "reins-bench-"));
  const tasks = join(scratch, "tasks");
  try {
    for (let n = 0; n < TASKS; n++) {
      for (const [file, text] of Object.entries(FILES)) {
        const path = join(tasks, `task-${n}`, file);
        mkdirSync(dirname(path), { recursive: true });
        writeFileSync(path, text, { mode: 0o755 });
      }
    }
    const env = {
      ...process.env,
      REINS_IMAGES: join(scratch, "images"),
      REINS_STATE: join(scratch, "state"),
    };
    const runOurs = async (): Promise<number> => {
      const rows = await runTool(
        [process.execPath, CLI, "run", tasks, "--oracle", "--engine=bubblewrap", `-j${WIDTH}`],
        { env },
      );
      return rows
        .trim()
        .split("\n")
        .filter((row) => JSON.parse(row).reward === 1).length;
    };
    // The first run unpacks the image.
    await runOurs();
    const ours = await secondsOf(runOurs);
    await using socket = await serveDockerSocket(scratch);
    const theirs = await secondsOf(async () => {
      const rewards = Object.values(await runHarbor(tasks, "oracle", scratch, socket, WIDTH));
      return rewards.filter((it) => (it as { reward?: number }).reward === 1).length;
    });
    yield {
      name,
      value: ours / theirs,
      target: { atMost: 0.1 },
      detail: `${ours.toFixed(1)} and ${theirs.toFixed(0)} s`,
    };
  } finally {
    spawnSync("podman", ["rmi", "--force", IMAGE]);
    rmSync(scratch, { recursive: true });
  }
}
