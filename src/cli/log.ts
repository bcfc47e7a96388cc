import { type Logger, pino } from "pino";
import { BadInputError } from "../errors/bad-input.js";
import { printable } from "./printable.js";

const LEVELS = ["debug", "info", "warn", "error", "silent"];

/** The log of a long-lived command, on stderr: JSON lines, or plain ones on a terminal. */
export function createLog(): Logger {
  const level = process.env.REINS_LOG?.toLowerCase() || "info";
  if (!LEVELS.includes(level)) throw new BadInputError(`REINS_LOG must be one of ${LEVELS.join(", ")}.`);
  // A log that nobody reads any more is no reason to stop working.
  process.stderr.on("error", () => {});
  const write = (line: string): void => void process.stderr.write(process.stderr.isTTY ? plain(line) : line);
  const formatters = { level: (label: string): object => ({ level: label }) };
  return pino({ level, base: null, formatters, timestamp: pino.stdTimeFunctions.isoTime }, { write });
}

function plain(line: string): string {
  const { time, level, msg, err, ...fields } = JSON.parse(line);
  const details = Object.entries({ ...fields, error: err?.message })
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => ` ${name}=${JSON.stringify(value)}`);
  const mark = level === "info" ? "" : `${level}: `;
  return printable(`${new Date(time).toTimeString().slice(0, 8)} ${mark}${msg}${details.join("")}\n`);
}
