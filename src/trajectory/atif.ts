import type { RawJson } from "../json/raw-json.js";
import type { CallStep, Message } from "../schemas/steps.js";
import { argumentsObject } from "./chat-format.js";

export interface AtifHead {
  id: string;
  agent: { name: string; version: string };
  tools: RawJson | undefined;
  extra: object;
}

interface AtifStep {
  source: "system" | "user" | "agent";
  message: string;
  timestamp?: string;
  observation?: { results: { source_call_id?: string; content: string }[] };
  [member: string]: unknown;
}

/** A conversation in Harbor's Agent Trajectory Interchange Format. It needs at least one message. */
export function atifOf({ id, agent, tools, extra }: AtifHead, calls: readonly CallStep[]): object {
  const steps: AtifStep[] = [];
  const callers = new Map<string | undefined, { step: AtifStep; id: string }>();

  function add(message: Message, more: Partial<AtifStep>): void {
    const { role, text, refusal, reasoning, tool_calls, tool_call_id } = message;
    const caller = role === "tool" ? callers.get(tool_call_id) : undefined;
    if (caller) {
      caller.step.observation ??= { results: [] };
      caller.step.observation.results.push({ source_call_id: caller.id, content: text });
    } else if (role === "tool") {
      steps.push({ source: "system", message: "", observation: { results: [{ content: text }] }, ...more });
    } else if (role === "plan") {
      steps.push({ source: "agent", message: text, ...more, extra: { is_plan: true } });
    } else if (role !== "assistant") {
      steps.push({
        source: role === "system" || role === "developer" ? "system" : "user",
        message: text,
        ...more,
      });
    } else {
      const step: AtifStep = {
        source: "agent",
        message: text || refusal || "",
        reasoning_content: reasoning,
        ...more,
      };
      const converted = tool_calls.map((call, at) => {
        const callId = call.id || `call_${steps.length + 1}_${at}`;
        callers.set(call.id, { step, id: callId });
        return { tool_call_id: callId, function_name: call.name, arguments: argumentsObject(call) };
      });
      steps.push(Object.assign(step, { tool_calls: converted.length > 0 ? converted : undefined }));
    }
  }

  for (const call of calls) {
    const {
      number,
      branch,
      error,
      http_status,
      finish_reason,
      prompt_tokens,
      completion_tokens,
      cached_tokens,
    } = call;
    const timestamp = new Date(call.timestamp * 1000).toISOString();
    // An answer in a request is one that this rollout never sampled, such as an example.
    for (const message of call.messages)
      add(message, message.role === "assistant" ? { is_copied_context: true } : {});
    const metrics = prompt_tokens === null ? undefined : { prompt_tokens, completion_tokens, cached_tokens };
    const about = { call: number, branch: branch ?? undefined, finish_reason: finish_reason ?? undefined };
    for (const [at, message] of call.answer.entries()) {
      const other_choices = at === 0 && call.other_choices.length > 0 ? call.other_choices : undefined;
      add(message, {
        timestamp,
        model_name: call.model || undefined,
        metrics: at === 0 ? metrics : undefined,
        extra: { ...about, other_choices },
      });
    }
    if (error !== null)
      steps.push({
        source: "system",
        timestamp,
        message: `The model call failed: ${error}`,
        extra: { ...about, http_status },
      });
  }

  const total = (figure: "prompt_tokens" | "completion_tokens" | "cached_tokens"): number | undefined =>
    calls.some((call) => call[figure] !== null)
      ? calls.reduce((sum, call) => sum + (call[figure] ?? 0), 0)
      : undefined;
  return {
    schema_version: "ATIF-v1.7",
    session_id: id,
    agent: { ...agent, model_name: calls[0]?.model || undefined, tool_definitions: tools?.get(0) && tools },
    steps: steps.map((step, at) => ({ step_id: at + 1, ...step })),
    final_metrics: {
      total_prompt_tokens: total("prompt_tokens"),
      total_completion_tokens: total("completion_tokens"),
      total_cached_tokens: total("cached_tokens"),
      total_steps: steps.length,
    },
    extra,
  };
}
