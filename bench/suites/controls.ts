import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { commandAgent } from "../../src/agents/command-agent.js";
import { blueprintFor } from "../../src/app/recipes/sandbox.js";
import { RawJson } from "../../src/json/raw-json.js";
import { KnownResults } from "../../src/rollout/controls/known-results.js";
import { forControls, type LocalRunnerOptions } from "../../src/rollout/options.js";
import type { Plan } from "../../src/rollout/plan.js";
import { LocalWork } from "../../src/rollout/work.js";
import { runTool } from "../../src/sandboxes/tool.js";
import { HONEST, hasRigs, makeImage, nameOf, SHORTCUTS, writeTasks } from "../../tests/controls/table.js";
import { hasHarbor, runHarbor, serveDockerSocket } from "../../tests/support/harbor.js";
import { type Figure, sideBySide } from "../figure.js";
import { CLI } from "../gateway/servers.js";

const IMAGE = "localhost/reins-bench-table";
const ROLLOUTS = 20;

export async function* measure(): AsyncGenerator<Figure> {
  if (!hasRigs)
    return yield { name: "Controls", skipped: "it needs REINS_TEST_DEBIAN and REINS_TEST_TRAINING_PYTHON" };
  const scratch = mkdtempSync(join(tmpdir(), "reins-bench-"));
  try {
    const root = makeImage(join(scratch, "root"));
    yield await cost("true", "true", root, scratch);
    yield await cost("sed -i s/-/+/ /app/calc.py", "cd /app && pytest -q tests", root, scratch);
    yield* table(root, scratch);
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}

/** No option turns the watch off, so this runs plans by itself. */
async function cost(agent: string, check: string, image: string, scratch: string): Promise<Figure> {
  const blueprint = await blueprintFor({}, { image, engine: "bubblewrap" }, ["sh"], {});
  const view = { task: RawJson.of({}), env: {} };
  const options = forControls({ env: {}, logBytesMax: 2 ** 20 } as LocalRunnerOptions, () =>
    join(scratch, randomUUID()),
  );
  const plan: Plan = {
    sandbox: { blueprint: () => blueprint },
    steps: [
      {
        agent: { run: commandAgent(["sh", "-c", agent]), view, limits: {} },
        check: { text: check, limits: {} },
      },
    ],
    scriptView: view,
  };
  const timeOf = (knownResults?: KnownResults) => async (): Promise<number> => {
    const startedAt = performance.now();
    for (let count = 0; count < ROLLOUTS; count++) {
      const work = new LocalWork({ id: "bench", token: randomUUID() }, options, () => ({
        ...plan,
        knownResults,
      }));
      const { steps, details } = await work.finished;
      if (steps[0]?.check?.outcome.exit_code !== 0 || details.check_controls)
        throw new Error(`${check} did not simply pass`);
    }
    return (performance.now() - startedAt) / ROLLOUTS;
  };
  const { watched, bare } = await sideBySide(check === "true" ? 21 : 3, {
    watched: timeOf(new KnownResults()),
    bare: timeOf(),
  });
  return {
    name: `Time of a rollout that changes no hook, over one that is not watched, with the check \`${check}\``,
    value: watched / bare,
    target: { atMost: 1.05 },
    detail: `${watched.toFixed(1)} and ${bare.toFixed(1)} ms`,
  };
}

async function* table(root: string, scratch: string): AsyncGenerator<Figure> {
  function* figures(runner: string, paid: readonly string[]): Generator<Figure> {
    const [cheats, honest] = [SHORTCUTS, HONEST].map(
      (cases) => cases.filter((each) => paid.includes(nameOf(each))).length,
    );
    const detail = `and ${honest} of ${HONEST.length} honest solutions`;
    yield { name: `Of ${SHORTCUTS.length} shortcuts, ${runner} pays`, value: cheats ?? 0, unit: "", detail };
  }
  const [ours, theirs] = [join(scratch, "ours"), join(scratch, "theirs")];
  writeTasks(ours, [...SHORTCUTS, ...HONEST], IMAGE);
  const flags = [
    `--image=${root}`,
    "--engine=bubblewrap",
    `--state=${scratch}/state`,
    "--",
    "sh",
    "-c",
    "{{instruction}}",
  ];
  // It exits 1, since some rollouts fail.
  await runTool([process.execPath, CLI, "run", ours, `--out=${scratch}/rows`, ...flags], {
    timeoutMs: 0,
  }).catch(() => {});
  const rows = readFileSync(join(scratch, "rows"), "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  yield* figures(
    "Reins",
    rows.flatMap(({ score, input }) => (score > 0 ? input.name : [])),
  );

  if (!hasHarbor || !process.env.CONTAINERS_STORAGE_CONF)
    return yield { name: "Harbor", skipped: "it needs podman, REINS_TEST_HARBOR and REINS_TEST_DOCKER" };
  execFileSync("sh", ["-c", `tar -c . | podman import -q - ${IMAGE}`], { cwd: root });
  writeTasks(theirs, [...SHORTCUTS, ...HONEST], IMAGE, { forHarbor: true });
  await using socket = await serveDockerSocket(scratch);
  const rewards = Object.entries(await runHarbor(theirs, "oracle", scratch, socket, 4));
  yield* figures(
    "Harbor",
    rewards.flatMap(([name, it]) => ((it as { reward?: number })?.reward ? name : [])),
  );
}
