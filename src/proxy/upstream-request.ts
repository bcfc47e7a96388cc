import type { IncomingMessage, ServerResponse } from "node:http";
import type { Api, Operation } from "../apis/api.js";
import { chat, chatCompletions } from "../apis/chat/index.js";
import { translate } from "../apis/chat/translate.js";
import { UntranslatableError } from "../apis/translation.js";
import type { RawJson } from "../json/raw-json.js";
import { textOf } from "../json/values.js";
import { type CallRules, type ModelAccess, NO_JUDGE } from "../schemas/model.js";
import type { RolloutHead } from "../store/rows.js";
import type { SpanFinder } from "../store/spans.js";
import { type Delivery, nativeDelivery } from "./delivery.js";
import { Reply } from "./reply.js";
import { type Mode, type PreparedRequest, prepareRequest } from "./request.js";
import type { RolloutCalls } from "./rollout-calls.js";
import { translatedDelivery } from "./translated-delivery.js";
import type { Wait } from "./wait.js";

export interface AgentRequest {
  head: RolloutHead;
  attemptId: string;
  mode: Mode;
  /** It has a key that the agent was not given. */
  hasScriptsKey: boolean;
  api: Api;
  operation: Operation;
  /** What its path names: a stored response, or the model. */
  name?: string;
  incoming: IncomingMessage;
  outgoing: ServerResponse;
}

/** What to send to which model, and how to answer the agent. */
export interface UpstreamRequest {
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

export interface CallRequest extends UpstreamRequest {
  run: number;
  attemptId: string;
  /** A script's call to the judge, as against one of the agent's. */
  isFromScript: boolean;
  rollout: RolloutCalls;
  wait: Wait;
  finder: SpanFinder;
  signal: AbortSignal;
}

/** Undefined if the run's model takes that API as it is. */
export const translationOf = (api: Api, rules: CallRules): Api["translation"] =>
  rules.api === "chat" ? api.translation : undefined;

/** Undefined if the request needs no model, and has been answered. */
export function upstreamRequestFor(
  request: AgentRequest,
  asked: RawJson,
  rules: CallRules,
): UpstreamRequest | undefined {
  const { api, operation, name = "", incoming, outgoing } = request;
  const named = operation.path.includes("{model}") ? name : textOf(asked.get("model"));
  const isJudge = request.mode === "judge" || (named === rules.judge?.name && named !== rules.model.name);
  const model = isJudge ? (rules.judge ?? NO_JUDGE) : rules.model;
  const mode = isJudge ? "judge" : request.mode;
  const reply = new Reply(outgoing, api);
  const common = { rules, model, isJudge, reply };

  const translation = translationOf(api, rules);
  if (isJudge || !translation) return untranslated(request, asked, mode, common);

  try {
    const translated = translate(translation, operation, [asked, api.read(asked)], model);
    if ("answer" in translated) return void reply.json(200, JSON.stringify(translated.answer));
    const prepared = prepareRequest(
      translated.request,
      { api: chat, operation: chatCompletions },
      mode,
      model,
      rules,
      translated.neutral,
    );
    const delivery = translatedDelivery(reply, translated, prepared.isStream);
    const passedOn = { headers: api.base === chat.base ? incoming.headers : {} };
    return { rules, model, isJudge, reply, prepared, path: chatCompletions.path, passedOn, delivery };
  } catch (error) {
    if (!(error instanceof UntranslatableError)) throw error;
    return { ...untranslated(request, asked, mode, common), objection: error.message };
  }
}

function untranslated(
  request: AgentRequest,
  asked: RawJson,
  mode: Mode,
  { rules, model, isJudge, reply }: Pick<UpstreamRequest, "rules" | "model" | "isJudge" | "reply">,
): UpstreamRequest {
  const { operation, name = "", incoming } = request;
  const prepared = prepareRequest(asked, request, mode, model, rules);
  const path = operation.path.replace(/:name|\{model\}/, (part) =>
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
