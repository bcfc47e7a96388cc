import { pythonDumps } from "../../json/python-json.js";
import type { RawJson } from "../../json/raw-json.js";
import { fieldOf } from "../../rollout/placeholders.js";

export type Environment = Record<string, string>;

const SECRET_NAMES = ["REINS_MODEL_KEY", "REINS_KEY", "AGL_KEY"];
/** A shorter key, such as `x`, would be found inside unrelated values. */
const SEARCHABLE_KEY_LENGTH = 12;

/** This process's variables, without any that carry a key which children must not have. */
export function inheritedEnvironment(keys: readonly (string | undefined)[] = []): Environment {
  const secrets = [...keys, ...SECRET_NAMES.map((name) => process.env[name])];
  const isSecret = (value: string): boolean =>
    secrets.some((key) => key && (key.length >= SEARCHABLE_KEY_LENGTH ? value.includes(key) : value === key));
  return Object.fromEntries(
    Object.entries(process.env as Environment).filter(([, value]) => !isSecret(value)),
  );
}

/** The field that a mapped variable reads, or undefined if its source is a literal. */
export function mappedField(source: string): string | undefined {
  if (source === "input") return ".";
  return source.startsWith("input.") ? source.slice("input.".length) : undefined;
}

/** Each source is `input`, a path such as `input.items.0`, or else a literal. */
export function mappedEnvironment(map: Readonly<Environment>, task: RawJson): Environment {
  const env: Environment = {};
  for (const [name, source] of Object.entries(map)) {
    const field = mappedField(source);
    const value = field === undefined ? undefined : fieldOf(task, field);
    if (field !== undefined && !value) throw new Error(`local.env_map path not found: ${source}`);
    if (!value) env[name] = source;
    else env[name] = value.kind === "string" ? value.asText() : pythonDumps(value);
  }
  return env;
}

/** Linux allows 128 KiB for each argument or variable, and Windows 32 Ki characters. */
const VALUE_BYTES_MAX = process.platform === "win32" ? 32_766 : 131_071;

/** The system would refuse it too, but without saying which value is at fault. */
export function requirePassable(what: string, value: string): void {
  const bytes = Buffer.byteLength(value);
  const problem =
    bytes > VALUE_BYTES_MAX
      ? `is ${bytes} bytes long, and the system passes at most ${VALUE_BYTES_MAX}`
      : value.includes("\0") && "holds a NUL character, which the system cannot pass";
  if (problem)
    throw new Error(`${what} ${problem}. Read the value from the task file, REINS_TASK_FILE, instead`);
}
