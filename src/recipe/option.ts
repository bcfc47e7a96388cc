// What an entry of a table of options is, and the usual kinds. `reins exec` loads this, so zod is only a type here.
import type * as Zod from "zod";
import { BadValueError } from "../errors/bad-value.js";
import { parseCount, parseDuration, parseNumber, parseSize, parseUrl } from "./quantities.js";

/** One option. Its key is that of a recipe file, and also names its flag and its option of `reins/run`. */
export interface Option<Value> {
  /** What stands for its value in the help, such as `<count>`. A switch has none. */
  value?: string;
  help: string;
  /** The help of a `--no-` flag, if a switch has one. */
  negation?: string;
  /** One use of its flag. Throws `BadValueError`. */
  fromText(text: string, earlier?: Value): Value;
  /** A value from a file or a program. Throws `BadValueError`. */
  fromData(data: unknown): Value;
  /** What a resume compares, with undefined for nothing. Default: its value, unless that is false. */
  describe?(value: Value | undefined, others: Readonly<Record<string, unknown>>): unknown;
  /** A Job's template says everything for itself, but for the recipe's options that have this. */
  isForJobs?: boolean;
}

/** Passed in, so that `exec` need not load zod. To pass all of zod would put all of it in the command's bundle. */
type SchemaMakers = Pick<
  typeof Zod,
  "boolean" | "enum" | "int" | "number" | "record" | "string" | "unknown" | "url"
>;

/** An option that a request to a gateway can hold. */
export type RuleOption<Value> = Option<Value> & { schema(z: SchemaMakers): Zod.ZodType<Value> };

export type OptionTable = Record<string, Option<unknown>>;
export type OptionValues<Table extends OptionTable> = {
  [Key in keyof Table]?: ReturnType<Table[Key]["fromText"]>;
};

export const flagOf = (key: string): string => `--${key.replaceAll("_", "-")}`;
export const keysOf = <Table extends OptionTable>(table: Table): (keyof Table & string)[] =>
  Object.keys(table);

/** For an option that cannot change a result. It is left out of the digest, and may differ when a run is resumed. */
export const neutral = <Kind extends Option<unknown>>(option: Kind): Kind => ({
  ...option,
  describe: () => undefined,
});

/** The options' values as a resume compares them, in the table's order. */
export function describeOptions(
  table: OptionTable,
  values: Readonly<Record<string, unknown>>,
): Record<string, unknown> {
  const entries = Object.entries(table).map(([key, { describe }]) => [
    key,
    describe ? describe(values[key], values) : values[key] === false ? undefined : values[key],
  ]);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

export function textOf(data: unknown, wanted = "one value, not a list or a mapping"): string {
  if (typeof data === "string" || typeof data === "number") return String(data);
  throw new BadValueError(`Give ${wanted}.`);
}

const textsOf = (data: unknown, wanted: string): string[] =>
  [data].flat().map((item) => textOf(item, wanted));

export function one<Value>(value: string, help: string, parse: (text: string) => Value): Option<Value> {
  return { value, help, fromText: (given) => parse(given), fromData: (data) => parse(textOf(data)) };
}

export const text = (value: string, help: string): Option<string> => one(value, help, (given) => given);
/** In milliseconds. */
export const duration = (help: string): Option<number> => one("<duration>", help, parseDuration);
/** In bytes. */
export const size = (help: string): Option<number> => one("<size>", help, parseSize);

export const url = (help: string): RuleOption<string> => ({
  ...one("<url>", help, parseUrl),
  schema: (z) => z.url({ protocol: /^https?$/ }),
});

export const count = (help: string, least = 1, most = Number.MAX_SAFE_INTEGER): RuleOption<number> => ({
  ...one("<count>", help, parseCount(least, most)),
  schema: (z) => z.int().min(least).max(most),
});

export const number = (help: string, least = -Infinity, most = Infinity): RuleOption<number> => ({
  ...one("<number>", help, parseNumber(least, most)),
  schema: (z) => (most < Infinity ? z.number().max(most) : z.number()).min(least),
});

export function choice<const Word extends string>(
  value: string,
  help: string,
  words: readonly Word[],
): RuleOption<Word> {
  function parse(given: string): Word {
    const word = words.find((candidate) => candidate === given.toLowerCase());
    if (word === undefined) throw new BadValueError(`Allowed choices are ${words.join(", ")}.`);
    return word;
  }
  return { ...one(value, `${help}: ${words.join(", ")}`, parse), schema: (z) => z.enum(words) };
}

export function toggle(help: string): RuleOption<boolean> {
  function fromData(data: unknown): boolean {
    if (/^(true|yes|on)$/i.test(String(data))) return true;
    if (/^(false|no|off)$/i.test(String(data))) return false;
    throw new BadValueError("Use true or false.");
  }
  return { help, fromText: () => true, fromData, schema: (z) => z.boolean() };
}

/** Its flag has commas between the parts. A file may give them as a list. */
export function joined<Value>(
  value: string,
  help: string,
  wanted: string,
  parse: (text: string) => Value,
): Option<Value> {
  return { ...one(value, help, parse), fromData: (data) => parse(textsOf(data, wanted).join()) };
}

/** Its flag may be repeated. A file gives a list, or one value. */
export function many(
  value: string,
  help: string,
  parse = (given: string) => [given],
): Option<readonly string[]> {
  return {
    value,
    help,
    fromText: (given, earlier = []) => [...earlier, ...parse(given)],
    fromData: (data) => textsOf(data, "a list of values").flatMap((item) => parse(item)),
  };
}

/** For an option whose flag is `NAME=VALUE`, a file gives a mapping, or a list of those. */
export function assignmentsIn(data: unknown): string[] {
  const isMapping = typeof data === "object" && data !== null && !Array.isArray(data);
  if (!isMapping) return textsOf(data, "a mapping of names to values");
  return Object.entries(data).map(
    ([name, item]) => `${name}=${textOf(item, `${name} one value, in quotes if it has braces`)}`,
  );
}
