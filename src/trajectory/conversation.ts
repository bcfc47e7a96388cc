import { RawJson } from "../json/raw-json.js";
import { JUDGE_REQUEST, MODEL_REQUEST, type StoredEvent } from "../schemas/event.js";
import type { CallStep, Message, Step } from "../schemas/steps.js";
import { errorOf, errorText, finishReasonsOf, textOf, usageOf } from "./answer.js";
import { answerChoices, requestMessages, toolsOf } from "./messages.js";
import { Threads } from "./threads.js";

/** One whole history, with the tools that its last call offered, as a list of functions. */
export interface History {
  messages: Message[];
  tools: RawJson;
}

/** For a turn that Reins did not see as a call. */
export const blankStep = (number: number, timestamp: number): CallStep => ({
  ...{ type: "call", timestamp, number, source: "transcript", model: "", branch: null },
  ...{ messages: [], answer: [], other_choices: [], finish_reason: null, error: null, ending: null },
  ...{
    http_status: null,
    latency_ms: null,
    prompt_tokens: null,
    completion_tokens: null,
    cached_tokens: null,
  },
});

const numberOf = (raw: RawJson | undefined): number | null =>
  raw?.kind === "number" ? (raw.value() as number | null) : null;

/** Turns a rollout's events, in order, into what was said. Each request repeats the history; a step has only what is new. */
export class Conversation {
  readonly #threads = { agent: new Threads(), judge: new Threads(), posted: new Threads() };
  /** By the call. Those that are the same as the call before's are kept once. */
  readonly #tools = new Map<number, RawJson>();
  #lastTools = new RawJson("[]");
  #calls = 0;

  add({ event_type, timestamp, data, origin }: StoredEvent): Step {
    if (event_type !== MODEL_REQUEST && event_type !== JUDGE_REQUEST)
      return { type: "event", timestamp, name: event_type, data: data.text };
    const number = ++this.#calls;
    const source = origin.by !== "proxy" ? "posted" : event_type === JUDGE_REQUEST ? "judge" : "agent";
    const [request, response] = [data.get("request"), data.get("response")];
    const http_status = numberOf(data.get("http_status"));
    const ending = (origin.by === "proxy" && origin.ending) || null;
    const hasFailed = ending
      ? ending !== "whole"
      : (http_status ?? 0) >= 300 || errorOf(response) !== undefined;
    const choices = answerChoices(response);

    const threads = this.#threads[source];
    const placed = threads.place(
      number,
      [...requestMessages(request)],
      textOf(request?.get("previous_response_id")),
    );
    const { follows, continued, added, entries } = placed;
    const isNext = continued?.call === number - 1;
    // A question that is asked again is shown again, or its answer would stand under another.
    const repeated = added.length === 0 && !isNext ? entries.slice(-1).map(({ message }) => message) : [];
    threads.extend(placed, number, hasFailed ? [] : choices, textOf(response?.get("id")));
    if (source === "agent") this.#keepTools(number, request);

    const usage = usageOf(response);
    const kept = (follows?.messages ?? 0) - repeated.length;
    // Copied, so that no part of it keeps the call's whole text in memory.
    const said = structuredClone({
      model: textOf(data.get("model") ?? request?.get("model")),
      answer: choices[0] ?? [],
      other_choices: choices.slice(1),
      finish_reason: finishReasonsOf(response)[0] || null,
      error: hasFailed ? failureInWords(response, choices.length > 0) : null,
    });
    return {
      ...{ type: "call", timestamp, number, source },
      branch: isNext || number === 1 ? null : { call: (kept > 0 && follows?.call) || null, messages: kept },
      messages: [...added, ...repeated],
      ...said,
      ending,
      http_status,
      latency_ms: numberOf(data.get("latency_ms")),
      prompt_tokens: usage?.prompt_tokens ?? null,
      completion_tokens: usage?.completion_tokens ?? null,
      cached_tokens: usage?.cached_tokens ?? null,
    };
  }

  /** Each of the agent's histories that ends in an answer and that no later call took further. The one with the most answers is first, or of those the longest. */
  histories(): History[] {
    const lengthOf = ({ messages }: History): number =>
      messages.reduce(
        (sum, { text, tool_calls }) => sum + text.length + JSON.stringify(tool_calls).length,
        0,
      );
    return this.#threads.agent.all
      .filter(({ isAnswered }) => isAnswered)
      .map(({ entries, call }) => ({
        messages: entries.map(({ message }) => message),
        tools: this.#tools.get(call) ?? this.#lastTools,
      }))
      .map((history) => ({
        history,
        answers: history.messages.filter(({ role }) => role === "assistant").length,
        length: lengthOf(history),
      }))
      .sort((a, b) => b.answers - a.answers || b.length - a.length)
      .map(({ history }) => history);
  }

  #keepTools(call: number, request: RawJson | undefined): void {
    const tools = RawJson.of(toolsOf(request).map((tool) => ({ type: "function", function: tool })));
    if (tools.text !== this.#lastTools.text) this.#lastTools = new RawJson(structuredClone(tools.text));
    this.#tools.set(call, this.#lastTools);
  }
}

function failureInWords(response: RawJson | undefined, hasAnswer: boolean): string {
  if (!response) return "No answer";
  return hasAnswer && !errorOf(response) ? "The answer was broken off" : errorText(response) || "No answer";
}
