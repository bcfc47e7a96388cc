import { stripVTControlCharacters } from "node:util";

/** Text from a task or an agent, made unable to steer a terminal. Line breaks and tabs stay. */
export const printable = (text: string): string =>
  stripVTControlCharacters(text)
    .replaceAll("\r\n", "\n")
    .replace(/[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu, "\ufffd");

/** As `printable`, on one line of at most that many characters. */
export function printableLine(text: string, lengthMax = 200): string {
  const line = printable(text.slice(0, 8 * lengthMax))
    .replace(/\s+/g, " ")
    .trim();
  return line.length > lengthMax ? `${line.slice(0, lengthMax - 1)}…` : line;
}

/** The end of a log, as printable lines that are not blank. */
export const lastLines = (text: string, count: number): string[] =>
  printable(text)
    .split("\n")
    .filter((line) => line.trim() !== "")
    .slice(-count);
