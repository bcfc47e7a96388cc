import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type { Stage } from "../../sandboxes/sandbox.js";
import type { Environment } from "../../sandboxes/variables.js";
import { ON_THE_HOST } from "../../sessions/files.js";
import type { SessionOptions } from "../../sessions/index.js";
import type { Profile } from "./profile.js";

const VARIABLE = /\$\{(\w+)\}/g;
/** The proxy sets the model whatever is asked for, so under a trainer any name serves. */
const MODEL_UNKNOWN = "reins";

/** Fills a fresh home folder, and returns the session's options. `${NAME}` is read from `env`. */
export async function applyProfile(
  profile: Profile,
  { env, home, files }: Stage,
): Promise<Pick<SessionOptions, "env" | "mode" | "authMethod" | "mcpServers">> {
  // In a sandbox, an earlier stage may have left links there.
  const { write } = files ?? ON_THE_HOST;
  if (!files) mkdirSync(home, { recursive: true });
  const variables: Environment = { REINS_MODEL: MODEL_UNKNOWN, ...env, ...homeVariables(home) };
  const fill = (text: string): string =>
    text.replace(VARIABLE, (_, name: string) => {
      if (variables[name] === undefined) throw new Error(`its profile needs the variable ${name}`);
      return variables[name];
    });
  // Filled before it is quoted, so that a value stays text.
  const asJson = (value: unknown): string =>
    JSON.stringify(value, (_, part) => (typeof part === "string" ? fill(part) : part));
  const render = (content: Profile["env"][string]): string => {
    if (typeof content === "string") return fill(content);
    return Array.isArray(content) ? content.map((line) => `${fill(line)}\n`).join("") : asJson(content);
  };

  for (const [name, content] of Object.entries(profile.files)) await write(join(home, name), render(content));
  const kept = Object.entries(variables).filter(
    ([name]) => !profile.unset.some((pattern) => matches(pattern, name)),
  );
  const added = Object.entries(profile.env).map(([name, content]) => [name, render(content)]);
  return {
    env: Object.fromEntries([...kept, ...added]),
    mode: profile.mode,
    authMethod: profile.auth_method,
    mcpServers: JSON.parse(asJson(profile.mcp_servers ?? [])),
  };
}

const matches = (pattern: string, name: string): boolean =>
  pattern.endsWith("*") ? name.startsWith(pattern.slice(0, -1)) : name === pattern;

/** Everywhere that programs look for a user's settings and logins. */
function homeVariables(home: string): Environment {
  return {
    HOME: home,
    XDG_CONFIG_HOME: join(home, ".config"),
    XDG_CACHE_HOME: join(home, ".cache"),
    XDG_DATA_HOME: join(home, ".local", "share"),
    XDG_STATE_HOME: join(home, ".local", "state"),
    ...(process.platform === "win32" && {
      USERPROFILE: home,
      APPDATA: join(home, "AppData", "Roaming"),
      LOCALAPPDATA: join(home, "AppData", "Local"),
    }),
  };
}
