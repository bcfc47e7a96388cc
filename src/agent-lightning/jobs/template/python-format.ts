import type { RawJson } from "../../../json/raw-json.js";
import { pythonRepr, pythonStr } from "./python-repr.js";

const PERCENT_FIELD = /%(?:\((\w*)\))?([-+0]*)(\d*)(\.\d+)?(.?)/gsu;
const BRACE_FIELD = /\{\{|\}\}|\{([^{}:]*)(?::([^{}]*))?\}|[{}]/g;
const SPEC = /^(?:(.)?([<>^]))?(\+)?(0)?(\d*)(?:\.(\d+))?([sdfx]?)$/su;

/** Python's `text % values`. */
export function percentFormat(text: string, values: RawJson[]): string {
  const left = [...values];
  const named = values.length === 1 && values[0]?.kind === "object" ? values[0].members() : undefined;
  const result = text.replace(PERCENT_FIELD, (field, name, flags: string, width, precision = "", type) => {
    if (field === "%%") return "%";
    const value = name === undefined ? left.shift() : named?.get(name);
    if (value === undefined) throw new Error(`no value is given for ${field}`);
    if (type === "s" || type === "r") {
      const shown = type === "s" ? pythonStr(value) : pythonRepr(value);
      return formatted(shown, `${flags.includes("-") ? "<" : ">"}${width}${precision}`, field);
    }
    const [align, zero] = flags.includes("-") ? ["<", ""] : ["", flags.includes("0") ? "0" : ""];
    const spec = `${align}${flags.includes("+") ? "+" : ""}${zero}${width}${precision}`;
    const number = numberIn(value, field);
    if (type === "d" || type === "i")
      return formatted(typeof number === "bigint" ? number : BigInt(Math.trunc(number)), `${spec}d`, field);
    return formatted(number, spec + (type || "?"), field);
  });
  if (left.length > 0 && !named) throw new Error(`"${text.slice(0, 100)}" is given too many values`);
  return result;
}

/** Python's `text.format(*values, **named)`. */
export function braceFormat(text: string, values: RawJson[], named: ReadonlyMap<string, RawJson>): string {
  let next = 0;
  return text.replace(BRACE_FIELD, (field, name: string | undefined, spec: string | undefined) => {
    if (field === "{{" || field === "}}") return field.charAt(0);
    if (name === undefined || /\W/.test(name)) throw unsupported(field);
    const value = /^\d*$/.test(name) ? values[name ? Number(name) : next++] : named.get(name);
    if (value === undefined) throw new Error(`no value is given for ${field}`);
    if (!spec) return pythonStr(value);
    return formatted(value.kind === "string" ? value.asText() : numberIn(value, field), spec, field);
  });
}

/** Python's `format(value, spec)`, in which a `bigint` is an integer and a `number` is a float. */
function formatted(value: string | bigint | number, spec: string, field: string): string {
  const [isKnown, fill, align, plus = "", zero, width, precision, type] = SPEC.exec(spec) ?? [];
  const [isText, isWhole] = [typeof value === "string", typeof value === "bigint" && !precision];
  let body: string;
  if (isText && isKnown && (type === "" || type === "s")) {
    body = [...(value as string)].slice(0, precision ? Number(precision) : undefined).join("");
  } else if (!isText && type === "f") {
    body = fixed(Number(value), Number(precision ?? 6));
  } else if (isWhole && isKnown && type !== "s") {
    body = value.toString(type === "x" ? 16 : 10);
  } else {
    throw unsupported(field);
  }
  if (!isText && !body.startsWith("-")) body = plus + body;
  const gap = Math.max(0, Number(width) - [...body].length);
  if (zero && !align && !isText) return body.replace(/^[-+]?/, (sign) => sign + "0".repeat(gap));
  const before = { "<": 0, "^": Math.floor(gap / 2) }[align ?? (isText ? "<" : ">")] ?? gap;
  const filler = fill ?? zero ?? " ";
  return filler.repeat(before) + body + filler.repeat(gap - before);
}

/** `toFixed` rounds an exact half away from zero, where Python goes to the even digit. */
export function fixed(value: number, digits: number): string {
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits, useGrouping: false };
  const format = new Intl.NumberFormat("en", { ...options, roundingMode: "halfEven" });
  return format.format(value.toFixed(100) as `${number}`);
}

function numberIn(value: RawJson, field: string): bigint | number {
  if (value.kind === "boolean") return BigInt(value.text === "true");
  if (value.kind !== "number") throw new Error(`${field} cannot format ${pythonRepr(value).slice(0, 100)}`);
  return /^-?\d+$/.test(value.text) ? BigInt(value.text) : Number(value.text);
}

const unsupported = (field: string): Error =>
  new Error(`the format ${field} is not supported for that value`);
