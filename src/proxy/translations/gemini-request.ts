import { RawJson } from "../../json/raw-json.js";
import { isPresent, textOf } from "../../trajectory/answer.js";
import { imageOf } from "../../trajectory/messages.js";
import { argumentsOf, ChatRequest, effortOf, namedTool, type Part, schemaFormat } from "./chat-request.js";
import { GeminiWriter, readSignature } from "./gemini-answer.js";
import { otherMembers, refuse, refuseMembers, type Translation } from "./translation.js";

/** The last two steer Google's own service, and change nothing that a model reads or writes. */
const KNOWN = [
  "model",
  "contents",
  "systemInstruction",
  "tools",
  "toolConfig",
  "generationConfig",
  "safetySettings",
  "labels",
];
const RENAMED = {
  temperature: "temperature",
  topP: "top_p",
  topK: "top_k",
  seed: "seed",
  maxOutputTokens: "max_tokens",
  stopSequences: "stop",
  presencePenalty: "presence_penalty",
  frequencyPenalty: "frequency_penalty",
};
const READ = [
  "thinkingConfig",
  "responseMimeType",
  "responseSchema",
  "responseJsonSchema",
  "candidateCount",
  "responseModalities",
];
const NOTHING = new RawJson("{}");
/** Gemini writes these numbers as text. */
const COUNTS = /^(min|max)(Items|Length|Properties)$/;

export const fromGemini: Translation = (given, model) => {
  const asked = camelCased(given.get("generateContentRequest") ?? given);
  refuseAllBut(asked, KNOWN);
  const chat = new ChatRequest();
  const system = asked.get("systemInstruction");
  chat.system(
    system?.kind === "string" ? [{ text: system.asText() }] : listOf(system?.get("parts")).map(partOf),
  );
  const history = new History(chat);
  for (const content of listOf(asked.get("contents"))) history.add(content);

  const calling = camelCased(camelCased(asked.get("toolConfig")).get("functionCallingConfig"));
  const allowed = new Set(calling.get("allowedFunctionNames")?.elements().map(textOf));
  for (const tool of listOf(asked.get("tools"))) {
    refuseAllBut(tool, ["functionDeclarations"]);
    for (const declared of listOf(tool.get("functionDeclarations"))) {
      if (allowed.size > 0 && !allowed.has(textOf(declared.get("name")))) continue;
      const parameters = declared.get("parametersJsonSchema") ?? jsonSchemaOf(declared.get("parameters"));
      chat.tool({ name: declared.get("name"), description: declared.get("description"), parameters });
    }
  }
  const mode = textOf(calling.get("mode")).toUpperCase();
  const forced = allowed.size === 1 ? namedTool([...allowed][0]) : "required";
  const tool_choice = mode === "ANY" ? forced : mode === "NONE" ? "none" : undefined;
  return {
    chat: chat.build({
      ...settingsOf(camelCased(asked.get("generationConfig"))),
      tool_choice,
      ...chat.prefill(),
    }),
    asked: chat.asked,
    writer: new GeminiWriter(model),
  };
};

/** Pairs each result with its call, which Gemini may do by name and order alone. */
class History {
  #calls = 0;
  /** The ids of the calls without a result, in order, by their tool's name. */
  readonly #unanswered = new Map<string, Set<string>>();

  constructor(private readonly chat: ChatRequest) {}

  add(content: RawJson): void {
    const parts = listOf(content.get("parts"));
    if (content.get("role")?.text === '"model"') {
      for (const part of parts) this.#addAnswer(part);
      return;
    }
    const results = parts.map((part) => part.get("functionResponse")).filter(isPresent);
    for (const result of results) this.#addResult(result);
    this.chat.user(parts.filter((part) => !isPresent(part.get("functionResponse"))).map(partOf));
  }

