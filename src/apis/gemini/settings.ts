import type { RawJson } from "../../json/raw-json.js";
import { textOf } from "../../json/values.js";
import { effortOf, namedTool, otherMembers, refuse, refuseMembers, schemaFormat } from "../translation.js";
import { callingConfigOf, camelCased, jsonSchemaOf, unwrapped } from "./spelling.js";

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
export function settingsOf(given: RawJson): [string, unknown][] {
  const asked = unwrapped(given);
  refuseAllBut(asked, KNOWN);
  const calling = callingConfigOf(asked);
  const allowed = calling.get("allowedFunctionNames")?.elements() ?? [];
  const mode = textOf(calling.get("mode")).toUpperCase();
  const forced = allowed.length === 1 ? namedTool(allowed[0]) : "required";
  const tool_choice = mode === "ANY" ? forced : mode === "NONE" ? "none" : undefined;
  return Object.entries({ ...generationSettingsOf(camelCased(asked.get("generationConfig"))), tool_choice });
}

function generationSettingsOf(config: RawJson): Record<string, unknown> {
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

function refuseAllBut(object: RawJson, known: readonly string[]): void {
  refuseMembers(
    object,
    otherMembers(object, known).map(([name]) => name),
  );
}
