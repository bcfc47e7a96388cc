import fc from "fast-check";
import { expect, test } from "vitest";
import { CALL_ENDINGS, NO_CALLS } from "../../src/scoring/calls.js";
import { declared, emptyStep, evidenceOfStep, noEvidence } from "../../src/scoring/evidence.js";
import {
  AGENT_FAILURES,
  INFRASTRUCTURE_FAULTS,
  MODEL_FAULTS,
  REASONS,
  REQUEST_FAULTS,
} from "../../src/scoring/reasons.js";
import { reportOf } from "../../src/scoring/report.js";
import { needsRewards, scoreIn, verdict } from "../../src/scoring/verdict.js";
import { CAUSES, outcomeToJson, unmeasuredOutcome } from "../../src/tree/outcome.js";

const ended = (cause, exit_code = null) => ({
  ...outcomeToJson(unmeasuredOutcome(cause, true)),
  exit_code,
  duration_ms: 10_000,
});
const exit = (code) => ended("exit", code);
const check = (outcome, reward_file = null, faults = "agent") => ({
  check: { outcome, reward_file, faults },
});
const call = (ending, silent_ms = 0) => ({ ending, http_status: 500, message: "", silent_ms });
const [ONE, BLANK] = [{ reward: 1 }, { problem: "its reward file is blank" }];
const TIMEOUT = { outcome: ended("timeout") };

const passes = (reward, score = reward) => ["succeeded", null, null, reward, score];
const counts = (reason, reward = null) => ["failed", "agent", reason, reward, reward ?? 0];
const noScore = (reason) => ["failed", "infrastructure", reason, null, null];

