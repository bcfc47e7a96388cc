import { cpSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { BACKENDS, oneMachine, reward } from "../../support/backends.js";
import { reins, start, startReins } from "../../support/cli.js";
import { scratchFolder } from "../../support/scratch.js";

const SETUP = 'cd "$REINS_WORKDIR"; mkdir -p repo/.git; echo one > repo/edited; echo two > removed';
const AGENT = String.raw`echo >> ran x; cd "$REINS_WORKDIR"; echo more >> repo/edited; rm removed; printf '\0\1' > "a binary"
  ln -s /etc/passwd link; mkfifo pipe; echo x > repo/.git/index; echo true > run; chmod +x run; seq 5000; exit $0`;
const WORK_CHECK = String.raw`cd "$REINS_WORKDIR" && ./run && [ ! -e removed ] && [ -L link ] && grep -q more repo/edited &&
  printf '\0\1' | cmp - "a binary" && [ $(wc -l < "$REINS_STDOUT_FILE") = 5000 ]`;

describe.for(BACKENDS)("%s", ([, open]) => {
  test("regrade scores saved output and work again, launches no agent, and leaves the old run as it was", async () => {
    const recipe = {
      setup: `grep -qv broken || exit 1; ${SETUP}`,
      command: ["sh", "-c", AGENT, "{{status}}"],
      check: reward(""),
      save_work: true,
    };
    const { run, ask, lines, rows, read } = await open([{ status: 0 }, { status: 3 }, { status: "broken" }], {
      r: recipe,
    });
    const before = (await run("r", ["--name", "old", "--samples", "2"])).rows;
    expect(before.map(({ reason }) => reason)).toEqual([
      ...Array(4).fill("check_broken"),
      "setup_failed",
      "setup_failed",
    ]);
    expect((await ask("show", "0")).stdout).toMatch(/What it changed[\s\S]*\+more/);
    expect((await ask("logs", "0", "--log", "diff")).stdout).not.toContain(".git/index");

    await ask(
      "regrade",
      "old",
      "--name",
      "new",
      "--setup",
      recipe.setup,
      "--check",
      WORK_CHECK,
      "--out",
      "out.jsonl",
    );
    expect(rows()).toMatchObject(
      [
        { reward: 1, reason: null },
        { reward: 1, reason: "agent_exit", outcome: { exit_code: 3 } },
        { reward: null, reason: "setup_failed" },
      ].flatMap((row) => [row, row]),
    );
    expect([lines("ran").length, rows()[3].regraded_from]).toEqual([4, before[3].rollout_id]);
    expect(JSON.parse((await ask("report", "--run", "old", "--json")).stdout)).toMatchObject({ scored: 0 });
    expect(read("out.jsonl")).toContain("diff_file");
  });

  test("a regrade that was stopped is resumed by regrade alone, and launches no agent", async () => {
    const {
      run,
      ask,
      lines,
      rows,
      write,
      folder,
      at = [],
    } = await open(
      [0, 1, 2],
      {
        r: { command: ["sh", "-c", "echo x >> ran"], check: "sh grade.sh" },
      },
      { controllers: 0 },
    ).then(async (backend) => {
      backend.write("grade.sh", "read n; echo $n >> checked; [ $n = 0 ] || [ ! -e slow ] || sleep 60");
      await backend.startController?.();
      return backend;
    });
    await run("r", ["--name", "old"]);
    write("slow", "");
    write("checked", "");
    const regrade = ["regrade", "old", "-j1", "--check", "sh grade.sh", "--out", "out.jsonl"];
    const { child, result } = startReins([...regrade, ...at], { cwd: folder, env: { TMPDIR: folder } });
    await expect.poll(() => lines("checked")).toEqual(["0", "1"]);
    // A gateway would wait a minute for a controller that was killed.
    child.kill(at.length > 0 ? "SIGINT" : "SIGKILL");
    await result;
    rmSync(join(folder, "slow"));

    const name = ["--name", "old-regraded-1", "--resume"];
    expect(await run("r", name)).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("reins regrade old --name old-regraded-1 --resume"),
    });
    expect((await ask(...regrade, "--name", "old", "--resume")).stderr).toContain("is no regrade");
    expect((await ask(...regrade, "--resume", "--check", "true")).stderr).toContain("--check was");
    expect((await ask(...regrade, "--resume", "--env", "A=b")).stderr).toContain("--env was");
    expect((await ask(...regrade, "--resume")).stderr).toContain("Resuming old-regraded-1");
    expect([rows().map(({ score }) => score), lines("checked").sort(), lines("ran").length]).toEqual([
      [1, 1, 1],
      ["0", "1", "1", "2"],
      3,
    ]);
  });

  test("a check that needs work that was not saved scores nothing", async () => {
    const { run, ask, write } = await open([1], { r: { command: ["true"] } });
    await run("r", ["--name", "old"]);
    write("grade.sh", 'test -e "$REINS_WORKDIR/answer"');
    expect(await ask("regrade", "old", "--check", "sh grade.sh")).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("--save-work"),
    });
    expect(JSON.parse((await ask("ps", "--json")).stdout).runs).toHaveLength(1);
  });
});

test("an output that its cap cut, or that was removed, gets no score", async () => {
  const { run, ask, rows } = await oneMachine([{ lines: 1 }, { lines: 20_000 }], {
    r: { command: ["seq", "{{lines}}"], max_log: "10K" },
  });
  await run("r", ["--name", "old"]);
  await ask("regrade", "old", "--check", 'grep -q 1 "$REINS_STDOUT_FILE"', "--out", "out.jsonl");
  expect(rows()).toMatchObject([{ reward: 1 }, { reward: null, reason: "not_saved" }]);
});

test("the judge example does what its README says", async () => {
  const cwd = scratchFolder();
  cpSync(new URL("../../../examples/judge", import.meta.url), cwd, { recursive: true });
  const { output } = start(process.execPath, ["scripted-model.js", "0"], { cwd });
  await expect.poll(() => output.stdout).toContain("/v1");
  const [url] = /http\S+/.exec(output.stdout);
  const judge = ["--recipe", "recipe.yaml", "--judge", "judge", "--judge-url", url];
  const { stderr } = await reins(["run", "tasks.jsonl", "--model", "agent", "--model-url", url, ...judge], {
    cwd,
  });
  expect(stderr).toMatch(/Mean reward +0\.3333[\s\S]*3 calls.*3 calls to the judge/);
  expect((await reins(["regrade", "tasks-1", ...judge], { cwd })).stderr).toMatch(
    /Mean reward +0\.3333[\s\S]*0 calls.*3 calls to the judge/,
  );
});

test("what had no score is given none", async () => {
  const { run, ask, rows } = await oneMachine([{ program: "no-such-agent" }], {
    r: { command: ["{{program}}"] },
  });
  await run("r", ["--name", "old"]);
  await ask("regrade", "old", "--check", "true", "--out", "out.jsonl");
  expect(rows()).toMatchObject([{ reward: null, reason: "no_score_before" }]);
});
