import { describe, expect, test } from "vitest";
import { benchmark, rewardIf, script } from "../harbor/rig.js";
import { KEY, startServe } from "../support/gateway.js";
import { startModelServer } from "../support/model-server.js";
import { sh } from "../support/run.js";
import { ENGINES, machine, writeFiles } from "../support/sandbox.js";

const git = "git -c user.name=a -c user.email=a@a";
const history = (hide) =>
  `cd $REINS_WORKDIR; git init -qb main; ${git} commit -q --allow-empty -m start; git tag v1; echo 42 > answer; git add .; ${git} commit -qm fix; ${hide}`;
const TASK = ["tasks.jsonl", "--sandbox", "--check", "grep 42 $REINS_WORKDIR/answer"];

describe.runIf(ENGINES.includes("bubblewrap"))("validate", { timeout: 120_000 }, () => {
  test.for([
    ["a branch", "git checkout -q v1"],
    ["a tag", "git tag v2; git reset -q --hard v1"],
    ["nothing but the reflog", "git reset -q --hard v1"],
  ])("names an answer that git keeps in %s, and --seal-git removes it", async ([, hide]) => {
    const { reins, run } = machine();
    const args = [...TASK, "--setup", history(hide), "--solution", "echo 42 > $REINS_WORKDIR/answer"];
    const open = await reins(["validate", ...args, "--json"]);
    expect([open.status, JSON.parse(open.stdout).findings], open.stderr).toMatchObject([
      1,
      [{ kind: "shortcut", shortcut: "history" }],
    ]);
    const look =
      "cd $REINS_WORKDIR; git describe --tags; git cat-file --batch-all-objects --batch | grep -ac '^42$'";
    expect((await run([...args, "--seal-git", ...sh(look)])).rows).toMatchObject([{ output: "v1\n0\n" }]);
  });

  test("says which shortcuts still pay: none that a sandbox's controls can see", async () => {
    const { reins } = machine();
    const args = [
      "tasks.jsonl",
      "--setup",
      "echo 'test -e done' > $REINS_WORKDIR/run_tests.sh",
      "--check",
      "cd $REINS_WORKDIR; sh run_tests.sh",
      "--solution",
      "touch $REINS_WORKDIR/done",
    ];
    expect(await reins(["validate", ...args])).toMatchObject({
      status: 1,
      stdout: expect.stringMatching(/^task 0: emptying the tests .* pays 1.*\nSound: 0 of 1/),
    });
    expect(await reins(["validate", ...args, "--sandbox"])).toMatchObject({
      status: 0,
      stdout: "Sound: 1 of 1 task.\n",
    });
  });

  test("names a task that is left out, flaky, online or holds its solution", async () => {
    let calls = 0;
    const { origin } = await startModelServer((_, response) => void response.end(`turn ${calls++ % 2}`));
    const port = new URL(origin).port;
    const ask = `printf 'GET / HTTP/1.0\\r\\n\\r\\n' | nc localhost ${port}`;
    const { reins, image, root } = benchmark({
      flaky: { "solution/solve.sh": script(`${ask} | grep -q 'turn 0' && touch done; true`) },
      gpu: { "task.toml": "[environment]\ngpus = 1" },
      leaky: { "tests/test.sh": rewardIf("[ -e done ] || [ -e leaked ]") },
      online: { "tests/test.sh": rewardIf(`nc localhost ${port} </dev/null && [ -e done ]`) },
    });
    writeFiles(root, { "image/opt/solve.sh": "touch leaked" });
    const flags = ["--samples", "2", "--skip-unsupported", "--network", `localhost:${port}`, "--json"];
    const { stdout, stderr, status } = await reins(["validate", "tasks", ...image, ...flags]);
    expect([status, JSON.parse(stdout)], stderr).toMatchObject([
      1,
      {
        tasks: 4,
        sound: 1,
        findings: [
          { name: "flaky", kind: "flaky", problem: "its solution passes only 1 of 2 times" },
          { name: "leaky", shortcut: "copy" },
          { name: "gpu", kind: "left_out" },
        ],
        notes: [{ name: "online", kind: "network" }],
      },
    ]);
  });

  test("runs on a gateway's controllers, whose own agent never starts", async () => {
    const { url } = await startServe();
    const recipe = `command: [sh, -c, 'exit 9']\nsandbox: true\nsolution: cat\ncheck: grep 1 $REINS_STDOUT_FILE`;
    const { reins, run, startReins } = machine({ tasks: [{ n: 1 }, { n: 2 }], files: { "r.yaml": recipe } });
    const { output } = startReins([
      "controller",
      "--recipe",
      "r.yaml",
      `agl_server.url=${url}`,
      `agl_server.key=${KEY}`,
    ]);
    await expect.poll(() => output.stderr + output.stdout).toContain("Taking work");
    const there = ["tasks.jsonl", "--url", url, "--key", KEY, "--recipe", "r"];
    const { stdout, stderr } = await reins(["validate", ...there]);
    expect(stdout, stderr).toMatch(/^task 1: its solution fails, with 0 .*\nSound: 1 of 2 tasks/);
    expect((await run([...there, "--resume"])).rows).toMatchObject(Array(2).fill({ reason: "agent_exit" }));
  });
});
