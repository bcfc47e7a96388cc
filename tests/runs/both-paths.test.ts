// One table of scenarios. Each runs on one machine and through a gateway, and must give the same rows and summary.
import { describe, expect, test } from "vitest";
import { ask, BACKENDS, reward, SCRIPTED } from "../support/backends.js";
import { completion, startModelServer } from "../support/model-server.js";
import { lacksTool } from "../support/requires.js";
import { newMark, survivors } from "../support/survivors.js";

const tasksOf = (...tasks) => tasks.map((task) => ({ setup: ":", agent: ":", check: ":", ...task }));
const quiet = (call) => `${call} >/dev/null`;
const refusal = (status, message) => ({
  status,
  headers: { "x-should-retry": "false" },
  body: { error: { message } },
});

/** It does what the user says. */
async function obedient({ body }) {
  const text = body.messages[0].content;
  if (text === "slowly") await new Promise((resolve) => setTimeout(resolve, 700));
  if (text === "never") await new Promise(() => {});
  if (text === "cut") return { body: { choices: [{ message: {}, finish_reason: "length" }] } };
  const refusals = {
    down: refusal(503, "Service unavailable"),
    unknown: refusal(404, "The model `m` does not exist."),
    long: refusal(400, "This model's maximum context length is 8 tokens."),
  };
  return refusals[text] ?? { body: completion() };
}

const SCENARIOS = {
  "each ending": {
    recipe: { setup: "{{setup}}", timeout: "1s", check_timeout: "1s", reward_key: "tests" },
    tasks: [
      [{ agent: "echo done" }, [null, 1]],
      [{ check: "false" }, [null, 0]],
      [{ check: reward('{"tests": 0.5, "style": 1}') }, [null, 0.5]],
      [{ agent: "echo broke >&2; exit 3", check: "false" }, ["agent_exit", 0]],
      [{ agent: "kill -KILL $$" }, ["agent_signal", 1]],
      [{ agent: "exec sleep 99", check: "false" }, ["agent_timeout", 0]],
      [{ setup: "false" }, ["setup_failed", null]],
      [{ check: "exec sleep 99" }, ["check_timeout", 0]],
      [{ check: "exit 127" }, ["check_not_runnable", 0]],
      [{ check: reward("") }, ["check_broken", null]],
    ],
  },
  retries: {
    recipe: { setup: "{{setup}}" },
    flags: ["--retries", "2"],
    tasks: [
      [{ setup: "mkdir once && exit 1; true" }, [null, 1], { tries: 2 }],
      [{ setup: "false" }, ["setup_failed", null], { tries: 3 }],
      [{ agent: "exit 1", check: "exit 127" }, ["check_not_runnable", 0], { tries: 1 }],
    ],
  },
  samples: {
    recipe: { samples: 3 },
    tasks: [
      [{}, [null, 1]],
      [{ check: "false" }, [null, 0]],
    ],
  },
  "hidden fields": {
    recipe: { hide: ["answer", "check"], env: { ANSWER: "input.answer" } },
    hasModel: true,
    tasks: [
      [
        {
          agent: `(cat; env; curl -s -H "x-api-key: $AGL_KEY" "\${AGL_EVENT_URL%/attempt/*}") | grep -c SEC[R]ET; ${quiet(ask())}`,
          check: '[ "$ANSWER" = SECRET ]',
          answer: "SECRET",
        },
        [null, 1],
        { output: "0\n" },
      ],
    ],
  },
  "a model's faults": {
    recipe: { timeout: "2s" },
    hasModel: true,
    tasks: [
      [{ agent: quiet(ask()) }, [null, 1], { calls: 1, prompt_tokens: 2, completion_tokens: 3 }],
      [{ agent: ask("down"), check: "false" }, ["model_error", null]],
      [{ agent: `${ask("unknown")}; true`, check: "false" }, ["model_not_found", null]],
      [{ agent: ask("long"), check: "false" }, ["context_overflow", 0]],
      [
        { agent: `exec ${ask("never")}`, check: "false" },
        ["agent_timeout", 0],
        { controls: [{ is_answered: true }] },
      ],
      [{ agent: `${quiet(ask("a long task"))}; ${ask("down")}; true` }, ["model_error", null]],
      [{ agent: "exit 1", check: "false" }, ["agent_exit", 0]],
    ],
  },
  "agents that all fail before their first call": {
    hasModel: true,
    tasks: Array(3).fill([
      { agent: "echo No module named x >&2; exit 1", check: "false" },
      ["no_model_call", null],
      { score: null },
    ]),
  },
  "held calls": {
    recipe: { timeout: "2s" },
    flags: ["--model-concurrency", "1"],
    hasModel: true,
    tasks: Array(6).fill([{ agent: quiet(ask("slowly")) }, [null, 1]]),
  },
  "a cap": {
    flags: ["--max-calls", "2", "--price", "1000,2000"],
    hasModel: true,
    tasks: [
      [
        { agent: `for i in 1 2 3; do ${quiet(ask())}; done; exec sleep 99` },
        ["max_calls", 1],
        { calls: 2, cost: 0.016 },
      ],
    ],
  },
  "a budget": {
    slots: 1,
    flags: ["--token-budget", "10"],
    hasModel: true,
    tasks: [null, null, "queuing"].map((state) => [
      { agent: quiet(ask()) },
      [null, state ? null : 1],
      { state: state ?? "succeeded" },
    ]),
  },
  "a judge": {
    hasModel: true,
    hasJudge: true,
    tasks: [
      [{ agent: quiet(ask()), check: quiet(ask("hi", "j")) }, [null, 1], { calls: 1 }],
      [{ agent: quiet(ask()), check: ask("down", "j") }, ["judge_failed", null]],
      [{ check: `${ask("down", "j")}; ${quiet(ask("hi", "j"))}` }, ["judge_failed", null]],
      [{ check: `${quiet(ask("cut", "j"))}; false` }, ["judge_failed", null]],
    ],
  },
};