/** Each is an agent that exited 0 and made no call, but for what it says. */
const ENDINGS = [
  ["nothing else happens", {}, {}, passes(null, 1)],
  ["it writes a reward", { reward_file: { reward: 0.5 } }, { reward: 9 }, passes(0.5)],
  ["it posts a reward", {}, { reward: 0.5 }, passes(0.5)],
  ["it writes nonsense", { reward_file: BLANK }, {}, passes(null, 0)],
  ["it writes several rewards", { reward_file: { rewards: { a: 1, b: 1 } } }, {}, passes(null, 0)],
  [
    "it leaves out the chosen reward",
    { reward_key: "b", reward_file: { rewards: { a: 1 } } },
    {},
    passes(null, 0),
  ],
  ["it exits 3", { outcome: exit(3) }, {}, counts("agent_exit")],
  ["it exits 3 with a reward", { outcome: exit(3), reward_file: ONE }, {}, counts("agent_exit", 1)],
  ...["signal", "timeout", "memory", "processes"].map((cause) => [
    cause,
    { outcome: ended(cause) },
    {},
    counts(`agent_${cause}`),
  ]),
  ["its turn is complete", { outcome: ended("completed") }, {}, passes(null, 1)],
  ...AGENT_FAILURES.map((reason) => [
    reason,
    { outcome: ended("cancelled"), failure: { reason, message: "" } },
    {},
    reason === "agent_tampered" ? counts(reason, 0) : counts(reason),
  ]),
  ...INFRASTRUCTURE_FAULTS.map((reason) => [
    reason,
    { infrastructure_fault: { reason, message: "" }, ...check(exit(0), ONE) },
    {},
    noScore(reason),
  ]),
  ["it is cancelled", { outcome: ended("cancelled") }, {}, noScore("cancelled")],
  ["it is shut down", { outcome: ended("shutdown") }, {}, noScore("shutdown")],
  ["its keeper dies", { outcome: ended("lost") }, {}, noScore("agent_lost")],
  ["it cannot start", { outcome: ended("spawn-failed") }, {}, noScore("agent_not_started")],
  ["something is left", { is_clean: false, reward_file: ONE }, {}, noScore("cleanup_unconfirmed")],

  ["the check exits 0", { reward_file: { reward: 9 }, ...check(exit(0)) }, { reward: 9 }, passes(1)],
  ["the check exits 1", check(exit(1)), {}, passes(0)],
  ["the check writes and exits 1", check(exit(1), { reward: 0.5 }), {}, passes(0.5)],
  ["the check passes a failed agent", { ...TIMEOUT, ...check(exit(0)) }, {}, counts("agent_timeout", 1)],
  ["the check hangs", check(ended("timeout"), ONE), {}, counts("check_timeout", 0)],
  ["the check hangs with its file open", check(ended("timeout"), BLANK), {}, counts("check_timeout", 0)],
  ["the check is killed", check(ended("signal")), {}, counts("check_killed", 0)],
  ["the check's shell sees a kill", check(exit(137)), {}, counts("check_killed", 0)],
  ["the check runs out of memory", check(ended("memory")), {}, counts("check_memory", 0)],
  ...[126, 127].map((code) => [
    `the check exits ${code}`,
    check(exit(code)),
    {},
    counts("check_not_runnable", 0),
  ]),
  [
    "a verifier writes nothing",
    { check: { ...check(exit(0)).check, ignores_exit: true } },
    {},
    counts("check_no_reward", 0),
  ],
  ["the check writes a blank", check(exit(0), BLANK), {}, noScore("check_broken")],
  ["a judge hangs", check(ended("timeout"), null, "infrastructure"), {}, noScore("check_timeout")],
  ["a judge writes nothing", check(exit(0), null, "infrastructure"), {}, noScore("check_broken")],
  ["a judge writes 0", check(exit(0), { reward: 0 }, "infrastructure"), {}, passes(0)],

  ["one named reward", check(exit(0), { rewards: { a: 0.5 } }), {}, passes(0.5)],
  ["one called reward", check(exit(0), { rewards: { a: 0.5, reward: 0.25 } }), {}, passes(0.25)],
  [
    "one that is chosen",
    { reward_key: "a", ...check(exit(0), { rewards: { a: 0.5, reward: 0.25 } }) },
    {},
    passes(0.5),
  ],
  [
    "several, and none chosen",
    { reward_key: "toString", ...check(exit(0), { rewards: { a: 1, b: 1 } }) },
    {},
    noScore("check_broken"),
  ],
  ["several, and no key", check(exit(0), { rewards: { a: 0, b: 0 } }), {}, noScore("check_broken")],
  ...["a", "reward"].map((name) => [
    `a mistyped key beside one called ${name}`,
    { reward_key: "b", ...check(exit(0), { rewards: { [name]: 1 } }) },
    {},
    noScore("check_broken"),
  ]),
  ["a key, and a check that fails before it writes", { reward_key: "a", ...check(exit(1)) }, {}, passes(0)],

  ...MODEL_FAULTS.map((fault) => [fault, check(exit(0)), { failed: call(fault) }, noScore(fault)]),
  ...REQUEST_FAULTS.map((fault) => [fault, { outcome: exit(1) }, { main: call(fault) }, counts(fault)]),
  ["it gets past a refused request", check(exit(0)), { main: call("context_overflow") }, passes(1)],
  ["it times out during a call", TIMEOUT, { failed: call("abandoned", 4000) }, counts("agent_timeout")],
  ["it times out on a silent server", TIMEOUT, { failed: call("abandoned", 6000) }, noScore("model_stalled")],
  [
    "it gives up on a silent server",
    { outcome: exit(1) },
    { failed: call("abandoned", 6000) },
    noScore("model_stalled"),
  ],
  [
    "it leaves at once",
    { outcome: { ...exit(1), duration_ms: 90 } },
    { failed: call("abandoned", 80) },
    counts("agent_exit"),
  ],
  ["it was held, and not repaid", TIMEOUT, { held_ms: 5000 }, noScore("model_held")],
  ["it was held, and repaid", { ...TIMEOUT, extended_ms: 5000 }, { held_ms: 5000 }, counts("agent_timeout")],
  ...["max_calls", "max_tokens"].map((cap) => [
    cap,
    { outcome: ended("capped"), ...check(exit(0)) },
    { cap },
    counts(cap, 1),
  ]),
  [
    "it reaches a cap after a failed call",
    { outcome: ended("capped") },
    { cap: "max_calls", failed: call("model_error") },
    noScore("model_error"),
  ],
  [
    "it is stopped for a cap during a call",
    { outcome: ended("capped") },
    { cap: "max_calls", failed: call("abandoned", 6000) },
    counts("max_calls"),
  ],
  [
    "the judge model is down",
    check(exit(1)),
    { judge_failed: call("model_unreachable") },
    noScore("judge_failed"),
  ],
];

function evidenceWith({ infrastructure_fault = null, is_clean = true, reward_key = null, ...step }) {
  return { ...evidenceOfStep({ outcome: exit(0), ...step }), infrastructure_fault, is_clean, reward_key };
}

test.each(ENDINGS)("%s", (_, facts, calls, expected) => {
  const { state, fault, reason, reward, score, error } = reportOf(evidenceWith(facts), {
    ...NO_CALLS,
    ...calls,
  });
  expect([state, fault, reason, reward, score]).toEqual(expected);
  expect(error === null).toBe(state === "succeeded");
});

test("that table reaches every reason", () => {
  expect(new Set(ENDINGS.map(([, , , [, , reason]]) => reason))).toEqual(new Set([null, ...REASONS]));
});

test("a declared success keeps its state through an outage, but has no score", () => {
  const calls = { ...NO_CALLS, reward: 0, failed: call("model_unreachable") };
  expect(verdict(declared("succeeded", null), calls)).toMatchObject({
    state: "succeeded",
    fault: "infrastructure",
    reward: null,
  });
});

