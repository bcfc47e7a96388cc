import { RawJson } from "../../../json/raw-json.js";
import { braceFormat, fixed, percentFormat } from "./python-format.js";
import { pythonStr } from "./python-repr.js";

export type PythonFunction = (
  receiver: RawJson,
  args: RawJson[],
  named: ReadonlyMap<string, RawJson>,
) => string | number;

const urlQuoted = (value: RawJson | string): string =>
  encodeURIComponent(typeof value === "string" ? value : pythonStr(value)).replace(
    /[!'()*]/g,
    (character) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`,
  );

/** Jinja2's filters that MiniJinja lacks, or in which it would print a value in its own way. */
export const PYTHON_FILTERS: Record<string, PythonFunction> = {
  format: (text, args, named) => percentFormat(pythonStr(text), named.size > 0 ? [RawJson.of(named)] : args),
  // MiniJinja's own starts a word after any punctuation: "It'S".
  title: (text) =>
    pythonStr(text).replace(
      /([^-\s({[<])([^-\s({[<]*)/gu,
      (_, first, rest) => first.toUpperCase() + rest.toLowerCase(),
    ),
  round(value, [digits, method], named) {
    const precision = Number((digits ?? named.get("precision"))?.text ?? 0);
    if (method || named.has("method") || precision < 0)
      throw new Error("round takes no method or negative precision");
    return fixed(Number(value.text), precision);
  },
  urlencode(value) {
    if (value.kind !== "object" && value.kind !== "array") return urlQuoted(value).replaceAll("%2F", "/");
    const pairs = [...value.members(), ...value.elements().map((pair) => pair.elements())];
    if (pairs.some((pair) => pair.length !== 2)) throw new Error("urlencode takes text, an object or pairs");
    return pairs.map((pair) => pair.map(urlQuoted).join("=").replaceAll("%20", "+")).join("&");
  },
  join(value, args, named) {
    const [separator = named.get("d"), attribute = named.get("attribute")] = args;
    const path = attribute ? pythonStr(attribute).split(".") : [];
    if (!["array", "object", "string"].includes(value.kind))
      throw new Error(`cannot join ${pythonStr(value)}`);
    const texts = value.kind === "string" ? [...value.asText()] : [...value.members().keys()];
    const parts = [...texts.map((text) => RawJson.of(text)), ...value.elements()].map((part) =>
      part.get(...path),
    );
    return parts.map((part) => (part ? pythonStr(part) : "")).join(separator ? pythonStr(separator) : "");
  },
};

/** Methods of Python's strings that MiniJinja lacks. */
export const PYTHON_METHODS: Record<string, PythonFunction> = {
  format: (text, args, named) => braceFormat(pythonStr(text), args, named),
};
