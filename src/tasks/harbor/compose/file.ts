import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import type * as z from "zod";
import type { RawJson } from "../../../json/raw-json.js";
import { messageOf } from "../../../scope/message.js";
import { yamlDocuments } from "../../yaml.js";
import { textOf } from "../files.js";
import { type ComposeFile, composeSchema, UNSUPPORTED } from "./schema.js";
import { interpolate, readEnvFile, type Variables } from "./variables.js";

export const COMPOSE_FILE = "docker-compose.yaml";

/** Where a compose file is, and what fills it in. */
export interface Project {
  task: string;
  folder: string;
  variables: Variables;
}

/** The variables of its `.env` count where no others are set. */
export function withOwnVariables(project: Project): Project {
  const { task, folder, variables: outer } = project;
  const path = join(folder, ".env");
  const own = new Map(
    existsSync(path) ? Object.entries(readEnvFile(textOf(task, relative(task, path)), outer)) : [],
  );
  return { ...project, variables: { ...outer, get: (name) => outer.get(name) ?? own.get(name) } };
}

export function parseCompose({ task, folder, variables }: Project): ComposeFile {
  const text = textOf(task, relative(task, join(folder, COMPOSE_FILE)));
  let data: unknown;
  try {
    const [document, second] = yamlDocuments(text);
    if (second) throw new Error("has several documents");
    data = document ? filled(document, variables) : {};
  } catch (cause) {
    throw new Error(`its ${COMPOSE_FILE} ${messageOf(cause)}`, { cause });
  }
  const { data: file, error } = composeSchema.safeParse(data, { reportInput: true });
  if (file) return file;
  const refused = error.issues.flatMap(refusedIn);
  if (refused.length > 0) throw new Error(`it needs what its ${COMPOSE_FILE} sets (${refused.join(", ")})`);
  throw new Error(
    `its ${COMPOSE_FILE} has a bad ${error.issues[0]?.path.join(".")} (${error.issues[0]?.message})`,
  );
}

function filled(value: RawJson, variables: Variables): unknown {
  if (value.kind === "null") return null;
  if (value.kind === "array") return value.elements().map((it) => filled(it, variables));
  if (value.kind !== "object") return interpolate(value.asText(), variables);
  return Object.fromEntries(Array.from(value.members(), ([key, it]) => [key, filled(it, variables)]));
}

function refusedIn(issue: z.core.$ZodIssue): string[] {
  const path = issue.path.filter((part) => typeof part === "string");
  if (issue.code === "unrecognized_keys") return issue.keys.map((key) => [...path, key].join("."));
  const value = typeof issue.input === "string" ? `: ${issue.input}` : "";
  return issue.message === UNSUPPORTED ? [path.join(".") + value] : [];
}
