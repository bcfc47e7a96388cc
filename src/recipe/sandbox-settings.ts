export const ENGINE_NAMES = ["bubblewrap", "podman", "docker"] as const;
export type EngineName = (typeof ENGINE_NAMES)[number];

/** The keys of a recipe that describe its sandbox. Each but the first implies one. */
export interface SandboxSettings {
  sandbox?: boolean;
  engine?: EngineName;
  image?: string;
  /** Each is PATH or PATH:INSIDE. */
  mount?: readonly string[];
  hide_path?: readonly string[];
  /** `none`, `any`, `host`, or hosts with commas between them. */
  network?: string;
  cpus?: number;
  pass_env?: readonly string[];
  /** What a sandbox may write, in bytes. */
  disk?: number;
}

export const SANDBOX_KEYS = [
  "engine",
  "image",
  "mount",
  "hide_path",
  "network",
  "cpus",
  "pass_env",
  "disk",
] as const;

/** What a row says of its rollout's sandbox. */
export interface SandboxFacts {
  engine: EngineName;
  image: string | null;
  network: string;
  refused_hosts: string[];
}
