import { type Command, Option } from "commander";
import { flagOf, type OptionTable, type OptionValues } from "../recipe/option.js";

const SHORT_FLAGS: Record<string, string> = { jobs: "-j, " };

/** Adds those of the options that the command does not have yet. */
export function addOptions(command: Command, ...tables: OptionTable[]): Command {
  for (const [key, kind] of tables.flatMap((table) => Object.entries(table))) {
    if (command.options.some(({ long }) => long === flagOf(key))) continue;
    const option = new Option(
      `${SHORT_FLAGS[key] ?? ""}${flagOf(key)} ${kind.value ?? ""}`.trim(),
      kind.help,
    );
    command.addOption(kind.value ? option.argParser(kind.fromText) : option);
    if (kind.negation) command.option(flagOf(`no_${key}`), kind.negation);
  }
  return command;
}

export const pick = <Table extends OptionTable, Key extends keyof Table>(
  table: Table,
  ...keys: Key[]
): Pick<Table, Key> => Object.fromEntries(keys.map((key) => [key, table[key]])) as Pick<Table, Key>;

/** Only those that were given. */
export function optionsGiven<Table extends OptionTable>(flags: object, table: Table): OptionValues<Table> {
  const values = Object.keys(table).map((key) => [
    key,
    Reflect.get(flags, new Option(flagOf(key)).attributeName()),
  ]);
  return Object.fromEntries(values.filter(([, value]) => value !== undefined));
}
