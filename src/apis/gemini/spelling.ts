// Gemini's API takes one request in several spellings.
import { RawJson } from "../../json/raw-json.js";
import { textOf } from "../../json/values.js";

const NOTHING = new RawJson("{}");
/** Gemini writes these numbers as text. */
const COUNTS = /^(min|max)(Items|Length|Properties)$/;

/** A request to count tokens may wrap a whole request. */
export const unwrapped = (request: RawJson): RawJson =>
  camelCased(request.get("generateContentRequest") ?? request);

export const callingConfigOf = (request: RawJson): RawJson =>
  camelCased(camelCased(request.get("toolConfig")).get("functionCallingConfig"));

/** Gemini takes a lone object for a list of one. */
export const listOf = (raw: RawJson | undefined): RawJson[] =>
  (raw?.kind === "object" ? [raw] : (raw?.elements() ?? [])).map(camelCased);

/** Gemini takes each name in either spelling, and Google's Python client mixes them. */
export function camelCased(object: RawJson | undefined): RawJson {
  if (!object) return NOTHING;
  const members = object.members();
  if (![...members.keys()].some((name) => name.includes("_"))) return object;
  const camel = (name: string): string =>
    name.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
  return RawJson.object(new Map(Array.from(members, ([name, value]) => [camel(name), value])));
}

/** From Gemini's own form of a schema, whose types are in capitals. */
export function jsonSchemaOf(given: RawJson | undefined): RawJson | undefined {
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
