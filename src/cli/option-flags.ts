import { type Command, Option } from "commander";
import type { OptionTable, OptionValues } from "../app/options/option.js";

const SHORT_FLAGS: Record<string, string> = { jobs: "-j, " };

const flagOf = (key: string): string => `--${key.replaceAll("_", "-")}`;

/** Adds those of the table's options that the command does not have yet. */
export function addOptions(command: Command, table: OptionTable, keys = Object.keys(table)): Command {
  for (const key of keys) {
    const kind = table[key];
    if (!kind || command.options.some(({ long }) => long === flagOf(key))) continue;
    const option = new Option(
      `${SHORT_FLAGS[key] ?? ""}${flagOf(key)} ${kind.value ?? ""}`.trim(),
      kind.help,
    );
    command.addOption(kind.value ? option.argParser(kind.fromText) : option);
    if (kind.negation) command.option(flagOf(`no_${key}`), kind.negation);
  }
  return command;
}

/** Only those that were given. */
export function optionsGiven<Table extends OptionTable>(flags: object, table: Table): OptionValues<Table> {
  const values = Object.keys(table).map((key) => [
    key,
    Reflect.get(flags, new Option(flagOf(key)).attributeName()),
  ]);
  return Object.fromEntries(values.filter(([, value]) => value !== undefined));
}
