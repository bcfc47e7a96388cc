import { describe, expect, test } from "vitest";
import { benchmark, rewardIf, script } from "../harbor/rig.js";
import { sh } from "../support/run.js";
import { ENGINES, machine, USERS, writeFiles } from "../support/sandbox.js";

const rowsOf = ({ stdout }) =>
  stdout
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));
const git = "git -c user.name=a -c user.email=a@a";
const SETUP = `cd $REINS_WORKDIR; mkdir -p old/deep moved same; echo 1 | tee old/deep/a moved/b same/c gone edited file; ln -s gone link; git init -q; git add .; ${git} commit -qm one --date="@$(od -An -N3 -tu4 /dev/urandom | tr -d ' ') +0000"`;
const WORK = `cd $REINS_WORKDIR; rm -r gone old file link; mv moved here; mkdir -p empty file locked; echo 2 | tee edited old locked/in "$(printf 'odd\\377')"
  chmod 700 edited; chmod 555 locked; chmod 750 same; ln -s /nowhere link; git checkout -qb fix; ${git} commit -qam two; echo said`;
const LISTING =
  "cd $REINS_WORKDIR; { find . -path ./.git -prune -o -printf '%p %y %m %l\\n' | sort; cat edited old here/b; git log --format=%s%d; } | cat -v";

describe.runIf(ENGINES.includes("bubblewrap"))("a regrade", () => {
  test.for(
    USERS.flatMap((user) => [
      [user, "--no-sandbox"],
      [user, "--sandbox"],
    ]),
  )("as %s with %s, finds the files as the agent left them", async ([user, where]) => {
    const { run, reins } = machine({ user });
    const first = await run([
      "tasks.jsonl",
      where,
      "--name",
      "a",
      "--save-work",
      "--setup",
      SETUP,
      "--check",
      LISTING,
      ...sh(WORK),
    ]);
    expect(first.rows[0].check_tail, first.stderr).toMatch(/empty d 755[\s\S]*two \(HEAD -> fix\)/);
    for (const there of ["--no-sandbox", "--sandbox"]) {
      const again = await reins(["regrade", "a", there, "--check", LISTING]);
      expect(rowsOf(again), again.stderr).toMatchObject([{ score: 1, check_tail: first.rows[0].check_tail }]);
      expect(again.stderr).not.toContain("WARNING");
    }
  });

  test.for(["--no-sandbox", "--sandbox"])(
    "with %s, is refused if the agent left files that were not saved",
    async (where) => {
      const { run, reins } = machine();
      const common = ["tasks.jsonl", where, "--setup", "touch $REINS_WORKDIR/given", "--check", "true"];
      await run([...common, "--name", "left", ...sh("touch $REINS_WORKDIR/made")]);
      await run([...common, "--name", "printed", ...sh("echo said")]);
      expect(await reins(["regrade", "left", "--check", "true"])).toMatchObject({
        status: 2,
        stderr: expect.stringContaining("--output-only"),
      });
      for (const args of [["left", "--output-only"], ["printed"]])
        expect(rowsOf(await reins(["regrade", ...args, "--check", "true"]))).toMatchObject([{ score: 1 }]);
    },
  );
});

describe.each(ENGINES)("on %s", () => {
  test("a Harbor task is regraded step by step, with what was changed anywhere in its image", async () => {
    const steps = '[environment]\nworkdir = "/app"\n[[steps]]\nname = "one"\n[[steps]]\nname = "two"';
    const whole =
      '[ ! -e /bin/vi ] && [ -u /opt/tool ] && [ "$(stat -c %u /opt/tool)" = 1000 ] && [ -e /tmp/note ] && [ -e /logs/artifacts/out ]';
    const { run, reins, image, folder } = benchmark({
      a: {
        "instruction.md":
          "rm /bin/vi; mkdir /opt; touch /opt/tool /tmp/note /logs/artifacts/out; chown 1000 /opt/tool; chmod u+s /opt/tool",
        "tests/test.sh": rewardIf(whole),
      },
      b: {
        "task.toml": steps,
        "steps/one/instruction.md": "touch one",
        "steps/one/tests/test.sh": rewardIf("[ -e one ] && [ ! -e two ]"),
        "steps/two/instruction.md": "mv one two",
        "steps/two/tests/test.sh": rewardIf("[ ! -e one ] && [ -e two ]"),
      },
      c: { "instruction.md": "touch done; sleep 30 >/dev/null 2>&1 &" },
    });
    const first = await run([
      "tasks",
      ...image,
      "--save-work",
      "--name",
      "r",
      "--",
      "sh",
      "-c",
      "{{instruction}}",
    ]);
    expect(
      first.rows.map(({ score }) => score),
      first.stderr,
    ).toEqual([1, 1, 1]);
    const diff = await reins(["logs", "b", "--log", "diff"]);
    expect(diff.stdout.match(/^diff .*/gm), "one diff of all the steps").toEqual(["diff --git a/two b/two"]);
    const same = await reins(["regrade", "r"]);
    expect(rowsOf(same), same.stderr).toMatchObject([
      { score: 1 },
      { score: 1 },
      { score: null, reason: "not_saved" },
    ]);
    writeFiles(folder, { "tasks/a/tests/test.sh": script("echo 0.5 > /logs/verifier/reward.txt") });
    expect(rowsOf(await reins(["regrade", "r"]))[0].score).toBe(0.5);
  });
});
