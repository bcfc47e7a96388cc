import type { RawJson } from "./raw-json.js";

/** What Python's `json.dumps(json.loads(text), ensure_ascii=False)` gives. */
export function pythonDumps(raw: RawJson): string {
  switch (raw.kind) {
    case "object": {
      const members = [...raw.members()].map(
        ([key, value]) => `${JSON.stringify(key)}: ${pythonDumps(value)}`,
      );
      return `{${members.join(", ")}}`;
    }
    case "array":
      return `[${raw.elements().map(pythonDumps).join(", ")}]`;
    case "string":
      return JSON.stringify(raw.asText());
    case "number":
      if (raw.text === "-0") return "0";
      return /^-?\d+$/.test(raw.text) ? raw.text : pythonFloat(Number(raw.text));
    default:
      return raw.text;
  }
}

/** Both languages print the shortest digits that read back. They differ in when they use an exponent. */
function pythonFloat(value: number): string {
  if (!Number.isFinite(value)) return String(value);
  if (Object.is(value, -0)) return "-0.0";
  const size = Math.abs(value);
  if (size >= 1e16 || (size > 0 && size < 1e-4)) return value.toExponential().replace(/(?<=e[+-])\d$/, "0$&");
  return Number.isInteger(value) ? value.toFixed(1) : String(value);
}
