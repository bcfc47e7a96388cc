import { RawJson } from "../json/raw-json.js";
import type { CallLabels } from "../rollout/event.js";
import type { CallRules, ModelAccess } from "../rollout/model.js";
import type { RequestFacts } from "./call-failures.js";
import { labelsOf } from "./call-labels.js";
import type { Dialect, SamplingFields } from "./dialects/dialect.js";
import { marksOf } from "./marks.js";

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
/** Their newer models refuse `max_tokens`, and some other servers ignore its successor. */
const OPENAI_HOSTS = /^https:\/\/[^/]*\b(openai|azure)\.com\//;

export interface PreparedRequest extends RequestFacts {
  /** The API that the server is spoken to in. */
  dialect: Dialect;
  /** JSON. As text, thousands of long prompts that wait for the model would fill the heap. */
  body: Buffer;
  marks: readonly string[];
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
  wantsTokenIds: boolean;
  /** They are for the record, and not for the agent. */
  addsExperts: boolean;
}

/** Sets the model, and what the rules ask for. All else passes as it was written. `original` is what it was translated from. */
export function prepareRequest(
  asked: RawJson,
  dialect: Dialect,
  mode: Mode,
  model: ModelAccess,
  rules: CallRules,
  original = asked,
): PreparedRequest {
  const isStream = dialect.isStream ?? asked.get("stream")?.text === "true";
  const wantsUsage = asked.get("stream_options", "include_usage")?.text === "true";
  const isAgents = mode !== "judge" && dialect.purpose === "generation";
  const training = isAgents ? rules.training : undefined;
  const changes: Record<string, unknown> = {};
  if (dialect.vendor !== "gemini" && dialect.purpose !== "embedding") changes.model = model.name;
  if (training && dialect.asChunks) addTraining(changes, asked, training, mode, isStream);
  // A stream reports its tokens only when asked.
  const addsUsage = isStream && !wantsUsage && !training && dialect.asChunks !== undefined;
  if (addsUsage)
    changes.stream_options = (asked.get("stream_options") ?? RawJson.of({})).with({ include_usage: true });
  const { sampling: fields } = dialect;
  const sampling =
    isAgents && fields && rules.sampling ? forSampling(asked, fields, rules.sampling, model) : {};
  const added = Object.keys(changes).filter(
    (name) => changes[name] !== undefined && name !== "model" && name !== "stream",
  );
  const imposed = added.concat(Object.keys(sampling));
  if (!fields?.within) Object.assign(changes, sampling);
  else if (imposed.length > 0)
    changes[fields.within] = (asked.get(fields.within) ?? RawJson.of({})).with(sampling);
  return {
    dialect,
    body: Buffer.from(asked.with(changes).text),
    imposed,
    answerFields: dialect.answerFields,
    marks: dialect.purpose === "generation" ? marksOf(original) : [dialect.purpose],
    labels: isAgents ? labelsOf(original, rules) : {},
    choices: Number(asked.get("n")?.text) || 1,
    isStream,
    isRestreamed: isStream && changes.stream === false,
    wantsUsage,
    addsUsage,
    wantsTokenIds: training !== undefined,
    addsExperts: changes.return_routed_experts === true,
  };
}

/** For a server that knows no `stream_options`. Its tokens then go unreported. */
export function withoutUsage(prepared: PreparedRequest): PreparedRequest {
  const body = Buffer.from(new RawJson(prepared.body.toString()).with({ stream_options: undefined }).text);
  return { ...prepared, body, addsUsage: false };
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
  const settings = fields.within ? asked.get(fields.within) : asked;
  const given = fields.maxOutputTokens.filter((name) => settings?.get(name)?.kind === "number");
  const usual = fields.maxOutputTokens.slice(OPENAI_HOSTS.test(url) ? -1 : 0).slice(0, 1);
  for (const name of given.length > 0 ? given : usual) {
    // Below 1 means no limit to llama.cpp.
    const limit = Number(settings?.get(name)?.text);
    if (!(limit >= 1 && limit <= most)) changes[name] = most;
  }
  return changes;
}
