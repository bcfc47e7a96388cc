import { BadInputError } from "../../errors/bad-input.js";
import { parseNumber, parseSize } from "../../recipe/quantities.js";
import { ENGINE_NAMES, SANDBOX_KEYS, type SandboxSettings } from "../../recipe/sandbox-settings.js";
import { choice, many, one, text, textOf, toggle } from "./option.js";

export const SANDBOX_OPTIONS = {
  sandbox: {
    ...toggle("give it private files and a private network"),
    negation: "run on this machine, as you",
  },
  engine: choice("<name>", "what makes the sandbox (default: the first that works)", ENGINE_NAMES),
  image: text("<image>", "its files: a reference, a folder or a tar (default: this machine's programs)"),
  mount: many("<path[:inside]>", "let it read this too", (path) => [path]),
  hide_path: many("<path>", "keep a file or folder from the agent, but not from the scripts", (path) => [
    path,
  ]),
  network: {
    ...text("<hosts>", "none (the default), any, host, or hosts such as pypi.org,*.github.com"),
    fromData: (data: unknown) =>
      [data]
        .flat()
        .map((host) => textOf(host, "a list of hosts"))
        .join(),
  },
  cpus: one("<count>", "how many processors it may use", parseNumber(0.01)),
  disk: one("<size>", "how much it may write (default: 10G); /tmp holds a tenth of that", parseSize),
  pass_env: many("<NAME>", "let it have this variable of yours", (names) => names.split(",")),
};

/** Undefined if it runs on the host. */
export function sandboxSettingsOf(given: SandboxSettings, isDefault = false): SandboxSettings | undefined {
  const keys = SANDBOX_KEYS.filter((key) => given[key] !== undefined);
  if (given.sandbox === false && keys[0])
    throw new BadInputError(
      `--${keys[0].replace("_", "-")} needs a sandbox, so it cannot be used with --no-sandbox.`,
    );
  if (!(given.sandbox ?? (isDefault || keys.length > 0))) return undefined;
  return Object.fromEntries([["sandbox", true], ...keys.map((key) => [key, given[key]])]);
}
