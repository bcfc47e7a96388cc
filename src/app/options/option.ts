import { InvalidArgumentError } from "commander";

/** One long option, which is also a key of a recipe file. */
export interface OptionKind<Value> {
  /** What stands for its value in the help, such as `<count>`. A switch has none. */
  value?: string;
  help: string;
  /** The help of a `--no-` flag, if a switch has one. */
  negation?: string;
  /** One use of its flag. Throws `InvalidArgumentError`. */
  fromText(text: string, earlier?: Value): Value;
  /** A value from a file or a program. Throws `InvalidArgumentError`. */
  fromData(data: unknown): Value;
}

export type OptionTable = Record<string, OptionKind<unknown>>;
export type OptionValues<Table extends OptionTable> = {
  [Key in keyof Table]?: ReturnType<Table[Key]["fromText"]>;
};

export function textOf(data: unknown, wanted = "one value, not a list or a mapping"): string {
  if (typeof data === "string" || typeof data === "number") return String(data);
  throw new InvalidArgumentError(`Give ${wanted}.`);
}

export function one<Value>(value: string, help: string, parse: (text: string) => Value): OptionKind<Value> {
  return { value, help, fromText: (given) => parse(given), fromData: (data) => parse(textOf(data)) };
}

export const text = (value: string, help: string): OptionKind<string> => one(value, help, (given) => given);

export function choice<const Word extends string>(
  value: string,
  help: string,
  words: readonly Word[],
): OptionKind<Word> {
  return one(value, `${help}: ${words.join(", ")}`, (given) => {
    const word = words.find((candidate) => candidate === given.toLowerCase());
    if (word === undefined) throw new InvalidArgumentError(`Allowed choices are ${words.join(", ")}.`);
    return word;
  });
}

/** Its flag may be repeated. A file gives a list, or one value. */
export function many<Item>(value: string, help: string, parse: (text: string) => Item[]): OptionKind<Item[]> {
  return {
    value,
    help,
    fromText: (given, earlier = []) => [...earlier, ...parse(given)],
    fromData: (data) => [data].flat().flatMap((item) => parse(textOf(item, "a list of values"))),
  };
}

/** Each flag is `NAME=VALUE`. A file gives a mapping, or a list of those. */
export function pairs<Item>(
  value: string,
  help: string,
  parse: (text: string) => [string, Item],
): OptionKind<Record<string, Item>> {
  return {
    value,
    help,
    fromText: (given, earlier) => ({ ...earlier, ...Object.fromEntries([parse(given)]) }),
    fromData: (data) => Object.fromEntries(assignmentsIn(data).map(parse)),
  };
}

export function assignmentsIn(data: unknown): string[] {
  const isMapping = typeof data === "object" && data !== null && !Array.isArray(data);
  if (!isMapping) return [data].flat().map((item) => textOf(item, "a mapping of names to values"));
  return Object.entries(data).map(
    ([name, item]) => `${name}=${textOf(item, `${name} one value, in quotes if it has braces`)}`,
  );
}

export function toggle(help: string): OptionKind<boolean> {
  const fromData = (data: unknown): boolean => {
    if (/^(true|yes|on)$/i.test(String(data))) return true;
    if (/^(false|no|off)$/i.test(String(data))) return false;
    throw new InvalidArgumentError("Use true or false.");
  };
  return { help, fromText: () => true, fromData };
}
