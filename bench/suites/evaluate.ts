import { Scope } from "../../src/index.js";
import { RawJson } from "../../src/json/raw-json.js";
import { openRun } from "../../src/runs/start.js";
import { queueTasks, reserve } from "../../src/runs/tasks.js";
import { Store } from "../../src/store/store.js";
import { costOf, REINS, scratchIn } from "../command.js";
import type { Figure } from "../figure.js";
import { reportAt } from "../gateway/history.js";

const SAMPLES = 4;
const ENDED_AT_ONCE = 20_000;
const COMMANDS = [
  ["report", "--run", "a"],
  ["report", "--run", "a", "--by", "level"],
  ["compare", "a", "b"],
];

/** Two finished runs of the same tasks, each of `count` rollouts. */
async function storeRuns(folder: string, count: number): Promise<string> {
  const store = new Store(folder);
  const tasks = Array.from({ length: count / SAMPLES }, (_, n) =>
    RawJson.of({ question: `${n} + 1?`, level: n % 5 }),
  );
  for (const [shift, name] of ["a", "b"].entries()) {
    const run = await store.write(() => {
      const { run } = openRun(store, { name, recipe: "any", samples: SAMPLES });
      reserve(store, run, 0, tasks);
      return run;
    });
    await queueTasks(store, name, 0, tasks);
    for (let ended = 0; ended < count; ) {
      await store.write(() => {
        for (const id of store.rollouts.ids(["queuing"], ENDED_AT_ONCE, run.id)) {
          const head = store.rollouts.head(id);
          if (head) store.endings.end(head, reportAt(Math.floor(ended++ / (3 + shift))));
        }
      });
    }
  }
  store.close();
  return folder;
}

export async function* measure(): AsyncGenerator<Figure> {
  await using scope = new Scope();
  const [few, many] = [
    await storeRuns(scratchIn(scope), 100_000),
    await storeRuns(scratchIn(scope), 1_000_000),
  ];
  for (const command of COMMANDS) {
    const small = await costOf([...REINS, ...command, "--state", few], {});
    const large = await costOf([...REINS, ...command, "--state", many], {});
    for (const [unit, atMost] of [
      ["seconds", 12],
      ["mebibytes", 2],
    ] as const) {
      const name = `${command.join(" ")}: ${unit} on 1,000,000 rollouts over 100,000`;
      const detail = `${large[unit].toFixed(1)} and ${small[unit].toFixed(1)}`;
      yield { name, value: large[unit] / small[unit], target: { atMost }, detail };
    }
  }
}
