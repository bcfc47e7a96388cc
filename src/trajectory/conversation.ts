import { errorOf, errorText } from "../apis/errors.js";
import { messagesOf, type Tool } from "../apis/neutral.js";
import { RawJson } from "../json/raw-json.js";
import { textOf } from "../json/values.js";
import { JUDGE_REQUEST, MODEL_REQUEST, type StoredEvent } from "../schemas/event.js";
import type { CallStep, Message, Step } from "../schemas/steps.js";
import type { HashedMessage } from "./alignment.js";
import { grownCall } from "./growth.js";
import { meaningOf } from "./meaning.js";
import { type ConversationSize, Conversations, mainFirst } from "./same-conversation.js";
import { callInWords } from "./step-wording.js";
import { callOf } from "./stored-call.js";
import { Threads } from "./threads.js";

const REQUESTS_KEPT = 64;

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
  readonly #conversations = new Conversations();
  /** By the number of each of the agent's calls that was answered. */
  readonly #answered = new Map<number, { tools: RawJson; conversation: ConversationSize }>();
  /** By `seq`, the messages of the latest requests that no later one has grown from. */
  readonly #requests = new Map<number, readonly HashedMessage[]>();
  #lastTools = new RawJson("[]");
  #calls = 0;

  add(event: StoredEvent): Step {
    const { event_type, timestamp, origin } = event;
    if (event_type !== MODEL_REQUEST && event_type !== JUDGE_REQUEST)
      return { type: "event", timestamp, name: event_type, data: event.data.text };
    const number = ++this.#calls;
    const source = origin.by !== "proxy" ? "posted" : event_type === JUDGE_REQUEST ? "judge" : "agent";
    const grown = grownCall(event);
    const earlier = grown && this.#requests.get(grown.after);
    const { data, call } = grown && earlier ? grown : { data: event.data, call: callOf(event) };
    const { api, request, response } = call;
    const neutral = api.read(request);
    const http_status = numberOf(data.get("http_status"));
    const ending = (origin.by === "proxy" && origin.ending) || null;
    const hasFailed = ending
      ? ending !== "whole"
      : (http_status ?? 0) >= 300 || errorOf(response) !== undefined;
    const choices = api.choicesOf(response).map((items) => [...messagesOf(items)]);

    const threads = this.#threads[source];
    const fresh = Array.from(grown && earlier ? grown.added : messagesOf(neutral.items()), (message) => ({
      message,
      meaning: meaningOf(message),
    }));
    const placed = threads.place(number, [...(earlier ?? []), ...fresh], neutral.storedAs ?? "");
    if (grown) this.#requests.delete(grown.after);
    if (!neutral.storedAs) this.#requests.set(event.seq, placed.entries);
    const [oldest = 0] = this.#requests.keys();
    if (this.#requests.size > REQUESTS_KEPT) this.#requests.delete(oldest);
    const { follows, continued, added, entries } = placed;
    const history = entries.map(({ message }) => message);
    const isNext = continued?.call === number - 1;
    // A question that is asked again is shown again, or its answer would stand under another.
    const repeated = added.length === 0 && !isNext ? history.slice(-1) : [];
    threads.extend(placed, number, hasFailed ? [] : choices, api.storedAs?.(response) ?? "");
    if (source === "agent" && !hasFailed)
      this.#answered.set(number, {
        tools: this.#toolsAsText(neutral.tools()),
        conversation: this.#conversations.add(event),
      });

    const usage = api.usageOf(response);
    const kept = (follows?.messages ?? 0) - repeated.length;
    // Copied, so that no part of it keeps the call's whole text in memory.
    const said = structuredClone({
      model: textOf(data.get("model") ?? request.get("model")),
      answer: withTheirCalls(choices[0] ?? [], choices[0] ?? []),
      other_choices: choices.slice(1),
      finish_reason: api.finishReasonsOf(response)[0] || null,
      error: hasFailed ? failureInWords(data.get("response"), choices.length > 0) : null,
    });
    return {
      ...{ type: "call", timestamp, number, source },
      branch: isNext || number === 1 ? null : { call: (kept > 0 && follows?.call) || null, messages: kept },
      messages: withTheirCalls([...added, ...repeated], history),
      ...said,
      ending,
      http_status,
      latency_ms: numberOf(data.get("latency_ms")),
      prompt_tokens: usage?.prompt_tokens ?? null,
      completion_tokens: usage?.completion_tokens ?? null,
      cached_tokens: usage?.cached_tokens ?? null,
    };
  }

  /** Each of the agent's histories that ends in an answer and that no later call took further. The main conversation's longest is first. */
  histories(): History[] {
    return this.#threads.agent.all
      .flatMap(({ entries, call, isAnswered }) => {
        const answered = isAnswered && this.#answered.get(call);
        return answered ? { ...answered, messages: entries.map(({ message }) => message) } : [];
      })
      .sort((a, b) => mainFirst(a.conversation, b.conversation) || b.messages.length - a.messages.length)
      .map(({ messages, tools }) => ({ messages, tools }));
  }

  /** Whether the agent's calls hold most of what it said and did in this turn, and not only, say, a title for it. */
  accountsFor(turn: readonly CallStep[]): boolean {
    const bare = (text: string): string => text.replace(/\s+/g, "");
    const isAnswer = ({ role }: Message): boolean => role === "assistant";
    const answers = this.histories().flatMap(({ messages }) => messages.filter(isAnswer));
    const said = turn.flatMap(({ answer }) => answer.filter(isAnswer));
    const hasCalls = ({ tool_calls }: Message): boolean => tool_calls.length > 0;
    if (answers.some(hasCalls)) return true;
    const text = bare(said.map((message) => message.text).join(""));
    const shared = answers
      .map((answer) => bare(answer.text))
      .filter((it) => text.includes(it) || (text && it.includes(text)));
    return (
      answers.length > 0 && (shared.join("").length > text.length / 2 || (!text && !said.some(hasCalls)))
    );
  }

  /** Tools that are the same as the call before's are kept once. */
  #toolsAsText(tools: readonly Tool[]): RawJson {
    const { text } = RawJson.of(
      tools.map(({ name, description, parameters }) => ({
        type: "function",
        function: { name, description, parameters },
      })),
    );
    if (text !== this.#lastTools.text) this.#lastTools = new RawJson(structuredClone(text));
    return this.#lastTools;
  }
}

/** Names the call that each result answers: the nearest before it that has its id. */
function withTheirCalls(shown: readonly Message[], history: readonly Message[]): Message[] {
  return shown.map((message) => {
    for (let at = message.tool_call_id ? history.lastIndexOf(message) : -1; at >= 0; at--) {
      const call = history[at]?.tool_calls.find(({ id }) => id === message.tool_call_id);
      if (call) return { ...message, tool_call: callInWords(call) };
    }
    return message;
  });
}

function failureInWords(response: RawJson | undefined, hasAnswer: boolean): string {
  if (!response) return "No answer";
  return hasAnswer && !errorOf(response) ? "The answer was broken off" : errorText(response) || "No answer";
}
