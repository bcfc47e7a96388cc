// Which programs and files of the host a command or a script names.
import { statSync } from "node:fs";
import { basename, dirname, join, parse, resolve } from "node:path";
import { attempt } from "../scope/attempt.js";
import { interpreterOf } from "./installations.js";
import { isWithin } from "./layout.js";
import { namesIn, realPath } from "./readable.js";
import { isSystemPath } from "./system-folders.js";
import { findProgram } from "./tool.js";

const SHELLS = /^(env|(ba|da|z|a)?sh)$/;

export interface Command {
  /** Where it starts. */
  folder: string;
  /** The files that it is known to start, also through shell scripts. */
  started: readonly string[];
  imported: readonly string[];
  /** Those, and code that it merely names. */
  code: readonly string[];
}

export const wordsOf = (script: string): string[] =>
  Array.from(
    script.matchAll(/"([^"$]+)"|'([^']+)'|[^\s;&|<>()"'`]+/g),
    ([word, a, b]) => a ?? b ?? word,
  ).slice(0, 500);

export function isShell(program: string, folder: string): boolean {
  const [interpreter = program] = interpreterOf(findProgram(program, folder) ?? "") ?? [];
  return SHELLS.test(basename(interpreter));
}

export const programsIn = (words: readonly string[], folder: string): string[] =>
  [...new Set(words)].flatMap((word) => findProgram(word, folder) ?? []);

/** The scripts and programs that a command names, other than the system's. A data file takes `--mount`. */
export function filesIn(words: readonly string[], folder: string): string[] {
  return words.flatMap((word) => {
    const path = resolve(folder, word);
    const isCode =
      /\.([cm]?[jt]s|py|sh|bash|rb|pl|jar)$/.test(word) || (word.includes("/") && findProgram(path));
    const isOwn = !isSystemPath(path) || (folder !== "/" && isWithin(path, folder));
    return isCode && isOwn && attempt(() => statSync(path).isFile()) ? [path] : [];
  });
}

/** What lies below the folder and is among the words, as in `pytest tests` or `--expected=answers.json`. */
export const pathsIn = (words: readonly string[], folder: string): string[] =>
  words
    .flatMap((word) => realPath(resolve(folder, word.replace(/^--?[\w-]+=/, ""))) ?? [])
    .filter((path) => path !== folder && isWithin(path, folder));

/** An editor's backups of a file, and what Python has compiled of it. */
export function copiesOf(file: string): string[] {
  const { dir, base, name } = parse(file);
  const among = (folder: string, isCopy: (other: string) => boolean): string[] =>
    namesIn(folder)
      .filter(isCopy)
      .map((other) => join(folder, other));
  return [
    ...among(dir, (other) => /^[.#]?(.*?)(~|#|\.(old|bak|orig|sw.))$/.exec(other)?.[1] === base),
    ...among(join(dir, "__pycache__"), (other) => other.startsWith(`${name}.`)),
  ];
}

/** Where a repository could hold a copy of the file. */
export const repositoriesAbove = (path: string): string[] =>
  path === dirname(path) ? [] : [join(dirname(path), ".git"), ...repositoriesAbove(dirname(path))];
