import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Scope } from "../../src/index.js";
import { costOf, REINS, scratchIn } from "../command.js";
import { type Figure, sideBySide } from "../figure.js";

const TASKS = 200;

export async function* measure(): AsyncGenerator<Figure> {
  const name = `${TASKS} rollouts that import openai, a second, with --preload over without`;
  const python = process.env.REINS_TEST_TRAINING_PYTHON;
  if (!python) return yield { name, skipped: "set REINS_TEST_TRAINING_PYTHON to a Python that has openai" };
  await using scope = new Scope();
  const cwd = scratchIn(scope);
  writeFileSync(join(cwd, "tasks.jsonl"), "{}\n".repeat(TASKS));
  const rateWith = (flags: string[]) => async (): Promise<number> =>
    TASKS /
    (await costOf([...REINS, "run", "tasks.jsonl", ...flags, "--", python, "-c", "import openai"], { cwd }))
      .seconds;
  const { warm, cold } = await sideBySide(1, { warm: rateWith(["--preload", "openai"]), cold: rateWith([]) });
  yield {
    name,
    value: warm / cold,
    target: { atLeast: 10 },
    detail: `${warm.toFixed(1)} and ${cold.toFixed(1)}`,
  };
}
