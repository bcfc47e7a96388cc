import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { spawn } from "../../src/index.js";
import type { Figure } from "../figure.js";
import { BASELINE, CLI } from "../gateway/servers.js";

const PYTHON = process.env.REINS_TEST_TRAINING_PYTHON;
const TRAINER = fileURLToPath(new URL("../programs/trainer.py", import.meta.url));
const UNITS = { step: "ms", memory: "MiB", overview: "ms" };

/** With the Python package of the same checkout as that `main.js`. */
async function train<Answer>(main: string, measure: string, argument: string): Promise<Answer> {
  const cwd = mkdtempSync(join(tmpdir(), "reins-bench-"));
  try {
    const env = { ...process.env, PYTHONPATH: join(main, "../../../python") };
    const tree = await spawn(PYTHON ?? "", [TRAINER, main, measure, argument], { cwd, env });
    const [output, errors] = await Promise.all([tree.stdout, tree.stderr].map((each) => each && text(each)));
    if ((await tree.done).exitCode !== 0) throw new Error(`The trainer failed: ${errors}`);
    return JSON.parse(output ?? "");
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
}

export async function* measure(): AsyncIterable<Figure> {
  if (!PYTHON)
    return yield { name: "Training", skipped: "set REINS_TEST_TRAINING_PYTHON to a Python with httpx" };
  for (const drain of ["no drain", "drain"]) {
    const { waited, seconds, staleness } = await train<Record<"waited" | "seconds" | "staleness", number>>(
      CLI,
      "waiting",
      drain,
    );
    yield {
      name: `Time spent waiting for updates, with ${drain}`,
      value: (100 * waited) / seconds,
      unit: "%",
      target: drain === "drain" ? undefined : { atMost: 5 },
      detail: `${waited.toFixed(2)} s of ${seconds.toFixed(1)} s for 12 steps; staleness at most ${staleness}`,
    };
  }
  for (const turns of ["1", "16"]) {
    const name = `Gateway CPU to get 256 trajectories of 8,000 tokens in ${turns} turns into Python, over the baseline`;
    if (!BASELINE) {
      yield { name, skipped: "set REINS_BENCH_BASELINE to the main.js of an earlier checkout" };
      continue;
    }
    const read = (main: string): Promise<Record<"cpu_ms" | "seconds", number>> =>
      train(main, "trajectories", turns);
    const [now, before] = [await read(CLI), await read(BASELINE)];
    const detail = [now, before]
      .map(({ cpu_ms, seconds }) => `${cpu_ms} ms in ${seconds.toFixed(1)} s`)
      .join(", and ");
    yield { name, value: now.cpu_ms / before.cpu_ms, target: { atMost: 0.2 }, detail };
  }
  for (const kind of ["stream", "run"]) {
    type Marks = Record<keyof typeof UNITS, number>;
    const { early, late } = await train<Record<"early" | "late", Marks>>(CLI, "steps", kind);
    for (const [key, unit] of Object.entries(UNITS) as [keyof Marks, string][])
      yield {
        name: `2,000 steps over 200, ${kind === "run" ? "with a run each" : "in a stream"}: ${key}`,
        value: late[key] / early[key],
        target: { atMost: 1.2 },
        detail: `${late[key].toFixed(1)} ${unit}, and ${early[key].toFixed(1)} ${unit}`,
      };
  }
}
