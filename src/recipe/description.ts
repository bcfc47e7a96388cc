import { hash } from "node:crypto";
import * as z from "zod";
import { flagOf } from "./option.js";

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

export const shortDigest = (content: string | Buffer): string => hash("sha256", content).slice(0, 8);

export const digestOf = (description: Description): string =>
  hash("sha256", JSON.stringify(description)).slice(0, 16);

/** In name order, so that the order in which they were given does not change a digest. */
export const byName = <Value>(
  entries: Iterable<[string, Value]>,
  shown: (value: Value) => string,
): Record<string, string> =>
  Object.fromEntries(
    [...entries].sort(([a], [b]) => (a < b ? -1 : 1)).map(([name, value]) => [name, shown(value)]),
  );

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
  const option = name === "command" ? name : flagOf(name);
  return `${option} was ${shown(before)} and is now ${shown(after)}`;
}

/** The agent in a few words. */
export function agentOf({ settings }: Description): string | null {
  const { command, agent_class, job_template, prompt } = settings as {
    prompt?: string;
    command?: string[];
    agent_class?: string;
    job_template?: string;
  };
  return (
    agent_class ??
    job_template ??
    command?.join(" ") ??
    (prompt === undefined ? null : `--prompt ${JSON.stringify(prompt)}`)
  );
}
