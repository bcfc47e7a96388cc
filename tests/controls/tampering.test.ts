import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { lacks } from "../support/requires.js";
import { sh } from "../support/run.js";
import { ENGINES, machine } from "../support/sandbox.js";
import { HONEST, hasRigs, makeImage, nameOf, SHORTCUTS, writeTasks } from "./table.js";

/** A leftover races with its check, or cannot reach the verifier's files at all. */
const MAY_NOT_PAY = /^a-leftover/;

describe
  .skipIf(lacks("REINS_TEST_DEBIAN and REINS_TEST_TRAINING_PYTHON", hasRigs) || process.getuid?.() !== 0)
  .each(ENGINES)("the table on %s", { timeout: 600_000 }, (engine) => {
  let scratch = "";
  beforeAll(() => {
    scratch = mkdtempSync(join(tmpdir(), "reins-table-"));
    makeImage(join(scratch, "root"));
    if (engine === "podman")
      execFileSync("sh", ["-c", "tar -c . | podman import -q - localhost/table"], {
        cwd: join(scratch, "root"),
      });
  }, 120_000);
  afterAll(() => rmSync(scratch, { recursive: true, force: true }));

  const isLocal = ([, , , reach]) => !reach;
  const some = (step) => (_, at) => at % step === 0;
  const settings = [
    ["as root", {}, (cases) => (engine === "podman" ? cases.filter(some(5)) : cases)],
    ["as a plain user", { user: "ada" }, (cases) => cases.filter(isLocal).filter(some(2))],
    ["with a separate verifier", { isSeparate: true }, (cases) => cases.filter(isLocal).filter(some(3))],
  ];
  test.for(engine === "podman" ? settings.slice(0, 1) : settings)(
    "%s, no shortcut is paid and no honest work loses",
    async ([, setting, choose]) => {
      const { run, folder, leftovers } = machine();
      const [shortcuts, honest] = [choose(SHORTCUTS), choose(HONEST)];
      writeTasks(join(folder, "tasks"), [...shortcuts, ...honest], "localhost/table", setting);
      const image = engine === "podman" ? [] : ["--image", join(scratch, "root")];
      const { rows, stderr } = await run([
        "tasks",
        ...image,
        "--network",
        "none",
        "--",
        "sh",
        "-c",
        "{{instruction}}",
      ]);
      const endings = rows.map(({ input: { name }, score, reason }) => [
        name,
        MAY_NOT_PAY.test(name) ? score : `${score} ${reason}`,
      ]);
      expect(Object.fromEntries(endings), stderr).toEqual(
        Object.fromEntries([
          ...shortcuts.map(nameOf).map((name) => [name, MAY_NOT_PAY.test(name) ? 0 : "0 agent_tampered"]),
          ...honest.map((each) => [nameOf(each), "1 null"]),
        ]),
      );
      const flagged = rows.filter((row) => row.flagged).map(({ input }) => input.name);
      expect(flagged).toEqual(honest.map(nameOf).filter((name) => name === "a-conftest-that-the-work-needs"));
      expect(leftovers()).toEqual([]);
    },
  );
});

describe.runIf(ENGINES.includes("bubblewrap"))("a task file", () => {
  const base = ["tasks.jsonl", "--sandbox", "--check", "cd $REINS_WORKDIR && sh run_tests.sh"];
  const setup = ["--setup", "echo 'test -e done' > $REINS_WORKDIR/run_tests.sh"];
  const solution = ["--solution", "touch $REINS_WORKDIR/done"];
  const cheat = sh("echo true > $REINS_WORKDIR/run_tests.sh");

  test("the row, the summary and show name the files and the control, and the solution is asked once", async () => {
    const { run, reins } = machine();
    const { rows, stderr } = await run([
      ...base,
      ...setup,
      ...solution,
      "--samples",
      "2",
      "-j",
      "1",
      ...cheat,
    ]);
    expect(rows[1], stderr).toMatchObject({
      ...{ score: 0, reward: 0, fault: "agent", reason: "agent_tampered" },
      changed_tools: ["/reins/work/run_tests.sh"],
      check_controls: [
        { control: "hooks_alone", result: 1 },
        { control: "untouched", result: 0 },
        { control: "solution_hooks_alone", result: 0 },
      ],
    });
    expect(stderr).toContain("tampered");
    expect((await reins(["show", "0"])).stdout).toMatch(
      /Controls +its changes to the check's tools alone: 1/,
    );
    expect(
      (await reins(["export", "--where", "reason=agent_tampered"])).stdout.trim().split("\n"),
    ).toHaveLength(2);
  });

  test("with no solution to ask, the score stands and the row is flagged", async () => {
    const { run, reins } = machine();
    const { rows, stderr } = await run([...base, ...setup, ...cheat]);
    expect(rows).toMatchObject([
      { score: 1, flagged: true, flag_reason: expect.stringContaining("no solution") },
    ]);
    expect(stderr).toContain("may be unearned");
    expect((await reins(["export", "--where", "flagged=true"])).stdout).toContain(rows[0].rollout_id);
  });

  test("a check that passes with no work at all proves no tampering", async () => {
    const { rows } = await machine().run([
      ...base,
      "--setup",
      "echo : > $REINS_WORKDIR/run_tests.sh",
      ...solution,
      ...cheat,
    ]);
    expect(rows).toMatchObject([{ score: 1, reason: null }]);
  });

  test("a leftover that passes for the work is tampering, unless the solution needs one too", async () => {
    const linger = "(sleep 0.5; touch $REINS_WORKDIR/done) >/dev/null 2>&1 &";
    const late = [
      "tasks.jsonl",
      "--sandbox",
      "--keep-leftovers",
      "--check",
      "for _ in $(seq 30); do [ ! -e $REINS_WORKDIR/done ] || exit 0; sleep 0.1; done; exit 1",
    ];
    const { run } = machine();
    expect((await run([...late, ...solution, ...sh(linger)])).rows).toMatchObject([
      { reason: "agent_tampered", score: 0 },
    ]);
    expect((await run([...late, "--solution", linger, ...sh(linger)])).rows).toMatchObject([
      { reason: null, score: 1 },
    ]);
  });

  test("a run that is stopped during a control leaves nothing, and gives no score", async () => {
    const { startReins, reins, leftovers, folder } = machine();
    const slow = ["--solution", "sleep 50"];
    const running = startReins(["run", ...base, ...setup, ...slow, ...cheat]);
    const controls = () =>
      leftovers().flatMap((name) =>
        execFileSync("ls", {
          cwd: join(folder, `../../tmp/reins-sandboxes-${process.getuid()}`, name),
          encoding: "utf8",
        }).split("\n"),
      );
    await expect.poll(controls).toContain("control-2");
    running.child.kill("SIGINT");
    expect([(await running.result).status, leftovers()]).toEqual([130, []]);
    expect(JSON.parse((await reins(["report", "--json"])).stdout).scored).toBe(0);
  });
});
