// From a profile's values to text, with the rollout's variables filled in.
import type { Environment } from "../../sandboxes/variables.js";

/** The context size, or a part of it, as in `${REINS_MODEL_CONTEXT/4}`. */
const CONTEXT = /\$\{REINS_MODEL_CONTEXT(?:\/([1-9]\d*))?\}/;
const ONLY_CONTEXT = new RegExp(`^${CONTEXT.source}$`);
const REFERENCE = new RegExp(`${CONTEXT.source}|\\$\\{(\\w+)\\}`, "g");

/** Undefined if it needs the context size, and that is not known. */
function fill(text: string, variables: Environment): string | undefined {
  const { REINS_MODEL_CONTEXT: context } = variables;
  if (CONTEXT.test(text) && context === undefined) return undefined;
  return text.replace(REFERENCE, (_, divisor = "1", name?: string) => {
    if (name !== undefined) {
      if (variables[name] === undefined) throw new Error(`its profile needs the variable ${name}`);
      return variables[name];
    }
    if (!/^[1-9]\d*$/.test(context ?? "")) throw new Error("REINS_MODEL_CONTEXT must be a number of tokens");
    const part = Number(context) / Number(divisor);
    return String(part < 1 ? part : Math.floor(part));
  });
}

/** Filled before it is quoted, so that a value stays text. An object goes if all its members have gone. */
export function fillData(value: unknown, variables: Environment): unknown {
  if (typeof value === "string") {
    const text = fill(value, variables);
    return text && ONLY_CONTEXT.test(value) ? Number(text) : text;
  }
  if (typeof value !== "object" || value === null) return value;
  const members = Object.entries(value).map(([key, member]) => [key, fillData(member, variables)]);
  const kept = members.filter(([, member]) => member !== undefined);
  if (Array.isArray(value)) return kept.map(([, member]) => member);
  return kept.length === 0 && members.length > 0 ? undefined : Object.fromEntries(kept);
}

/** Text, lines or JSON. A line or a member that needs an unknown context size is left out. */
export function render(content: string | string[] | object, variables: Environment): string | undefined {
  if (typeof content === "string") return fill(content, variables);
  if (!Array.isArray(content)) return JSON.stringify(fillData(content, variables));
  const lines = content.flatMap((line) => fill(line, variables) ?? []);
  return lines.map((line) => `${line}\n`).join("");
}
