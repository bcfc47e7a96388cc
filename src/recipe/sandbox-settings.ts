import { BadInputError } from "../errors/bad-input.js";
import { BadValueError } from "../errors/bad-value.js";
import { JOB_DEFAULTS } from "./job-defaults.js";
import {
  flagOf,
  joined,
  keysOf,
  many,
  neutral,
  number,
  type Option,
  type OptionValues,
  one,
  size,
  text,
  toggle,
} from "./option.js";

/** Those that Reins tries by itself. */
export const ENGINE_NAMES = ["bubblewrap", "podman", "docker"] as const;
export type EngineName = (typeof ENGINE_NAMES)[number];

export const isEngineName = (name: string): name is EngineName => ENGINE_NAMES.some((it) => it === name);

const NAMED_ENGINES = [...ENGINE_NAMES, "kubernetes"];

/** Whether `--engine` names a program of the user's. */
export const isEngineFile = (engine: string | undefined): engine is string =>
  engine !== undefined && !NAMED_ENGINES.includes(engine);

function parseEngine(given: string): string {
  if (NAMED_ENGINES.includes(given.toLowerCase())) return given.toLowerCase();
  if (/[./\\]/.test(given)) return given;
  throw new BadValueError(`Allowed choices are ${NAMED_ENGINES.join(", ")}, or a file such as ./${given}.`);
}

function parseRegistry(given: string): string {
  if (/^[a-z\d][\w.:-]*(\/[a-z\d][a-z\d._-]*)*\/?$/.test(given)) return given.replace(/\/$/, "");
  throw new BadValueError("Give the start of an image's name, such as registry.example.com/team.");
}

export const NAMESPACE_OPTION = {
  namespace: {
    ...text("<name>", `where pods and Jobs are created (default: ${JOB_DEFAULTS.namespace})`),
    // Elsewhere, the Jobs of a run that was killed would not be found, and would run on beside their repeats.
    describe: (name = JOB_DEFAULTS.namespace, { job_template }) => job_template && name,
    isForJobs: true,
  } satisfies Option<string>,
};

export const SANDBOX_OPTIONS = {
  sandbox: {
    ...toggle("give it private files and a private network"),
    negation: "run on this machine, as you",
  },
  // Every engine gives the same result.
  engine: neutral(
    one(
      "<name|file>",
      `${NAMED_ENGINES.join(", ")}, or your own (default: the first that works here)`,
      parseEngine,
    ),
  ),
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
  ...NAMESPACE_OPTION,
  pod_template: neutral(text("<file>", "YAML that is laid over each pod")),
  registry: neutral(one("<prefix>", "where images are pushed, for an engine that pulls them", parseRegistry)),
};

export type SandboxSettings = OptionValues<typeof SANDBOX_OPTIONS>;

/** Undefined if it runs on the host. Any option but the cache's cap and a Job's namespace implies a sandbox. */
export function sandboxSettingsOf(given: SandboxSettings, isDefault = false): SandboxSettings | undefined {
  const keys = keysOf(SANDBOX_OPTIONS).filter((key) => key !== "sandbox" && given[key] !== undefined);
  const implying = keys.find((key) => key !== "max_images" && key !== "namespace");
  if (given.sandbox === false && implying)
    throw new BadInputError(`${flagOf(implying)} needs a sandbox, so it cannot be used with --no-sandbox.`);
  if (!(given.sandbox ?? (isDefault || implying !== undefined))) return undefined;
  if (given.pod_template !== undefined && given.engine !== "kubernetes")
    throw new BadInputError("--pod-template is for --engine kubernetes.");
  if (given.registry !== undefined && isEngineName(given.engine ?? ENGINE_NAMES[0]))
    throw new BadInputError("--registry is for --engine kubernetes, or an engine of your own.");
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
  /** For one of the user's own, its file's name. */
  engine: string;
  image: string | null;
  network: string;
}