test("rewards that give no one number are named", () => {
  const reward_file = { rewards: { format: 0, accuracy: 0 } };
  const report = (facts) => reportOf(evidenceWith(facts), NO_CALLS);
  expect(report(check(exit(0), reward_file))).toMatchObject({
    error: "check failed: it wrote the rewards accuracy, format; choose one with --reward-key",
    ...reward_file,
  });
  expect(report({ reward_key: "acuracy", reward_file }).details.warnings).toEqual([
    expect.stringMatching(/no reward called acuracy.*accuracy, format/),
  ]);
  expect(report({ reward_key: "a", ...check(exit(0)) }).details.warnings).toEqual([
    expect.stringContaining("none called a"),
  ]);
});

test("a score is the reward, or 0, or the 1 of a plain success that nothing is trained on", () => {
  const property = fc.property(fc.constantFrom(...ENDINGS), fc.boolean(), ([, facts, calls], isTrain) => {
    const decided = verdict(evidenceWith(facts), { ...NO_CALLS, ...calls });
    const score = scoreIn(needsRewards(decided, isTrain) ? "reward" : "success", decided);
    const isPlain = decided.state === "succeeded" && !facts.reward_file && !isTrain;
    expect(score).toBe(decided.fault === "infrastructure" ? null : (decided.reward ?? Number(isPlain)));
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});

test("whether a rollout counts never depends on its reward", () => {
  const outcome = fc
    .tuple(fc.constantFrom("exit", "exit", ...CAUSES), fc.constantFrom(0, 1, 127, 139))
    .map((ending) => ended(...ending));
  const lastCall = fc.option(
    fc.tuple(fc.constantFrom(...CALL_ENDINGS), fc.nat(10_000)).map((parts) => call(...parts)),
    { freq: 2 },
  );
  const facts = fc.record({
    outcome,
    checkOutcome: fc.option(outcome),
    faults: fc.constantFrom("agent", "infrastructure"),
    form: fc.constantFrom("number", "named", "status"),
    calls: fc.record({
      main: lastCall,
      failed: lastCall,
      judge_failed: lastCall,
      held_ms: fc.nat(2000),
      cap: fc.constantFrom(null, null, "max_calls"),
    }),
  });
  const reward = fc.oneof(fc.constantFrom(0, 1), fc.double({ noNaN: true, noDefaultInfinity: true }));
  const seen = new Set();
  const property = fc.property(
    facts,
    reward,
    reward,
    ({ outcome, checkOutcome, faults, form, calls }, ...rewards) => {
      const [first, second] = rewards.map((value) => {
        const reward_file = {
          number: { reward: value },
          named: { rewards: { a: value, b: 1 } },
          status: null,
        }[form];
        const isPlain = form === "status" && checkOutcome?.exit_code < 2;
        const ending = isPlain ? { ...checkOutcome, exit_code: Number(value <= 0) } : checkOutcome;
        const evidence = evidenceWith({
          outcome,
          reward_file,
          ...(ending && check(ending, reward_file, faults)),
        });
        return verdict(evidence, { ...NO_CALLS, ...calls, reward: value }).score !== null;
      });
      seen.add(first);
      expect(first).toBe(second);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 3000 });
  expect(seen.size).toBe(2);
});

const graded = (file) => ({ outcome: exit(0), ...check(exit(0), file) });
const BROKEN = { failure: { reason: "agent_failed", message: "the step could not begin" } };
const HUNG = { outcome: exit(0), ...check(ended("timeout")) };
const named = (rewards) => graded({ rewards });

test.each([
  ["all ran", "mean", [graded(ONE), graded({ reward: 0.5 }), graded({ reward: 0 })], passes(0.5)],
  ["only the last counts", "final", [graded(ONE), graded({ reward: 0.25 })], passes(0.25)],
  ["the plan ended early", "mean", [graded(ONE), graded({ reward: 0.5 }), {}], passes(0.75)],
  ["the plan ended early", "final", [graded(ONE), graded({ reward: 0.5 }), {}], passes(0.5)],
  ["one lacks the named reward", "mean", [named({ reward: 1, a: 1 }), named({ a: 1 })], passes(0.5)],
  ["the second could not begin", "mean", [graded(ONE), BROKEN, {}, {}], counts("agent_failed", 0.25)],
  ["the second could not begin", "final", [graded(ONE), BROKEN, {}], counts("agent_failed", 0)],
  ["the second check hung", "mean", [graded(ONE), HUNG, {}, {}], counts("check_timeout", 0.25)],
  ["the second check is broken", "mean", [graded(ONE), graded(BLANK)], noScore("check_broken")],
  ["the second was cancelled", "mean", [graded(ONE), { outcome: ended("cancelled") }], noScore("cancelled")],
])(
  "of several steps, %s (%s), and the reward that the agent posts is ignored",
  (_, combine, given, expected) => {
    const steps = given.map((step) => ({ ...emptyStep(), ...step }));
    const { state, fault, reason, reward, score } = verdict(
      { ...noEvidence(), combine, steps },
      { ...NO_CALLS, reward: 9 },
    );
    expect([state, fault, reason, reward, score]).toEqual(expected);
  },
);
