import fc from "fast-check";
import { expect, test } from "vitest";
import { addEnding, evidenceOf, newActivity } from "../../src/scoring/activity.js";
import { evidenceOfStep } from "../../src/scoring/evidence.js";
import { verdict } from "../../src/scoring/verdict.js";
import { outcomeToJson, unmeasuredOutcome } from "../../src/tree/outcome.js";

const EXITED = evidenceOfStep({
  outcome: { ...outcomeToJson(unmeasuredOutcome("exit", true)), exit_code: 0 },
});

const callsIn = (conversations, maxLength) =>
  fc.array(
    fc.record({
      conversation: fc.nat(conversations - 1),
      isJudge: fc.boolean(),
      isSide: fc.constantFrom(false, false, false, true),
      ending: fc.constantFrom(
        "whole",
        "whole",
        "whole",
        "model_error",
        "model_cut_short",
        "context_overflow",
        "abandoned",
      ),
    }),
    { maxLength, size: "max" },
  );

function hasScore(calls) {
  const activity = newActivity();
  calls.forEach(({ conversation, isJudge, isSide, ending }, at) => {
    const last = { ending, http_status: 500, message: "", silent_ms: 0 };
    addEnding(activity, {
      isJudge,
      marks: [String(conversation)],
      labels: { isSide },
      last,
      startedAtMs: at,
      toldAtMs: at,
    });
  });
  return verdict(EXITED, evidenceOf(activity, null)).score !== null;
}

function isEachMadeGood(all) {
  const calls = all.filter(({ isSide }) => !isSide);
  return calls.every(
    (call, at) =>
      !call.ending.startsWith("model_") ||
      calls
        .slice(at)
        .some(
          (later) =>
            later.ending === "whole" &&
            later.conversation === call.conversation &&
            later.isJudge === call.isJudge,
        ),
  );
}

test("a rollout has a score just if each call that the model failed was made good", () => {
  const seen = new Set();
  const property = fc.property(callsIn(3, 12), (calls) => {
    seen.add(hasScore(calls));
    expect(hasScore(calls)).toBe(isEachMadeGood(calls));
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
  expect(seen.size).toBe(2);
});

test("no number of conversations can hide a failure", () => {
  const property = fc.property(callsIn(80, 300), fc.nat(79), (calls, unanswered) => {
    const answers = calls
      .filter(({ conversation }) => conversation !== unanswered)
      .map((call) => ({ ...call, ending: "whole" }));
    const all = [...calls, ...answers];
    expect(hasScore(all) && !isEachMadeGood(all)).toBe(false);
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});
