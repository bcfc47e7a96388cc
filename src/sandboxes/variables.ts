import { pythonDumps } from "../json/python-json.js";
import type { RawJson } from "../json/raw-json.js";
import { fieldOf, mappedField } from "../recipe/placeholders.js";

export type Environment = Record<string, string>;

const MODEL_KEY_NAMES = ["REINS_MODEL_KEY", "REINS_JUDGE_KEY"];
const GATEWAY_KEY_NAMES = ["REINS_KEY", "AGL_KEY"];
/** Where a provider's own client looks for its key. */
const PROVIDER_KEY_NAME = /_(API_KEY|AUTH_TOKEN)$/;
/** A shorter key, such as `x`, would be found inside unrelated values. */
const SEARCHABLE_KEY_LENGTH = 12;

/**
 * This process's variables, without any that carry a key which children must not have. A script that asks a
 * judge of its own keeps its provider's variable, even if that holds the model's key.
 */
export function inheritedEnvironment(
  keys: readonly (string | undefined)[] = [],
  reader: "agent" | "script" = "agent",
): Environment {
  const holds = (value: string, secrets: readonly (string | undefined)[]): boolean =>
    secrets.some((key) => key && (key.length >= SEARCHABLE_KEY_LENGTH ? value.includes(key) : value === key));
  const valuesOf = (names: string[]): (string | undefined)[] => names.map((name) => process.env[name]);
  const isSecret = ([name, value]: [string, string]): boolean =>
    holds(value, [...keys, ...valuesOf(GATEWAY_KEY_NAMES)]) ||
    (holds(value, valuesOf(MODEL_KEY_NAMES)) && !(reader === "script" && PROVIDER_KEY_NAME.test(name)));
  return Object.fromEntries(
    Object.entries(process.env as Environment).filter((variable) => !isSecret(variable)),
  );
}

/** Keeps calls to the gateway, which carry a key, from going through a company's HTTP proxy. */
export function bypassingProxy(env: Environment, gatewayUrl: string | undefined): Environment {
  const exempt = env.no_proxy ?? env.NO_PROXY;
  const hasProxy = Object.keys(env).some((name) => /^(https?|all)_proxy$/i.test(name));
  if (gatewayUrl === undefined || exempt === "*" || !hasProxy) return env;
  const hosts = [exempt, new URL(gatewayUrl).hostname.replace(/^\[|\]$/g, "")].filter(Boolean).join(",");
  return { ...env, NO_PROXY: hosts, ...(process.platform !== "win32" && { no_proxy: hosts }) };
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
