import { BadValueError } from "../errors/bad-value.js";

const MS_PER_UNIT: Record<string, number> = {
  ms: 1,
  "": 1000,
  s: 1000,
  m: 60_000,
  h: 3_600_000,
  d: 86_400_000,
};
const QUANTITY = /^(\d+\.?\d*|\.\d+)\s*([a-z]*)$/;

function measure(text: string, scaleOf: (unit: string) => number | undefined): number {
  const [, amount, unit = ""] = QUANTITY.exec(text.trim().toLowerCase()) ?? [];
  return Math.ceil(Number(amount) * (scaleOf(unit) ?? Number.NaN));
}

/** NaN unless the text is a duration. */
export const millisecondsIn = (text: string): number => measure(text, (unit) => MS_PER_UNIT[unit]);

export const DURATION_HINT = "Use a duration such as 200ms, 90s, 5m or 2h";

/** Returns milliseconds. */
export function parseDuration(text: string): number {
  const ms = millisecondsIn(text);
  if (!Number.isSafeInteger(ms)) throw new BadValueError(`${DURATION_HINT}.`);
  return ms;
}

/** Returns bytes. */
export function parseSize(text: string): number {
  const bytes = measure(text, (unit) => {
    const power = ["", "k", "m", "g", "t"].indexOf(unit.replace(/i?b$/, ""));
    return power < 0 ? undefined : 1024 ** power;
  });
  if (!Number.isSafeInteger(bytes) || bytes === 0) {
    throw new BadValueError("Use a size above zero, such as 512K, 100M or 2G.");
  }
  return bytes;
}

export function parseCount(least: number, most = Number.MAX_SAFE_INTEGER): (text: string) => number {
  const range = most === Number.MAX_SAFE_INTEGER ? `of at least ${least}` : `from ${least} to ${most}`;
  return (text) => {
    const count = /^\d+$/.test(text) ? Number(text) : Number.NaN;
    if (!(count >= least && count <= most)) throw new BadValueError(`Use a whole number ${range}.`);
    return count;
  };
}

export function parseUrl(text: string): string {
  if (/^https?:\/\//i.test(text) && URL.canParse(text)) return text;
  throw new BadValueError("Use a URL that starts with http:// or https://.");
}

export function parseNumber(least = -Infinity, most = Infinity): (text: string) => number {
  const range =
    most < Infinity ? ` from ${least} to ${most}` : least > -Infinity ? ` of at least ${least}` : "";
  return (text) => {
    const number = Number(text.trim() || Number.NaN);
    if (Number.isFinite(number) && number >= least && number <= most) return number;
    throw new BadValueError(`Use a number${range}, such as 0.5.`);
  };
}
