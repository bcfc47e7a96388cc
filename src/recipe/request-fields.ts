// `--request`: fields to set in each request that the model server gets. Null removes one.
import { BadValueError } from "../errors/bad-value.js";
import { parseOrUndefined, RawJson } from "../json/raw-json.js";
import { type RuleOption, textOf } from "./option.js";

type Fields = Record<string, unknown>;

/** The agent could not read an answer in another form than it asked for. */
const OWN_FIELD = "stream";
const OWN_FIELD_WORDS = `"${OWN_FIELD}" is the agent's to choose.`;

function withField(given: string, earlier: Fields = {}): Fields {
  const [, name, json] = /^([^=\s]+)=(.*)$/s.exec(given) ?? [];
  if (name === undefined) throw new BadValueError("Use FIELD=JSON to set a field, or FIELD= to remove it.");
  if (name === OWN_FIELD) throw new BadValueError(OWN_FIELD_WORDS);
  try {
    return { ...earlier, [name]: json ? JSON.parse(json) : null };
  } catch {
    throw new BadValueError(`The value of ${name} is not JSON. Text needs double quotes: '${name}="text"'.`);
  }
}

/** A recipe file keeps every value as text. Text that is JSON, such as `false` or `0.5`, is read as that. */
function typed(data: unknown): unknown {
  if (typeof data === "string") return (parseOrUndefined(data) ?? RawJson.of(data)).value();
  if (Array.isArray(data)) return data.map(typed);
  if (typeof data !== "object" || data === null) return data;
  return Object.fromEntries(Object.entries(data).map(([name, member]) => [name, typed(member)]));
}

function assignmentsOf(data: unknown): string[] {
  if (typeof data !== "object" || data === null || Array.isArray(data))
    return [data].flat().map((item) => textOf(item, "a mapping of fields to values"));
  return Object.entries(data).map(
    ([name, value]) => `${name}=${value === "" ? "" : JSON.stringify(typed(value))}`,
  );
}

export const requestOption: RuleOption<Fields> = {
  value: "<FIELD=JSON>",
  help: "set this field in each request; FIELD= removes it",
  fromText: withField,
  fromData: (data) => assignmentsOf(data).reduce<Fields>((fields, given) => withField(given, fields), {}),
  schema: (z) =>
    z.record(z.string().min(1), z.unknown()).refine((fields) => !(OWN_FIELD in fields), OWN_FIELD_WORDS),
};
