import type { SamplingFields } from "../apis/api.js";
import { textCompletions } from "../apis/chat/index.js";
import { type NeutralRequest, openingOf } from "../apis/neutral.js";
import { RawJson } from "../json/raw-json.js";
import { ropeOf } from "../json/utf8.js";
import { type CallRules, isForRun, type ModelAccess } from "../schemas/model.js";
import type { CallLabels } from "../scoring/calls.js";
import { requestMarksOf } from "../trajectory/same-conversation.js";
import { type RequestFacts, requestIn } from "./call-failures.js";
import { labelsOf } from "./call-labels.js";

export type Mode = "train" | "val" | "judge";

/** Each makes the model sample from something other than its own distribution, which a trainer assumes. */
const OFF_POLICY = [
  "top_p",
  "top_k",
  "min_p",
  "typical_p",
  "frequency_penalty",
  "presence_penalty",
  "repetition_penalty",
  "logit_bias",
  "use_beam_search",
  "best_of",
];
/**
 * A server fills in what a request leaves out, from the model's generation config or from its own defaults.
 * A seed of the agent's would give every sample of a task the same answer.
 */
const ON_POLICY = { top_p: 1, top_k: -1, min_p: 0, repetition_penalty: 1, seed: undefined };
/** Their newer models refuse `max_tokens`, and some other servers ignore its successor. */
const OPENAI_HOSTS = /^https:\/\/[^/]*\b(openai|azure)\.com\//;

export interface PreparedRequest extends RequestFacts {
  marks: readonly string[];
  /** Reins wrote it, from a request in another API. */
  isTranslated: boolean;
  labels: CallLabels;
  choices: number;
  /** The agent asked for a stream. */
  isStream: boolean;
  /** And the model server is asked for a whole answer. */
  isRestreamed: boolean;
  /** The agent asked for a stream's closing chunk of usage. */
  wantsUsage: boolean;
  /** That chunk was asked for by the proxy alone. */
  addsUsage: boolean;
  /** `needed`: its run was started for training. */
  tokenIds?: "wanted" | "needed";
  /** They are for the record, and not for the agent. */
  addsExperts: boolean;
  /** Whether it can be given a `cache_salt`. `instead`: it has one already. */
  takesSalt: false | "added" | "instead";
}

/** Sets the model, and what the rules ask for. All else passes as it was written. `original` is what it was translated from, if it was. */
export function prepareRequest(
  asked: RawJson,
  { api, operation }: Pick<RequestFacts, "api" | "operation">,
  mode: Mode,
  model: ModelAccess,
  rules: CallRules,
  original?: NeutralRequest,
): PreparedRequest {
  const isStream = operation.isStream ?? asked.get("stream")?.text === "true";
  const wantsUsage = asked.get("stream_options", "include_usage")?.text === "true";
  const isAgents = mode !== "judge" && operation.purpose === "generation";
  const training = isAgents ? rules.training : undefined;
  const changes: Record<string, unknown> = {};
  if (!operation.path.includes("{model}") && operation.purpose !== "embedding") changes.model = model.name;
  if (training && operation.asChunks) addTraining(changes, asked, training, mode, isStream);
  if (training && operation.asChunks && mode === "train" && isForRun(rules)) {
    Object.assign(changes, ON_POLICY);
    // There it is a count of tokens. Agent Lightning sends true all the same.
    if (changes.logprobs && operation === textCompletions) changes.logprobs = 1;
  }
  const takesSalt =
    isAgents &&
    operation.asChunks !== undefined &&
    isForRun(rules) &&
    rules.request?.cache_salt === undefined;
  // A stream reports its tokens only when asked.
  const addsUsage = isStream && !wantsUsage && !training && operation.asChunks !== undefined;
  if (addsUsage)
    changes.stream_options = (asked.get("stream_options") ?? RawJson.of({})).with({ include_usage: true });
  const { sampling: fields } = operation;
  const sampling =
    isAgents && fields && rules.sampling ? forSampling(asked, fields, rules.sampling, model) : {};
  if (!fields?.within) Object.assign(changes, sampling);
  else if (Object.keys(sampling).length > 0)
    changes[fields.within] = (asked.get(fields.within) ?? RawJson.of({})).with(sampling);
  if (isAgents)
    for (const [name, value] of Object.entries(rules.request ?? {})) changes[name] = value ?? undefined;
  const neutral = operation.purpose === "generation" ? (original ?? api.read(asked)) : undefined;
  const opening = neutral && openingOf(neutral);
  return {
    api,
    operation,
    body: asked.bytesWith(changes),
    isTranslated: original !== undefined,
    marks: neutral && opening ? requestMarksOf(neutral, opening) : [operation.purpose],
    labels: isAgents && opening ? labelsOf(opening, rules) : {},
    choices: Number("n" in changes ? changes.n : asked.get("n")?.text) || 1,
    isStream,
    isRestreamed: isStream && changes.stream === false,
    wantsUsage,
    addsUsage,
    tokenIds: training && (isForRun(rules) ? "needed" : "wanted"),
    takesSalt: takesSalt && (asked.members().has("cache_salt") ? "instead" : "added"),
    addsExperts: changes.return_routed_experts === true,
  };
}

