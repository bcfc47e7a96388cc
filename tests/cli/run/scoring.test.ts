import { existsSync, readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { numbered, project, sh } from "../../support/run.js";
import { newMark, survivors } from "../../support/survivors.js";

const reward = (text) => `echo ${text} > "$REINS_REWARD_FILE"`;
const verdicts = (rows) => rows.map(({ state, fault, reward }) => [state, fault, reward]);

test("without a check, the reward is what the agent reported", async () => {
  const agents = [
    reward(0.5),
    `${reward(0.25)}; exit 1`,
    "exit 1",
    "true",
    reward("1,5"),
    'mkfifo "$REINS_REWARD_FILE"',
  ];
  const { rows, stderr } = await project(agents.map((agent) => ({ agent }))).run(sh("{{agent}}"));
  expect(verdicts(rows)).toEqual([
    ["succeeded", null, 0.5],
    ["failed", "agent", 0.25],
    ["failed", "agent", null],
    ...Array(3).fill(["succeeded", null, null]),
  ]);
  expect(stderr).toMatch(/Mean reward +0\.1250 ± 0\.0854 \(standard error\) over 6 of 6 rollouts/);
  expect(stderr).toMatch(/3 rollouts: succeeded without a reward/);
  expect(stderr).toMatch(/holds "1,5", which is not a number/);
});

test.each([
  ["no rollout has a reward", ["true", "exit 1"], [1, 0]],
  ["a reward comes last", ["true", "exit 1", reward(0.5)], [0, 0, 0.5]],
  ["a reward comes first", [reward(0.5), "true"], [0.5, 0]],
  ["the agent's reward is no number", ["true", reward("high")], [0, 0]],
])("the rows' scores give the mean when %s", async (_, agents, scores) => {
  const { rows, stderr } = await project(agents.map((agent) => ({ agent }))).run([
    ...["-j", "1", "--min-reward", "2"],
    ...sh("{{agent}}"),
  ]);
  expect(rows.map(({ score }) => score)).toEqual(scores);
  const mean = Number(/The mean, ([\d.]+),/.exec(stderr)[1]);
  expect(mean).toBeCloseTo(scores.reduce((a, b) => a + b) / scores.length, 3);
});

test.each([[[]], [["--reward-key", "acuracy"]]])(
  "a check whose named rewards give no number has no score, with %j",
  async (flags) => {
    const { rows, stderr, status } = await project(numbered(2)).run([
      ...[...flags, "--min-reward", "0.5", "--check", reward(`'{"accuracy": 0, "format": 0}'`)],
      ...sh("true"),
    ]);
    expect(rows).toMatchObject(Array(2).fill({ score: null, reason: "check_broken" }));
    expect(stderr).toMatch(/Score +none.*accuracy, format/s);
    expect(status).toBe(3);
  },
);

test("with a check, the check alone gives the reward, and the agent cannot shed a 0 by breaking it", async () => {
  const cases = [
    [{ agent: reward(9), check: "true" }, ["succeeded", null, 1]],
    [{ agent: reward(9), check: "false" }, ["succeeded", null, 0]],
    [{ check: `${reward(0.5)}; exit 1` }, ["succeeded", null, 0.5]],
    [{ agent: "exit 1", check: "true" }, ["failed", "agent", 1]],
    [{ agent: "sleep 99", check: '[ "$REINS_AGENT_CAUSE" = timeout ]' }, ["failed", "agent", 1]],
    [{ check: "no-such-grader" }, ["failed", "agent", 0]],
    [{ check: "exit 126" }, ["failed", "agent", 0]],
    [{ check: "kill -KILL $$" }, ["failed", "agent", 0]],
    [{ check: 'sleep 99 > "$REINS_REWARD_FILE"' }, ["failed", "agent", 0]],
    [{ check: reward("") }, ["failed", "infrastructure", null]],
    [{ check: reward("NaN") }, ["failed", "infrastructure", null]],
    [{ setup: "sleep 99 & kill -KILL $$" }, ["failed", "infrastructure", null]],
    [{ setup: "echo no database; exit 1" }, ["failed", "infrastructure", null]],
  ];
  const { rows, stderr } = await project(
    cases.map(([task]) => ({ setup: ":", agent: ":", check: ":", ...task })),
  ).run([
    ...[
      "-j",
      "12",
      "--timeout",
      "2s",
      "--check-timeout",
      "2s",
      "--setup",
      "{{setup}}",
      "--check",
      "{{check}}",
    ],
    ...sh("{{agent}}"),
  ]);
  expect(verdicts(rows)).toEqual(cases.map(([, verdict]) => verdict));
  expect(rows.at(-1)).toMatchObject({
    error: "setup failed: it exited with code 1",
    setup_tail: "no database\n",
  });
  expect(stderr).toMatch(/Mean reward +0\.3889 .* over 9 of 13 rollouts\n +0\.2692 with the 4 left out as 0/);
  expect(stderr).toMatch(/3 succeeded, 6 failed by the agent, 4 failed by the infrastructure/);
  expect(stderr).toMatch(/4 rollouts: scored 0 because the check timed out/);
});

test("the summary gives a success rate and pass@k when there are no rewards, and the end of stderr", async () => {
  const { stderr, status } = await project(numbered(2)).run([
    ...["--samples", "2"],
    ...sh(String.raw`mkdir "first-$1" 2>&- || { printf '\033[2Jtoo late\n' >&2; exit 4; }`, "{{n}}"),
  ]);
  expect(status).toBe(1);
  expect(stderr).toMatch(/Success rate +50\.0% .* over 4 of 4 rollouts/);
  expect(stderr).toMatch(/pass@1 +0\.5000 over 2 tasks\n +pass@2 +1\.0000/);
  expect(stderr).toMatch(/the agent exited with code 4\n +\| too late/);
  expect(stderr).not.toContain("\x1b");
});

test("an agent that writes past its deadline has ended before the check begins", async () => {
  const { rows } = await project(numbered(1)).run([
    ...["--timeout", "200ms", "--grace", "200ms", "--check", "cp log copy; sleep 0.2; cmp log copy"],
    ...sh("trap '' TERM; setsid sh -c 'for i in $(seq 3000); do echo x >> log; sleep 0.01; done' & wait"),
  ]);
  expect(rows[0]).toMatchObject({ reward: 1, outcome: { cause: "timeout" } });
});

test.each([
  [[], 0],
  [["--keep-leftovers"], 1],
])("with %j, a check that needs the agent's server gives %i", async (flags, expected) => {
  const mark = newMark();
  const { rows } = await project(numbered(1)).run([
    ...[...flags, "--check", 'kill -0 "$(cat "$REINS_STDOUT_FILE")"'],
    ...sh(`sleep ${mark} & echo $!`),
  ]);
  expect(rows[0]).toMatchObject({
    state: "succeeded",
    reward: expected,
    outcome: { cause: "exit", leftovers: 1 },
  });
  expect(survivors(mark)).toEqual([]);
});

test("what setup leaves running lives until the check ends, and not until teardown", async () => {
  const mark = newMark();
  const { run, lines } = project(numbered(1));
  const probe = (who) => `kill -0 "$(cat "$REINS_WORKDIR/pid")" && echo ${who} >> saw; true`;
  await run([
    ...["--setup", `sleep ${mark} & echo $! > "$REINS_WORKDIR/pid"`],
    ...["--check", probe("check"), "--teardown", probe("teardown")],
    ...sh(probe("agent")),
  ]);
  expect(lines("saw")).toEqual(["agent", "check"]);
  expect(survivors(mark)).toEqual([]);
});

test("teardown runs after a failed setup, and its own failure is a warning", async () => {
  const { run, lines } = project(numbered(2));
  const { rows } = await run([
    ...["--env", "N=input.n", "--setup", "exit $N", "--teardown", "echo $N >> torn; exit 7"],
    ...sh(reward(1)),
  ]);
  expect(lines("torn").sort()).toEqual(["0", "1"]);
  expect(rows[0]).toMatchObject({ reward: 1, warnings: ["teardown failed: it exited with code 7"] });
});

test.each([
  ["none", [false, false]],
  ["failed", [false, true]],
  ["all", [true, true]],
])("--keep %s keeps the work folders %j", async (keep, kept) => {
  const { run, folder } = project(numbered(2));
  const agent = 'mkdir "$REINS_WORKDIR/made"; printf %s "$REINS_WORKDIR"; exit "$1"';
  const { rows } = await run(["--keep", keep, ...sh(agent, "{{n}}")]);
  expect(rows.map(({ output }) => existsSync(output))).toEqual(kept);
  expect(rows.map(({ workdir, output }) => workdir === output)).toEqual(kept);
  expect(readdirSync(folder).filter((name) => name.startsWith("reins-"))).toHaveLength(
    kept.filter(Boolean).length,
  );
});

test.each([
  [[], [3, 1]],
  [["--retry-failed"], [3, 3]],
])("--retries 2 %j tries an infrastructure fault and an agent's %j times", async (flags, tries) => {
  const { rows } = await project([{ setup: "false" }, { setup: "true" }]).run([
    ...["--retries", "2", "--setup", "{{setup}}", ...flags],
    ...sh("exit 1"),
  ]);
  expect(rows.map((row) => row.tries)).toEqual(tries);
});

test("many infrastructure faults in a row stop the run, and it can be resumed", async () => {
  const { run, write } = project(numbered(40));
  const args = ["-j", "1", "--setup", "test -e mended", "--", "true"];
  const stopped = await run(args);
  expect(stopped.status).toBe(1);
  expect(stopped.stderr).toMatch(/20 infrastructure faults in a row[\s\S]*20 not run[\s\S]*--resume/);
  write("mended", "");
  expect((await run(["--resume", ...args])).status).toBe(0);
});
