import type { RawJson } from "../../json/raw-json.js";
import { isPresent, textOf } from "../../json/values.js";
import type { Usage } from "../../scoring/usage.js";
import { type Item, type NeutralRequest, type Part, type Tool, unknownPart } from "../neutral.js";
import { tokensAt, unlessZero } from "../usage.js";
import { callingConfigOf, camelCased, jsonSchemaOf, listOf, unwrapped } from "./spelling.js";
import { readSignature } from "./writer.js";

const OF_TEXT = ["text", "thought", "thoughtSignature"];

export function read(given: RawJson): NeutralRequest {
  const request = unwrapped(given);
  return {
    items: () => requestItems(request),
    tools: () => toolsOf(request),
  };
}

function* requestItems(request: RawJson): Generator<Item> {
  const system = request.get("systemInstruction");
  const told = system?.kind === "string" ? [{ text: system }] : listOf(system?.get("parts")).map(partOf);
  if (told.length > 0) yield { kind: "message", role: "system", parts: told };
  // A client keeps each chunk of a streamed answer as a content of its own.
  const answer: RawJson[] = [];
  const contents = request.get("contents");
  for (const content of contents?.kind === "object" ? [contents] : (contents?.eachElement() ?? [])) {
    const parts = listOf(content.get("parts"));
    if (content.get("role")?.text === '"model"') {
      for (const part of parts) answer.push(part);
      continue;
    }
    yield* answerIn(answer.splice(0));
    yield* parts
      .map((part) => part.get("functionResponse"))
      .filter(isPresent)
      .map(resultOf);
    const said = parts.filter((part) => !isPresent(part.get("functionResponse"))).map(partOf);
    if (said.length > 0) yield { kind: "message", role: "user", parts: said };
  }
  yield* answerIn(answer);
}

export const choicesOf = (response: RawJson): Item[][] =>
  (response.get("candidates")?.elements() ?? []).map((candidate) => [
    ...searchesOf(candidate),
    { kind: "text", text: "" },
    ...answerIn(listOf(candidate.get("content", "parts"))),
  ]);

/** The server tells of its searches beside the answer that they led to. */
function searchesOf(candidate: RawJson): Item[] {
  const grounding = candidate.get("groundingMetadata");
  const queries = grounding?.get("webSearchQueries");
  if (!queries?.get(0)) return [];
  const name = "google_search";
  return [
    { kind: "call", id: "", name, arguments: queries },
    { kind: "result", id: "", name, parts: [{ text: grounding?.get("groundingChunks") }] },
  ];
}

/** A tool that the server runs within its answer, or its result. */
function serverToolIn(kind: string, value: RawJson | undefined): Item | undefined {
  const [id, untranslatable] = [textOf(value?.get("id")), `"${kind}"`];
  const name = textOf(value?.get("toolType")) || "code_execution";
  if (kind === "executableCode" || kind === "toolCall")
    return { kind: "call", id, name, arguments: value?.get("code") ?? value?.get("args"), untranslatable };
  if (kind !== "codeExecutionResult" && kind !== "toolResponse") return undefined;
  const text = value?.get("output") ?? value?.get("response") ?? value?.get("outcome");
  return { kind: "result", id, name, parts: [{ text }], untranslatable };
}

function* answerIn(parts: readonly RawJson[]): Generator<Item> {
  let hasReasoning = false;
  for (const part of parts) {
    const call = part.get("functionCall");
    if (isPresent(call)) {
      const { id, reasoning } = readSignature(textOf(part.get("thoughtSignature")));
      if (reasoning && !hasReasoning) yield { kind: "reasoning", text: reasoning };
      yield {
        kind: "call",
        id: id || textOf(call.get("id")),
        name: textOf(call.get("name")),
        arguments: call.get("args"),
      };
      continue;
    }
    const [other] =
      [...part.members()].find(([name, value]) => !OF_TEXT.includes(name) && isPresent(value)) ?? [];
    const kind = part.get("thought")?.text === "true" ? "reasoning" : "text";
    hasReasoning ||= kind === "reasoning";
    if (!other) yield { kind, text: part.get("text") };
    else yield serverToolIn(other, part.get(other)) ?? { kind, ...unknownPart(other, `"${other}"`) };
  }
}

function resultOf(result: RawJson): Item {
  const response = result.get("response");
  const text = (response?.members().size === 1 && response.get("output")) || response;
  const parts = [{ text }, ...listOf(result.get("parts")).map(partOf)];
  return { kind: "result", id: textOf(result.get("id")), name: textOf(result.get("name")), parts };
}

function partOf(part: RawJson): Part {
  if (isPresent(part.get("text"))) return { text: part.get("text") };
  const [kind = "empty"] = part.members().keys();
  const media = camelCased(part.get(kind));
  const [type, data] = [textOf(media.get("mimeType")), textOf(media.get("data"))];
  const image = data ? `data:${type};base64,${data}` : textOf(media.get("fileUri"));
  return image && type.startsWith("image/")
    ? { image }
    : unknownPart(kind, `a part of "${kind}" ${type}`.trim());
}

function toolsOf(request: RawJson): Tool[] {
  const allowed = new Set(callingConfigOf(request).get("allowedFunctionNames")?.elements().map(textOf));
  return listOf(request.get("tools")).flatMap((tool) =>
    [...tool.members()].flatMap(([kind, value]): Tool[] => {
      if (kind !== "functionDeclarations")
        return isPresent(value) ? [{ name: kind, untranslatable: `"${kind}"` }] : [];
      return listOf(value)
        .map((declared) => ({
          name: textOf(declared.get("name")),
          description: declared.get("description"),
          parameters: declared.get("parametersJsonSchema") ?? jsonSchemaOf(declared.get("parameters")),
        }))
        .filter(({ name }) => allowed.size === 0 || allowed.has(name));
    }),
  );
}

export function usageOf(response: RawJson): Usage | undefined {
  const usage = response.get("usageMetadata");
  return unlessZero({
    prompt_tokens: tokensAt(usage, "promptTokenCount") + tokensAt(usage, "toolUsePromptTokenCount"),
    completion_tokens: tokensAt(usage, "candidatesTokenCount") + tokensAt(usage, "thoughtsTokenCount"),
    cached_tokens: tokensAt(usage, "cachedContentTokenCount"),
    cache_write_tokens: 0,
  });
}