/** For a server that knows no `stream_options`. Its tokens then go unreported. */
export function withoutUsage(prepared: PreparedRequest): PreparedRequest {
  const body = requestIn(prepared).bytesWith({ stream_options: undefined });
  return { ...prepared, body, addsUsage: false };
}

/** A server that keeps its prefix cache through an update would otherwise answer from the old weights' states. */
export function withSalt(prepared: PreparedRequest, cache_salt: string): PreparedRequest {
  const { body, takesSalt } = prepared;
  // The usual case is not parsed again: the body is an object that Reins wrote, with a model in it.
  const salted =
    takesSalt === "added"
      ? ropeOf([...body.slice(0, -1), body.at(-1)?.subarray(0, -1) ?? "", `,"cache_salt":"${cache_salt}"}`])
      : requestIn(prepared).bytesWith({ cache_salt });
  return { ...prepared, body: salted, takesSalt: "instead" };
}

function addTraining(
  changes: Record<string, unknown>,
  asked: RawJson,
  training: NonNullable<CallRules["training"]>,
  mode: Mode,
  isStream: boolean,
): void {
  const isTrain = mode === "train";
  for (const name of isTrain ? OFF_POLICY : []) if (asked.members().has(name)) changes[name] = undefined;
  if (training.temperature) changes.temperature = training.temperature[isTrain ? "train" : "val"];
  changes.return_token_ids = true;
  if (isTrain && training.includeLogProbs) changes.logprobs = true;
  if (isTrain && training.includeRoutedExperts) changes.return_routed_experts = true;
  // Streams lose ids: vLLM's drop some in tool calls, and SGLang's chat streams carry none.
  if (isStream) Object.assign(changes, { stream: false, stream_options: undefined });
}

function forSampling(
  asked: RawJson,
  fields: SamplingFields,
  sampling: NonNullable<CallRules["sampling"]>,
  { url = "" }: ModelAccess,
): Record<string, number> {
  const changes: Record<string, number> = {};
  for (const setting of ["temperature", "topP", "seed"] as const) {
    const [name, value] = [fields[setting], sampling[setting]];
    if (name !== undefined && value !== undefined) changes[name] = value;
  }
  const { maxOutputTokens: most } = sampling;
  if (most === undefined) return changes;
  const given = outputLimitsOf(asked, fields);
  if (given.length === 0)
    changes[fields.maxOutputTokens.at(OPENAI_HOSTS.test(url) ? -1 : 0) as string] = most;
  // Below 1 means no limit to llama.cpp.
  for (const [name, limit] of given) if (!(limit >= 1 && limit <= most)) changes[name] = most;
  return changes;
}

function outputLimitsOf(request: RawJson, fields: SamplingFields): [name: string, limit: number][] {
  const settings = fields.within ? request.get(fields.within) : request;
  return fields.maxOutputTokens.flatMap((name) => {
    const limit = settings?.get(name);
    return limit?.kind === "number" ? [[name, Number(limit.text)]] : [];
  });
}

/** Undefined if the request sets none. */
export const outputLimitOf = ({ body, operation }: PreparedRequest): number | undefined =>
  operation.sampling && outputLimitsOf(requestIn({ body }), operation.sampling)[0]?.[1];
