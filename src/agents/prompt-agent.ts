import { fillPlaceholders } from "../recipe/placeholders.js";
import type { Agent } from "./agent.js";
import { ModelCall } from "./model-call.js";

/** An agent that is one model call. What the model says is its output. */
export function promptAgent(prompt: string, system: string | undefined): Agent {
  const agent: Agent = async (stage) => {
    const { task, given, limits } = stage;
    if (!given.OPENAI_BASE_URL) throw new Error("a --prompt with no command needs a --model");
    const question = {
      model: given.REINS_MODEL,
      system: system && fillPlaceholders(system, task),
      user: fillPlaceholders(prompt, task),
    };
    const [stdout, stderr] = [stage.log("stdout"), stage.log("stderr")];
    const call = await stage.scope.start(async () => new ModelCall(question, given, limits.timeoutMs));
    stage.control({
      setDeadline: (leftMs) => call.setDeadline(leftMs),
      cap: () => void call.stop({ cause: "capped" }),
    });
    const { outcome, text, problem } = await call.reply;
    stage.decide(outcome.cause);
    if (text) stdout.write(Buffer.from(text.endsWith("\n") ? text : `${text}\n`));
    // A refusal is in the record of its call.
    const isRefused = outcome.exitCode === 1;
    if (problem && !isRefused) stderr.write(Buffer.from(`${problem}\n`));
    return {
      outcome,
      failure: isRefused ? { reason: "agent_failed", message: "the model gave no answer" } : null,
    };
  };
  agent.startsNothing = true;
  return agent;
}
