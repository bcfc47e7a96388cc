import { readFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { BadInputError } from "../../errors/bad-input.js";
import { nearest } from "../../errors/nearest.js";
import { AGENT_KINDS, folderOf, isPromptAlone } from "../../recipe/recipe.js";
import { messageOf } from "../../scope/message.js";
import { TaskFileError } from "../../tasks/task-text.js";
import { OPTIONS, type Options, optionsWhere } from "../options.js";

const FILE_BYTES_MAX = 1024 * 1024;
/** A file must not be able to send a run, or a key, elsewhere. */
const FLAGS_ONLY = ["url", "key", "recipe"];

/** Checks each key and its value. `place` says where they were written. */
export function optionsFrom(data: object, place: string, spell = (key: string): string => key): Options {
  const keys = Object.keys(OPTIONS) as (keyof typeof OPTIONS)[];
  const entries = Object.entries(data).filter(([, value]) => value !== undefined);
  return Object.fromEntries(
    entries.map(([given, value]) => {
      const key = keys.find((each) => spell(each) === given);
      if (FLAGS_ONLY.includes(given))
        throw new BadInputError(`${place}: "${given}" can only be given as the flag --${given}.`);
      if (!key)
        throw new BadInputError(
          `${place}: there is no key "${given}". Did you mean "${nearest(given, keys.map(spell))}"?`,
        );
      try {
        if (value === "" || value === null) throw new Error("It has no value.");
        return [key, OPTIONS[key].fromData(value)];
      } catch (error) {
        throw new BadInputError(`${place}: cannot use "${given}". ${messageOf(error)}`);
      }
    }),
  );
}

let stdin: Buffer | undefined;

function readStdin(): Buffer {
  stdin ??= readFileSync(0);
  return stdin;
}

/**
 * A recipe file's options, each of which remembers the folder that it is relative to. `-` is stdin. Several recipes
 * may share that, as a YAML document each, and `place` says which of them this is.
 */
export async function readRecipeFile(path: string, place = { index: 0, count: 1 }): Promise<Options> {
  const { yamlDocuments } = await import("../../tasks/yaml.js");
  let data: unknown;
  try {
    const bytes = path === "-" ? readStdin() : readFileSync(path);
    if (bytes.length > FILE_BYTES_MAX) throw new Error("it is over 1 MiB");
    // Every value stays text, so that `check: true` is a command and `010` keeps its zero.
    const documents = yamlDocuments(new TextDecoder("utf-8", { fatal: true }).decode(bytes), "text");
    if (documents.length > place.count) throw new Error("it holds several YAML documents");
    data = documents[place.index]?.value();
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    const why =
      code === "ENOENT"
        ? "it does not exist"
        : code === "ERR_ENCODING_INVALID_ENCODED_DATA"
          ? "it is not UTF-8 text"
          : `${error instanceof TaskFileError ? "it " : ""}${messageOf(error)}`;
    throw new BadInputError(`Cannot read the recipe ${path}: ${why}.`);
  }
  if (typeof data !== "object" || data === null || Array.isArray(data))
    throw new BadInputError(
      `${path}: a recipe is a mapping of keys to values, such as "command: [python3, agent.py]".`,
    );
  const options = optionsFrom(data, path);
  const folder = dirname(resolve(path));
  for (const key of ["out", "state"] as const)
    if (options[key] && options[key] !== "-") options[key] = resolve(folder, options[key]);
  return { ...options, folders: Object.fromEntries(Object.keys(options).map((key) => [key, folder])) };
}

/** A flag overrides the file. Variables are merged, and a field that either hides stays hidden. */
export function overriding(file: Options, flags: Options): Options {
  const namesAgent = AGENT_KINDS.some((key) => flags[key] !== undefined);
  const replaced: readonly string[] = [
    ...(namesAgent ? AGENT_KINDS : []),
    ...(namesAgent && !flags.acp && !flags.profile && isPromptAlone(file) ? ["prompt", "system"] : []),
    ...(flags.check === undefined ? [] : ["expect", "match"]),
    ...(flags.expect === undefined ? [] : ["check"]),
  ];
  const stays = (key: string): boolean => !(key in flags) && !replaced.includes(key);
  const hide = [...(file.hide ?? []), ...(flags.hide ?? []), ...(file.expect ? [file.expect] : [])];
  return {
    ...optionsWhere(file, stays),
    ...flags,
    ...(file.env && { env: { ...file.env, ...flags.env } }),
    ...(hide.length > 0 && { hide }),
    ...(file.hide_path &&
      flags.hide_path && {
        hide_path: [
          ...file.hide_path.map((path) => resolve(folderOf(file, "hide_path"), path)),
          ...flags.hide_path,
        ],
      }),
    folders: Object.fromEntries(Object.entries(file.folders ?? {}).filter(([key]) => stays(key))),
  };
}
