// Parquet's values as JSON, with nothing lost. The library would round decimals and times.
import type { SchemaElement } from "hyparquet";
import { DEFAULT_PARSERS } from "hyparquet/src/convert.js";
import { RawJson } from "../json/raw-json.js";

const NANOSECONDS = { MILLIS: 1_000_000n, MICROS: 1000n, NANOS: 1n };
const SECOND = 1_000_000_000n;
const strictUtf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

export const PARSERS: typeof DEFAULT_PARSERS = {
  ...DEFAULT_PARSERS,
  dateFromDays: (days) => DEFAULT_PARSERS.dateFromDays(days).toISOString().split("T")[0],
  timestampFromMilliseconds: (count) => isoText(count * NANOSECONDS.MILLIS),
  timestampFromMicroseconds: (count) => isoText(count * NANOSECONDS.MICROS),
  timestampFromNanoseconds: isoText,
  stringFromBytes: (bytes) => bytes && strictUtf8.decode(bytes),
  jsonFromBytes: (bytes) => bytes && RawJson.parse(Buffer.from(bytes).toString()).finite(),
};

/** The library makes a map's key of it with `toString`. */
class JsonNumber extends RawJson {
  override toString(): string {
    return this.text;
  }
}

/** The column as the library is to decode it. */
export const withRawDecimals = (element: SchemaElement): SchemaElement =>
  element.converted_type === "DECIMAL" ? { ...element, converted_type: undefined } : element;

/** What the library has decoded, as Python would print it. */
export function exactly(value: unknown, element: SchemaElement): unknown {
  const { type, converted_type: converted, logical_type: logical } = element;
  if (logical?.type === "DECIMAL") return decimalOf(value, logical.scale);
  if (converted === "DECIMAL") return decimalOf(value, element.scale ?? 0);
  if (type === "DOUBLE" || type === "FLOAT" || logical?.type === "FLOAT16") return floatOf(value as number);
  if (logical?.type === "TIME") return timeOf(value, logical.unit);
  if (converted === "TIME_MILLIS" || converted === "TIME_MICROS")
    return timeOf(value, converted === "TIME_MILLIS" ? "MILLIS" : "MICROS");
  const isUtc = logical?.type === "TIMESTAMP" ? logical.isAdjustedToUTC : converted?.startsWith("TIMESTAMP");
  return isUtc ? `${value}Z` : value;
}

function decimalOf(value: unknown, scale: number): RawJson {
  const whole =
    value instanceof Uint8Array
      ? BigInt.asIntN(value.length * 8, BigInt(`0x0${Buffer.from(value).toString("hex")}`))
      : BigInt(value as number);
  const digits = String(whole < 0n ? -whole : whole).padStart(scale + 1, "0");
  const text = scale > 0 ? `${digits.slice(0, -scale)}.${digits.slice(-scale)}` : digits;
  return new JsonNumber(whole < 0n ? `-${text}` : text);
}

/** JSON has no NaN, which pandas uses for a missing value. Python and JavaScript read 1e999 as infinity. */
function floatOf(value: number): RawJson {
  if (Number.isNaN(value)) return new JsonNumber("null");
  const text = Object.is(value, -0) ? "-0" : String(value);
  return new JsonNumber(text.replace("Infinity", "1e999").replace(/^-?\d+$/, "$&.0"));
}

const timeOf = (count: unknown, unit: keyof typeof NANOSECONDS): string | undefined =>
  isoText(BigInt(count as number) * NANOSECONDS[unit]).split("T")[1];

/** With no zone, and with as many digits as Python's `isoformat` gives. */
function isoText(nanoseconds: bigint): string {
  const fraction = ((nanoseconds % SECOND) + SECOND) % SECOND;
  const whole = new Date(Number((nanoseconds - fraction) / NANOSECONDS.MILLIS)).toISOString().slice(0, -5);
  return fraction === 0n ? whole : `${whole}.${String(fraction).padStart(9, "0").replace(/000$/, "")}`;
}
