import { readFileSync } from "node:fs";
import { isAbsolute, resolve } from "node:path";
import * as z from "zod";
import { BadInputError } from "../../errors/bad-input.js";
import { RawJson } from "../../json/raw-json.js";
import claude from "./claude.json" with { type: "json" };
import codex from "./codex.json" with { type: "json" };
import gemini from "./gemini.json" with { type: "json" };
import mini from "./mini-swe-agent.json" with { type: "json" };
import opencode from "./opencode.json" with { type: "json" };

const BUILT_IN = { opencode, claude, codex, gemini, "mini-swe-agent": mini };

export const PROFILE_NAMES = Object.keys(BUILT_IN) as (keyof typeof BUILT_IN)[];

/** Text, lines of text, or an object that is written as JSON. */
const content = z.union([z.string(), z.array(z.string()), z.record(z.string(), z.unknown())]);

const insideHome = z
  .string()
  .refine(
    (path) => !isAbsolute(path) && !path.split(/[\\/]/).includes(".."),
    "A file must be inside the home folder",
  );

const pairs = z.array(z.object({ name: z.string(), value: z.string() })).default([]);

const mcpServer = z.union([
  z.object({ name: z.string(), command: z.string(), args: z.array(z.string()).default([]), env: pairs }),
  z.object({ name: z.string(), type: z.enum(["http", "sse"]), url: z.string(), headers: pairs }),
]);

export type McpServer = z.output<typeof mcpServer>;

// A field that is added has no default, so that a profile without it keeps its digest.
const profileSchema = z.strictObject({
  extends: z.enum(PROFILE_NAMES).optional(),
  command: z.array(z.string()).min(1).optional(),
  unset: z.array(z.string()).default([]),
  env: z.record(z.string(), content).default({}),
  files: z.record(insideHome, content).default({}),
  mcp_servers: z.array(mcpServer).optional(),
  auth_method: z.string().optional(),
  mode: z.string().optional(),
  sandboxed_mode: z.string().optional(),
  mcp_transports: z.array(z.enum(["stdio", "http", "sse"])).optional(),
  skills: insideHome.optional(),
  prompt_flag: z.string().min(1).optional(),
  side_calls: z.array(z.string().min(1)).default([]),
});

/** What one agent needs to run apart from its user's own settings and account. */
export type Profile = Omit<z.output<typeof profileSchema>, "side_calls">;

/** A built-in profile by its name, or else a JSON file, whose path starts from `folder`. */
export function loadProfile(source: string, folder?: string): Profile {
  const { side_calls: _, ...profile } = readProfile(source, folder);
  return profile;
}

/** How the prompts of its agent's side calls begin. That is for the proxy, and the agent never learns of it. */
export const sideCallsOf = (source: string, folder?: string): string[] =>
  readProfile(source, folder).side_calls;

function readProfile(source: string, folder?: string): z.output<typeof profileSchema> {
  const isBuiltIn = Object.hasOwn(BUILT_IN, source);
  const { data: own, error } = profileSchema.safeParse(
    isBuiltIn
      ? BUILT_IN[source as "claude"]
      : readJson(folder === undefined ? source : resolve(folder, source)),
  );
  if (error) throw new BadInputError(`The profile ${source} cannot be used:\n${z.prettifyError(error)}`);
  if (own.extends === undefined) return own;
  const base = readProfile(own.extends);
  return {
    ...base,
    ...own,
    // A mode that the user chose holds in a sandbox too.
    sandboxed_mode: own.sandboxed_mode ?? (own.mode === undefined ? base.sandboxed_mode : undefined),
    unset: [...base.unset, ...own.unset],
    env: { ...base.env, ...own.env },
    files: { ...base.files, ...own.files },
    side_calls: [...base.side_calls, ...own.side_calls],
  };
}

function readJson(path: string): unknown {
  try {
    return RawJson.parse(new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path))).value();
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    throw new BadInputError(
      code === "ENOENT"
        ? `There is no profile "${path}". Choose ${PROFILE_NAMES.join(", ")}, or the path of a JSON file.`
        : `The profile ${path} cannot be read: ${message}.`,
    );
  }
}
