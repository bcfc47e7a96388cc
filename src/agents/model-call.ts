// One model call that Reins makes for itself, through the proxy as any agent would.
import { Agent, type Dispatcher, request } from "undici";
import { choicesOf } from "../apis/chat/read.js";
import { errorText } from "../apis/errors.js";
import { messagesOf } from "../apis/neutral.js";
import { parseOrUndefined } from "../json/raw-json.js";
import type { Environment } from "../sandboxes/variables.js";
import { systemClock } from "../scope/clock.js";
import { pause } from "../scope/deadline.js";
import type { StopOptions, Stoppable } from "../scope/stoppable.js";
import { type Cause, type Outcome, unmeasuredOutcome } from "../tree/outcome.js";

/** The call's own deadline is the only one. */
const dispatcher = new Agent({ headersTimeout: 0, bodyTimeout: 0 });
/** As long as the proxy would hold the call. */
const PAUSED_MS_MAX = 60 * 60_000;

export interface Question {
  model: string | undefined;
  system: string | undefined;
  user: string;
}

export interface Reply {
  /** As a program's would be: it exits with 1 if its call was refused. */
  outcome: Outcome;
  text: string;
  /** Why there is no text. */
  problem?: string;
}

export class ModelCall implements Stoppable {
  readonly reply: Promise<Reply>;
  readonly done: Promise<Outcome>;
  readonly #cancellation = new AbortController();
  #cause: Cause | undefined;
  #cancelDeadline: (() => void) | undefined;

  /** `variables` are those that an OpenAI client would read. */
  constructor(question: Question, variables: Environment, timeoutMs: number | undefined) {
    const startedAt = performance.now();
    if (timeoutMs) this.setDeadline(timeoutMs);
    this.reply = ask(question, variables, this.#cancellation.signal)
      .then(
        (answer) => ({ ...answer, cause: "exit" as const, exitCode: Number("problem" in answer) }),
        (error: Error) => ({
          text: "",
          problem: this.#cause ? undefined : `the gateway did not answer: ${error.message}`,
          cause: this.#cause ?? "lost",
          exitCode: null,
        }),
      )
      .then(({ cause, exitCode, ...answer }) => {
        this.#cancelDeadline?.();
        const durationMs = Math.round(performance.now() - startedAt);
        return {
          ...answer,
          outcome: { ...unmeasuredOutcome(cause, true), exitCode, leftovers: 0, durationMs },
        };
      });
    this.done = this.reply.then(({ outcome }) => outcome);
  }

  setDeadline(leftMs: number): void {
    this.#cancelDeadline?.();
    this.#cancelDeadline = systemClock.after(leftMs, () => this.#end("timeout"));
  }

  stop({ cause = "cancelled" }: StopOptions = {}): Promise<Outcome> {
    this.#end(cause);
    return this.done;
  }

  #end(cause: Cause): void {
    this.#cause ??= cause;
    this.#cancellation.abort();
  }
}

async function ask(
  { model, system, user }: Question,
  { OPENAI_BASE_URL, OPENAI_API_KEY }: Environment,
  signal: AbortSignal,
): Promise<Omit<Reply, "outcome">> {
  const messages = [
    ...(system ? [{ role: "system", content: system }] : []),
    { role: "user", content: user },
  ];
  const { statusCode, body } = await outlastingPauses(signal, () =>
    request(`${OPENAI_BASE_URL}/chat/completions`, {
      method: "POST",
      headers: { authorization: `Bearer ${OPENAI_API_KEY}`, "content-type": "application/json" },
      body: JSON.stringify({ model, messages }),
      dispatcher,
      signal,
    }),
  );
  const text = await body.text();
  const response = parseOrUndefined(text);
  if (statusCode >= 300 || !response)
    return { text: "", problem: `the call got ${statusCode}: ${response ? errorText(response) : text}` };
  const [answer] = messagesOf(choicesOf(response)[0] ?? []);
  return { text: answer?.text || answer?.refusal || "" };
}

/** A gateway that does not hold calls through a weight update tells its clients to ask again. */
async function outlastingPauses(
  signal: AbortSignal,
  send: () => Promise<Dispatcher.ResponseData>,
): Promise<Dispatcher.ResponseData> {
  for (const givesUpAt = performance.now() + PAUSED_MS_MAX; ; ) {
    const response = await send();
    if (response.headers["x-agl-paused"] !== "true" || performance.now() > givesUpAt) return response;
    await response.body.dump();
    await pause(1000 * (Number(response.headers["retry-after"]) || 1), signal);
  }
}
