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

export const counted = (count: number, noun: string, plural = `${noun}s`): string =>
  `${count.toLocaleString("en-US")} ${count === 1 ? noun : plural}`;

/** `850ms`, `12.3s`, `4m 05s` or `2h 07m`. */
export function formatDuration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)}ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)}s`;
  const seconds = Math.round(ms / 1000);
  const [amount, large, small] = seconds < 3600 ? [seconds, "m", "s"] : [Math.round(seconds / 60), "h", "m"];
  return `${Math.floor(amount / 60)}${large} ${String(amount % 60).padStart(2, "0")}${small}`;
}