/** All that does not depend on the moment or the machine. */
function lasting({ rollout_id, stdout_file, stderr_file, outcome, ...row }) {
  return {
    ...row,
    outcome: outcome && { cause: outcome.cause, exit_code: outcome.exit_code, clean: outcome.clean },
  };
}

test.skipIf(lacksTool("curl")).for(Object.entries(SCENARIOS))("%s", async ([, scenario]) => {
  const { recipe, flags = [], slots = 10, tasks, hasModel, hasJudge } = scenario;
  const { url } = await startModelServer(obedient);
  const models = [
    ...(hasModel ? ["--model", "m", "--model-url", url] : []),
    ...(hasJudge ? ["--judge", "j", "--judge-url", url] : []),
  ];
  const results = [];
  for (const [, open] of BACKENDS) {
    const backend = await open(
      tasksOf(...tasks.map(([task]) => task)),
      { r: { ...SCRIPTED, ...recipe } },
      { flags: ["-j", String(slots)] },
    );
    const { rows, status } = await backend.run("r", [...flags, ...models]);
    const { mean, standard_error, scored, left_out, pass_at, rewards, stop } = JSON.parse(
      (await backend.ask("report", "--json")).stdout,
    );
    results.push({
      status,
      rows: rows.map(lasting),
      summary: { mean, standard_error, scored, left_out, pass_at, rewards, stop },
    });
  }
  const expected = tasks.flatMap(([, [reason, reward], more]) =>
    Array(recipe?.samples ?? 1).fill({ reason, reward, ...more }),
  );
  expect(results[0].rows).toMatchObject(expected);
  expect(results[1]).toEqual(results[0]);
});

describe.for(BACKENDS)("%s", ([, open]) => {
  test("Ctrl-C stops what runs and leaves the rest, and --resume repeats only what was cut short", async () => {
    const mark = newMark();
    const agent = `echo "$0" >> ran; [ "$0" = 0 ] || [ -e go ] || sleep ${mark}`;
    const { start, run, rows, write, lines } = await open(
      [{ n: 0 }, { n: 1 }, { n: 2 }],
      { r: { command: ["sh", "-c", agent, "{{n}}"] } },
      { flags: ["-j", "1"] },
    );
    const first = start("r");
    await expect.poll(() => survivors(mark)).toHaveLength(1);
    first.child.kill("SIGINT");
    expect(await first.result).toMatchObject({
      status: 130,
      stderr: expect.stringContaining("--resume --name tasks-1"),
    });
    expect(survivors(mark)).toEqual([]);
    expect(rows()).toMatchObject([
      { state: "succeeded" },
      { reason: "shutdown", outcome: { cause: "shutdown" } },
      { state: "queuing" },
    ]);
    write("go", "");
    expect(await run("r", ["--resume"])).toMatchObject({
      status: 0,
      rows: [{ tries: 1 }, { tries: 2 }, { tries: 1 }],
    });
    expect(lines("ran").sort()).toEqual(["0", "1", "1", "2"]);
  });

  test("a log can be read whole, also while it grows, and a rollout cancelled in its check ends as cancelled", async () => {
    const { start, ask, rows } = await open(
      tasksOf({ agent: "seq 400000", check: "echo checking; exec sleep 99" }),
      { r: SCRIPTED },
    );
    const { result } = start("r", ["--retries", "1"]);
    const shown = async () => JSON.parse((await ask("show", "0", "--json")).stdout || "{}");
    await expect
      .poll(shown)
      .toMatchObject({ stage: "check", logs: expect.arrayContaining(["stdout", "check"]) });
    expect((await ask("cancel", "0")).stdout).toMatch(/It was cancelled\. The agent exited with code 0/);
    await result;
    expect(rows()).toMatchObject([{ tries: 1, reason: "cancelled", error: "cancelled", reward: null }]);
    expect((await ask("logs", "0")).stdout.split("\n")).toHaveLength(400_001);
    expect(await shown()).toMatchObject({ cause: "cancelled" });
  });

  test("each sample has a seed of its own", async () => {
    const model = await startModelServer();
    const { run } = await open(tasksOf({ agent: ask() }), { r: SCRIPTED });
    await run("r", ["--model", "m", "--model-url", model.url, "--seed", "5", "--samples", "4"]);
    expect(model.calls.map(({ body }) => body.seed).sort()).toEqual([5, 6, 7, 8]);
  });

  test("a streak of checks that cannot run stops the run", async () => {
    const { run } = await open(
      tasksOf(...Array(6).fill({ check: "no-such-tool" })),
      { r: SCRIPTED },
      { flags: ["-j", "1"] },
    );
    const { status, stderr } = await run("r", ["--max-faults", "3"]);
    expect([status, stderr]).toEqual([
      1,
      expect.stringMatching(/3 checks in a row gave no reward.*\n.*3 not run/),
    ]);
  });
});
