import { type Command, Option } from "commander";
import * as z from "zod";
import { BadInputError } from "../../errors/bad-input.js";
import { nearest } from "../../errors/nearest.js";

/** One of Agent Lightning's `key=value` settings, and the ordinary flag for the same thing. */
export interface Setting {
  /** Such as `--port <port>`. */
  flag: string;
  help: string;
  /** Reads the text, and gives the default for undefined. */
  schema: z.ZodType;
  env?: string;
}

export type Settings = Record<string, Setting>;
export type SettingValues<Table extends Settings> = {
  [Name in keyof Table]: z.output<Table[Name]["schema"]>;
};

/** Hydra's marks for adding or overriding a key make no difference here. */
const ASSIGNMENT = /^\+{0,2}([^=]+)=(.*)$/s;

/** `${oc.env:NAME}`, or `${oc.env:NAME,DEFAULT}`. */
const VARIABLE = /\$\{\s*oc\.env:\s*(\w+)\s*(?:,\s*([^}]*?)\s*)?\}/g;

export function addSettings(command: Command, table: Settings): Command {
  for (const [name, { flag, help, schema, env }] of Object.entries(table)) {
    const fallback = schema.safeParse(undefined).data;
    const note = fallback === undefined || fallback === "" ? `${name}=` : `${name}=${fallback}`;
    const option = new Option(flag, `${help} (${note})`);
    command.addOption(env ? option.env(env) : option);
  }
  return command.argument("[key=value...]", "settings as Agent Lightning takes them, shown beside each flag");
}

/** A repeated setting's last value wins, and a setting wins over its flag. `null` stands for the default. */
export function readSettings<Table extends Settings>(command: Command, table: Table): SettingValues<Table> {
  const given = assignmentsIn(command.args, Object.keys(table));
  const values = Object.entries(table).map(([name, { flag, schema }]) => {
    const option = new Option(flag);
    const text = given.has(name) ? given.get(name) : command.getOptionValue(option.attributeName());
    const result = schema.safeParse(text);
    if (result.success) return [name, result.data];
    const shown = given.has(name) ? `${name}=${text}` : `${option.long} ${text}`;
    throw new BadInputError(`Cannot use ${shown}. ${z.prettifyError(result.error).replace(/^✖ /, "")}.`);
  });
  return Object.fromEntries(values);
}

function assignmentsIn(args: readonly string[], names: readonly string[]): Map<string, string | undefined> {
  const given = new Map<string, string | undefined>();
  for (const [position, arg] of args.entries()) {
    const [, name, text = ""] = ASSIGNMENT.exec(arg) ?? [];
    // Not quoted back, because it may be a key that has lost its name.
    if (name === undefined) throw new BadInputError(`Setting ${position + 1} is not of the form key=value.`);
    // These only tell Hydra where to put its own files.
    if (/^hydra[./]/.test(name)) continue;
    if (!names.includes(name)) {
      throw new BadInputError(`There is no setting "${name}". Did you mean "${nearest(name, names)}"?`);
    }
    given.set(name, text === "null" ? undefined : withVariables(name, unquoted(text)));
  }
  return given;
}

const unquoted = (text: string): string => text.replace(/^(["'])(.*)\1$/s, "$2");

/** Fills in each variable as OmegaConf does, which keeps a key off the command line. */
function withVariables(name: string, text: string): string | undefined {
  let isNull = false;
  const filled = text.replace(VARIABLE, (whole: string, variable: string, fallback: string | undefined) => {
    const value = process.env[variable];
    if (value !== undefined) return value;
    if (fallback === undefined)
      throw new BadInputError(`Cannot use ${name}=${whole}: ${variable} is not set.`);
    isNull = fallback === "null" && whole === text;
    return unquoted(fallback);
  });
  return isNull ? undefined : filled;
}
