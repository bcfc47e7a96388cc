import { BadInputError } from "../errors/bad-input.js";
import {
  choice,
  flagOf,
  joined,
  keysOf,
  many,
  neutral,
  number,
  type OptionValues,
  size,
  text,
  toggle,
} from "./option.js";

export const ENGINE_NAMES = ["bubblewrap", "podman", "docker"] as const;
export type EngineName = (typeof ENGINE_NAMES)[number];

export const SANDBOX_OPTIONS = {
  sandbox: {
    ...toggle("give it private files and a private network"),
    negation: "run on this machine, as you",
  },
  // Every engine gives the same result.
  engine: neutral(choice("<name>", "what makes the sandbox (default: the first that works)", ENGINE_NAMES)),
  image: text(
    "<image>",
    "its files: a reference, a folder, a tar or {{field}} (default: this machine's programs)",
  ),
  max_images: neutral(
    size("cap on the cache of images; the least recently used go (default: half the free disk)"),
  ),
  mount: many("<path[:inside]>", "let it read this too"),
  hide_path: many("<path>", "keep a file or folder from the agent, but not from the scripts"),
  network: joined(
    "<hosts>",
    "none (the default), any, host, or hosts such as pypi.org,*.github.com",
    "a list of hosts",
    String,
  ),
  cpus: { ...number("how many processors it may use", 0.01), value: "<count>" },
  pass_env: many("<NAME>", "let it have this variable of yours", (names) => names.split(",")),
  disk: size("how much it may write (default: 10G); /tmp holds a tenth of that"),
};

export type SandboxSettings = OptionValues<typeof SANDBOX_OPTIONS>;

/** Undefined if it runs on the host. Any option but the cache's cap implies a sandbox. */
export function sandboxSettingsOf(given: SandboxSettings, isDefault = false): SandboxSettings | undefined {
  const keys = keysOf(SANDBOX_OPTIONS).filter((key) => key !== "sandbox" && given[key] !== undefined);
  const implying = keys.find((key) => key !== "max_images");
  if (given.sandbox === false && implying)
    throw new BadInputError(`${flagOf(implying)} needs a sandbox, so it cannot be used with --no-sandbox.`);
  if (!(given.sandbox ?? (isDefault || implying !== undefined))) return undefined;
  return Object.fromEntries([["sandbox", true], ...keys.map((key) => [key, given[key]])]);
}

/** An `unreached` host was allowed, but its lookup or the connection failed. */
export type HostResult = "reached" | "refused" | "unreached";

export interface HostFacts {
  /** By the agent. */
  reached_hosts: string[];
  /** To any stage. */
  refused_hosts: string[];
  hosts_by_stage: Record<string, Record<HostResult, string[]>>;
  /** Each name whose lookup failed, and each `HOST:PORT` that it could not connect to. */
  missed_by_check?: string[];
}

/** What a row says of its rollout's sandbox. */
export interface SandboxFacts extends HostFacts {
  engine: EngineName;
  image: string | null;
  network: string;
}
