import type { IncomingMessage, ServerResponse } from "node:http";
import type { RawJson } from "../json/raw-json.js";
import type { CallRules, ModelAccess } from "../schemas/model.js";
import type { RolloutHead } from "../store/rows.js";
import { textOf } from "../trajectory/answer.js";
import { type Delivery, nativeDelivery } from "./delivery.js";
import { chatCompletions } from "./dialects/completions.js";
import type { Dialect } from "./dialects/dialect.js";
import { Reply } from "./reply.js";
import { type Mode, type PreparedRequest, prepareRequest } from "./request.js";
import type { RolloutCalls } from "./rollout-calls.js";
import { translatedDelivery } from "./translations/delivery.js";
import { needsTranslation, translate } from "./translations/index.js";
import { UntranslatableError } from "./translations/translation.js";
import type { Wait } from "./wait.js";

/** No server has it, so a call to it fails as the model's fault and says why. */
const NO_JUDGE: ModelAccess = { name: "(none: this run has no --judge)" };

export interface AgentRequest {
  head: RolloutHead;
  attemptId: string;
  mode: Mode;
  /** It has a key that the agent was not given. */
  hasScriptsKey: boolean;
  dialect: Dialect;
  /** What its path names: a stored response or, for Gemini, the model. */
  name?: string;
  incoming: IncomingMessage;
  outgoing: ServerResponse;
}

/** What to send to which model, and how to answer the agent. */
export interface Order {
  rules: CallRules;
  model: ModelAccess;
  isJudge: boolean;
  prepared: PreparedRequest;
  /** Below the server's base URL. */
  path: string;
  /** Its headers and its query are passed on. */
  passedOn: Pick<IncomingMessage, "headers" | "url">;
  reply: Reply;
  delivery: Delivery;
  /** Why it cannot be sent. */
  objection?: string;
}

export interface CallOrder extends Order {
  run: number;
  attemptId: string;
  /** A script's call to the judge, as against one of the agent's. */
  isScripts: boolean;
  rollout: RolloutCalls;
  wait: Wait;
  signal: AbortSignal;
}

/** Undefined if the request needs no model, and has been answered. */
export function orderFor(request: AgentRequest, asked: RawJson, rules: CallRules): Order | undefined {
  const { dialect, name = "", incoming, outgoing } = request;
  const named = dialect.vendor === "gemini" ? name : textOf(asked.get("model"));
  const isJudge = request.mode === "judge" || (named === rules.judge?.name && named !== rules.model.name);
  const model = isJudge ? (rules.judge ?? NO_JUDGE) : rules.model;
  const mode = isJudge ? "judge" : request.mode;
  const reply = new Reply(outgoing, dialect);
  const common = { rules, model, isJudge, reply };

  if (isJudge || rules.api !== "chat" || !needsTranslation(dialect))
    return asItIs(request, asked, mode, common);

  try {
    const translated = translate(dialect, asked, model);
    if ("answer" in translated) return void reply.json(200, JSON.stringify(translated.answer));
    const prepared = prepareRequest(translated.chat, chatCompletions, mode, model, rules, asked);
    const delivery = translatedDelivery(reply, translated.writer, prepared.isStream);
    const passedOn = { headers: dialect.vendor === "openai" ? incoming.headers : {} };
    return { rules, model, isJudge, reply, prepared, path: chatCompletions.path, passedOn, delivery };
  } catch (error) {
    if (!(error instanceof UntranslatableError)) throw error;
    return { ...asItIs(request, asked, mode, common), objection: error.message };
  }
}

function asItIs(
  request: AgentRequest,
  asked: RawJson,
  mode: Mode,
  { rules, model, isJudge, reply }: Pick<Order, "rules" | "model" | "isJudge" | "reply">,
): Order {
  const { dialect, name = "", incoming } = request;
  const prepared = prepareRequest(asked, dialect, mode, model, rules);
  const path = dialect.path.replace(/:name|\{model\}/, (part) =>
    part === ":name" ? name : encodeURI(model.name),
  );
  return {
    rules,
    model,
    isJudge,
    reply,
    prepared,
    path,
    passedOn: incoming,
    delivery: nativeDelivery(reply, prepared),
  };
}
