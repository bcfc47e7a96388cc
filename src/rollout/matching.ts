// A built-in check, which runs in this process on what the agent printed.
import { open } from "node:fs/promises";
import { text } from "node:stream/consumers";
import { judgesGrade, judgesQuestion } from "../matching/judge.js";
import { type Grade, gradeOf } from "../matching/matches.js";
import { TAIL_BYTES } from "../schemas/logs.js";
import type { Scope } from "../scope/scope.js";
import type { Stoppable } from "../scope/stoppable.js";
import type { CheckEvidence } from "../scoring/evidence.js";
import type { CappedLog } from "../store/capped-log.js";
import { exitOutcome, type Outcome, outcomeToJson } from "../tree/outcome.js";
import type { Match, View } from "./plan.js";
import type { Stages } from "./stages.js";

/** An answer stands at the end, and reading more would hold up other rollouts. */
const OUTPUT_BYTES_MAX = 256 * 1024;

export async function runMatch(
  match: Match,
  { env }: View,
  stages: Stages,
  scope: Scope<Stoppable>,
): Promise<CheckEvidence> {
  const output = await endOf(stages.log("stdout"));
  const { outcome, reward, words } =
    match.name === "judge"
      ? await askJudge(match, output, env, scope)
      : { outcome: exitOutcome(0), ...gradeOf(match.name, output, match.expected) };
  if (outcome.cause === "cancelled" || outcome.cause === "shutdown") throw new Error(outcome.cause);
  stages.log("check").write(Buffer.from(`${words}\n`));
  return {
    outcome: outcomeToJson(outcome),
    reward_file: reward === null ? { problem: "the judge ended with neither PASS nor FAIL" } : { reward },
    // No agent can make it fail.
    faults: "infrastructure",
  };
}

async function askJudge(
  { task, expected, timeoutMs }: Match,
  output: string,
  env: View["env"],
  scope: Scope<Stoppable>,
): Promise<Grade & { outcome: Outcome }> {
  if (!env.REINS_JUDGE) throw new Error("--match judge needs a --judge");
  const { ModelCall } = await import("../agents/model-call.js");
  const question = { model: env.REINS_JUDGE, ...judgesQuestion(task(), expected.asText(), output) };
  const call = await scope.start(async () => new ModelCall(question, env, timeoutMs));
  const { outcome, text, problem } = await call.reply;
  return { outcome, ...(problem ? { reward: null, words: problem } : judgesGrade(text)) };
}

async function endOf(log: CappedLog): Promise<string> {
  if (log.bytes <= TAIL_BYTES && !log.isTruncated) return log.tail;
  const file = await open(log.wholePath);
  return text(file.createReadStream({ start: Math.max(0, (await file.stat()).size - OUTPUT_BYTES_MAX) }));
}
