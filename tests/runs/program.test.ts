import { expect, test } from "vitest";
import { run } from "../../dist/app/index.js";
import { cluster } from "../support/backends.js";
import { start } from "../support/cli.js";
import { KEY } from "../support/gateway.js";
import { numbered } from "../support/run.js";
import { scratchFolder } from "../support/scratch.js";
import { newMark, survivors } from "../support/survivors.js";

const RECIPE = { command: ["echo", "{{n}}"], check: 'grep -q 1 "$REINS_STDOUT_FILE"' };
const hanging = (mark) => ({
  tasks: numbered(2),
  state: scratchFolder(),
  command: ["sh", "-c", `[ $0 = 0 ] || sleep ${mark}`, "{{n}}"],
});

test.for(["here", "on a gateway"])("a program gets the rows and the summary, %s", async (where) => {
  const place =
    where === "here"
      ? { ...RECIPE, state: scratchFolder() }
      : { url: (await cluster([], { r: RECIPE })).gateway.url, key: KEY, recipe: "r" };
  const started = run({ tasks: numbered(2), samples: 2, maxFaults: 5, ...place });
  const rows = [];
  for await (const { input, reward } of started) rows.push([input.n, reward]);
  expect(rows.sort()).toEqual([
    [0, 0],
    [0, 0],
    [1, 1],
    [1, 1],
  ]);
  expect(await started.summary).toMatchObject({
    name: await started.name,
    status: "finished",
    mean: 0.5,
    scored: 4,
  });
});

test("leaving the loop stops the run", async () => {
  const mark = newMark();
  const started = run(hanging(mark));
  for await (const _ of started) {
    await expect.poll(() => survivors(mark)).toHaveLength(1);
    break;
  }
  expect(survivors(mark)).toEqual([]);
  expect(await started.summary).toMatchObject({ status: "interrupted", succeeded: 1, interrupted: 1 });
});

test("a signal stops the run, and the loop throws its reason", async () => {
  const [mark, controller] = [newMark(), new AbortController()];
  const loop = (async () => {
    for await (const _ of run({ ...hanging(mark), signal: controller.signal }));
  })();
  await expect.poll(() => survivors(mark)).toHaveLength(1);
  controller.abort(new Error("enough"));
  await expect(loop).rejects.toThrow("enough");
  expect(survivors(mark)).toEqual([]);
});

test("an unknown option names the nearest", async () => {
  await expect(run({ tasks: [1], command: ["true"], checkTimout: "1s" }).summary).rejects.toThrow(
    'Did you mean "checkTimeout"',
  );
});

test("a program that wants only the summary ends by itself", async () => {
  const options = {
    tasks: [1],
    command: ["true"],
    state: scratchFolder(),
    model: "m",
    modelUrl: "http://127.0.0.1:9",
  };
  const code = `import { run } from "reins/run"; console.log((await run(${JSON.stringify(options)}).summary).succeeded)`;
  expect(await start(process.execPath, ["--input-type=module", "-e", code]).result).toMatchObject({
    status: 0,
    stdout: "1\n",
  });
});