  #addAnswer(part: RawJson): void {
    const call = part.get("functionCall");
    if (isPresent(call)) {
      const signed = readSignature(textOf(part.get("thoughtSignature")));
      const id = signed.id || textOf(call.get("id")) || `call_${this.#calls++}`;
      const name = textOf(call.get("name"));
      if (signed.reasoning) this.chat.recall(signed.reasoning);
      this.#unanswered.set(name, (this.#unanswered.get(name) ?? new Set<string>()).add(id));
      this.chat.call(id, name, argumentsOf(call.get("args")));
      return;
    }
    refuseAllBut(part, ["text", "thought", "thoughtSignature"]);
    this.chat.say(part.get("thought")?.text === "true" ? "reasoning" : "text", part.get("text"));
  }

  #addResult(result: RawJson): void {
    const [id, name] = [textOf(result.get("id")), textOf(result.get("name"))];
    const unanswered = this.#unanswered.get(name) ?? new Set();
    const [callId = id] = unanswered.has(id) ? [id] : unanswered;
    unanswered.delete(callId);
    const response = result.get("response");
    const text = (response?.members().size === 1 && response.get("output")) || response;
    this.chat.result(callId, [{ text }, ...listOf(result.get("parts")).map(partOf)]);
  }
}

function partOf(part: RawJson): Part {
  if (isPresent(part.get("text"))) return { text: part.get("text") };
  const [kind = "empty"] = part.members().keys();
  const media = camelCased(part.get(kind));
  const image = imageOf(RawJson.of({ [kind]: media }));
  return image ? { image } : refuse(`a part of "${kind}" ${textOf(media.get("mimeType"))}`.trim());
}

function settingsOf(config: RawJson): Record<string, unknown> {
  refuseAllBut(config, [...Object.keys(RENAMED), ...READ]);
  if (Number(config.get("candidateCount")?.text) > 1) refuse('a "candidateCount" above 1');
  if (
    config
      .get("responseModalities")
      ?.elements()
      .some((kind) => !/^"text"$/i.test(kind.text))
  )
    refuse('"responseModalities" other than text');
  const type = textOf(config.get("responseMimeType")) || "text/plain";
  if (type !== "text/plain" && type !== "application/json") refuse(`the responseMimeType ${type}`);
  const schema = config.get("responseJsonSchema") ?? jsonSchemaOf(config.get("responseSchema"));
  const thinking = camelCased(config.get("thinkingConfig"));
  return {
    ...Object.fromEntries(Object.entries(RENAMED).map(([name, renamed]) => [renamed, config.get(name)])),
    reasoning_effort: effortOf(thinking.get("thinkingLevel"), thinking.get("thinkingBudget")),
    response_format: schema
      ? schemaFormat(schema)
      : type === "application/json"
        ? { type: "json_object" }
        : undefined,
  };
}

/** From Gemini's own form of a schema, whose types are in capitals. */
function jsonSchemaOf(given: RawJson | undefined): RawJson | undefined {
  if (given?.kind !== "object") return undefined;
  const schema = camelCased(given);
  const type = textOf(schema.get("type")).toLowerCase() || undefined;
  const properties = schema.get("properties");
  const counts = [...schema.members()].filter(([name]) => COUNTS.test(name));
  return schema.with({
    ...Object.fromEntries(counts.map(([name, count]) => [name, Number(count.asText())])),
    type: type && schema.get("nullable")?.text === "true" ? [type, "null"] : type,
    nullable: undefined,
    propertyOrdering: undefined,
    items: jsonSchemaOf(schema.get("items")),
    anyOf: schema.get("anyOf")?.elements().map(jsonSchemaOf),
    properties:
      properties && new Map(Array.from(properties.members(), ([name, each]) => [name, jsonSchemaOf(each)])),
  });
}

function refuseAllBut(object: RawJson, known: readonly string[]): void {
  refuseMembers(
    object,
    otherMembers(object, known).map(([name]) => name),
  );
}

/** Gemini takes a lone object for a list of one. */
const listOf = (raw: RawJson | undefined): RawJson[] =>
  (raw?.kind === "object" ? [raw] : (raw?.elements() ?? [])).map(camelCased);

/** Gemini takes each name in either spelling, and Google's Python client mixes them. */
function camelCased(object: RawJson | undefined): RawJson {
  if (!object) return NOTHING;
  const members = object.members();
  if (![...members.keys()].some((name) => name.includes("_"))) return object;
  const camel = (name: string): string =>
    name.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
  return RawJson.object(new Map(Array.from(members, ([name, value]) => [camel(name), value])));
}
