import { BadValueError } from "../errors/bad-value.js";

export type NamedCommands = ReadonlyMap<string, string[]>;

const QUOTED = /"([^"]*)"|'([^']*)'/g;
const WORD = /(?:"[^"]*"|'[^']*'|[^\s"'])+/g;
/** What only a shell could mean. Single quotes hide all of it, and double quotes all but expansions. */
const SHELL_SYNTAX = process.platform === "win32" ? /[|&<>%]/ : /[|&;<>()$`*?~\\\n]|^\s*\w+=/;

/** Collects a repeated `NAME=COMMAND` flag. */
export function parseNamedCommand(text: string, earlier: NamedCommands = new Map()): NamedCommands {
  const [, name, line] = /^([^\s=]+)=(.*\S.*)$/s.exec(text) ?? [];
  if (!name || !line) throw new BadValueError("Use NAME=COMMAND, such as solver='node agent.js'.");
  return new Map([...earlier, [name, commandOf(line)]]);
}

/** Plain words run as they are, so that the outcome is the program's own and placeholders are safe. */
export function commandOf(line: string): string[] {
  const syntax = line.replace(QUOTED, (_, doubleQuoted = "") => doubleQuoted.replace(/[^$`\\]/g, ""));
  if (SHELL_SYNTAX.test(syntax))
    return process.platform === "win32" ? ["cmd", "/d", "/c", line] : ["sh", "-c", line];
  if (/["']/.test(syntax)) throw new BadValueError("A quote is never closed.");
  return Array.from(line.match(WORD) ?? [], (word) => word.replace(QUOTED, "$1$2"));
}
