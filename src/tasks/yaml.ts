import {
  CORE_SCHEMA,
  defineMappingTag,
  defineScalarTag,
  defineSequenceTag,
  FAILSAFE_SCHEMA,
  loadAll,
  mergeTag,
  NOT_RESOLVED,
  type ScalarTagDefinition,
  type Schema,
  type TagDefinition,
  YAMLException,
} from "js-yaml";
import { RawJson } from "../json/raw-json.js";
import { TaskFileError } from "./task-text.js";

/** With each alias written out. Enough for every task of a file to share a long prompt. */
const LENGTH_MAX = 256 * 2 ** 20;
/** Few enough that anchors which multiply each other are refused at once. */
const VALUES_MAX = 10_000_000;
const JSON_NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?$/i;

/** A number, a boolean or null. As a key, it is the text that was written. */
class Typed extends RawJson {
  constructor(
    json: string,
    readonly source: string,
  ) {
    super(json);
  }
}

/** Digits stay as written. What JSON cannot spell, such as 007, was more likely a name than a number. */
const asWritten = (tag: ScalarTagDefinition): ScalarTagDefinition => ({
  ...tag,
  resolve(source, ...rest) {
    const value = tag.resolve(source, ...rest);
    if (value === NOT_RESOLVED || typeof value === "string") return value;
    if (typeof value !== "number") return new Typed(String(value), source);
    return JSON_NUMBER.test(source) ? new Typed(source, source) : source;
  },
});

const keyOf = (key: unknown): unknown => (key instanceof Typed ? key.source : key);
const identify = (): boolean => false;

/** An unquoted `{{field}}` is a mapping with a mapping for a key. With `isLenient`, that is the reader's to explain. */
const mapping = (name: string, isLenient: boolean): TagDefinition =>
  defineMappingTag<Map<unknown, unknown>>(name, {
    matchByTagPrefix: name === "",
    create: () => new Map(),
    addPair(map, key, value) {
      const isText = typeof keyOf(key) === "string";
      map.set(isText ? keyOf(key) : "", value);
      return isText || isLenient ? "" : "a key is a list or a mapping";
    },
    has: (map, key) => map.has(keyOf(key)),
    keys: (map) => map.keys(),
    get: (map, key) => map.get(key),
    identify,
  });

const schemaOf = (isText: boolean): Schema =>
  FAILSAFE_SCHEMA.withTags(
    CORE_SCHEMA.tags.flatMap((tag) => (tag.nodeKind === "scalar" && !isText ? asWritten(tag) : [])),
    mergeTag,
    mapping("tag:yaml.org,2002:map", isText),
    // Any other tag, such as Python's, is passed over.
    mapping("", isText),
    defineScalarTag("", { matchByTagPrefix: true, resolve: (source) => source, identify }),
    defineSequenceTag<unknown[]>("", {
      matchByTagPrefix: true,
      create: () => [],
      addItem: (list, item) => void list.push(item),
      identify,
    }),
  );

/** Each document as JSON. It is YAML 1.2 whatever the file says, so `no` is a word. Scalars may all stay text. */
export function yamlDocuments(text: string, scalars: "typed" | "text" = "typed"): RawJson[] {
  try {
    const documents = loadAll(text, { schema: schemaOf(scalars === "text"), maxTotalMergeKeys: VALUES_MAX });
    requireFinite(documents);
    return documents.map(RawJson.of).filter(({ kind }) => kind !== "null");
  } catch (cause) {
    const [reason = ""] = (cause as Error).message.split("\n");
    throw new TaskFileError(
      `is not valid YAML (${reason.replace(/ \((\d+):(\d+)\)$/, " at line $1, column $2")})${hintFor(cause)}`,
      { cause },
    );
  }
}

/** These look like spaces, so the parser's own words would puzzle. */
function hintFor(error: unknown): string {
  const { buffer = "", position = 0 } = (error instanceof YAMLException && error.mark) || {};
  const near = buffer.slice(Math.max(0, position - 200), position + 1);
  if (/^ *\t/m.test(near)) return ". Indent with spaces, not tabs";
  return near.includes("\u00a0") ? ". It has a no-break space near there" : "";
}

/** An alias takes no room until it is written out. One that leads to itself overflows the stack. */
function requireFinite(documents: unknown[]): void {
  let [values, length] = [0, 0];
  function count(value: unknown): void {
    if (++values > VALUES_MAX || length > LENGTH_MAX)
      throw new Error("with its aliases written out, it has over 10,000,000 values or 256 MiB");
    if (value instanceof Map) for (const key of value.keys()) length += key.length;
    if (value instanceof Map || Array.isArray(value)) value.forEach(count);
    else length += (value instanceof Typed ? value.text : String(value)).length;
  }
  count(documents);
}
