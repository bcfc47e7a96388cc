import * as z from "zod";
import type { Fault } from "../scoring/evidence.js";
import type { SandboxSettings } from "./sandbox-settings.js";

export const KEEP_CHOICES = ["none", "failed", "all"] as const;
export const SCRIPT_NAMES = ["setup", "check", "teardown"] as const;
export const SCRIPT_TIMEOUT_MS_DEFAULT = 10 * 60_000;

export type ScriptName = (typeof SCRIPT_NAMES)[number];

/** How each rollout is run and scored. The keys are those of a recipe file. Durations are in milliseconds. */
export interface Recipe extends Partial<Record<ScriptName, string>>, SandboxSettings {
  /** For each key that came from a file, that file's folder: where a command runs, or what a path is relative to. */
  folders?: Readonly<Record<string, string>>;

  command?: readonly string[];
  acp?: boolean;
  prompt?: string;
  permissions?: "allow" | "deny";
  profile?: string;
  agent_class?: string;
  python?: string;
  preload?: readonly string[];

  /** A Harbor task's folder, or a folder of them. */
  task_folders?: string;
  /** The agent is each task's own solution or, for a task file, `solution`. */
  oracle?: boolean;
  solution?: string;

  job_template?: string;
  namespace?: string;
  job_ttl?: number;
  max_jobs_per_minute?: number;
  agent_url?: string;

  /** Variable names, and `input.path` or a literal for each. */
  env?: Readonly<Record<string, string>>;
  hide?: readonly string[];
  timeout?: number;
  grace?: number;
  memory?: number;
  max_processes?: number;

  setup_timeout?: number;
  check_timeout?: number;
  teardown_timeout?: number;
  check_memory?: number;
  check_faults?: Fault;
  reward_key?: string;
  keep_leftovers?: boolean;
  save_work?: boolean;
  keep?: (typeof KEEP_CHOICES)[number];
}

export const folderOf = ({ folders }: Pick<Recipe, "folders">, key: keyof Recipe): string =>
  folders?.[key] ?? process.cwd();

/** All of a recipe that could change a result, and nothing secret. A resume compares it, and a page shows it. */
export const descriptionSchema = z.object({
  settings: z.record(z.string(), z.unknown()),
  files: z
    .record(z.string(), z.string())
    .describe("The digest of each script that its commands run, by path"),
});

export const recipeReferenceSchema = z.object({
  name: z.string().min(1).max(256),
  digest: z.string().max(64),
});

export type Description = z.output<typeof descriptionSchema>;
export type RecipeReference = z.output<typeof recipeReferenceSchema>;

/** The settings that say what a recipe needs of a task. */
export type TaskNeeds = Pick<Recipe, "command" | "prompt" | "env" | "hide" | ScriptName>;

export interface Difference {
  /** A setting's key, or a file's path. */
  name: string;
  isFile: boolean;
  before: unknown;
  after: unknown;
}

export function differencesBetween(before: Description, after: Description): Difference[] {
  return (["settings", "files"] as const).flatMap((part) =>
    Object.keys({ ...before[part], ...after[part] })
      .map((name) => ({
        name,
        isFile: part === "files",
        before: before[part][name],
        after: after[part][name],
      }))
      .filter((entry) => JSON.stringify(entry.before) !== JSON.stringify(entry.after)),
  );
}

const SHOWN_LENGTH_MAX = 120;

export function differenceInWords({ name, isFile, before, after }: Difference): string {
  if (isFile)
    return `${name} ${before && after ? "has changed" : after ? "is now used" : "is no longer used"}`;
  const shown = (value: unknown): string => {
    const text = value === undefined ? "not set" : JSON.stringify(value);
    return text.length > SHOWN_LENGTH_MAX ? `${text.slice(0, SHOWN_LENGTH_MAX)}…` : text;
  };
  const option = name === "command" ? name : `--${name.replaceAll("_", "-")}`;
  return `${option} was ${shown(before)} and is now ${shown(after)}`;
}

/** The agent in a few words. */
export function agentOf({ settings }: Description): string | null {
  const { command, agent_class, job_template } = settings as Partial<Recipe>;
  return agent_class ?? job_template ?? command?.join(" ") ?? null;
}
