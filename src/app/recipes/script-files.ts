// Which files a recipe's commands run and import, as far as their text tells.
import { readdirSync, readFileSync, type Stats, statSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { parse } from "shell-quote";
import { bracedIn } from "../../recipe/placeholders.js";
import { isInterpreter, scriptsIn } from "../../recipe/script-arguments.js";
import { attempt } from "../../scope/attempt.js";
import { isFile } from "../../tree/is-file.js";
import { importsOf, modulePathsOf } from "./imports.js";

const SCRIPT_NAME = /\.(py|[cm]?[jt]s|(ba|z)?sh|rb|pl|php|lua|r|jl|ps1|bat|cmd|awk|jq)$/i;
/** Anything larger is a program that was installed, not one that is edited. */
const SCRIPT_BYTES_MAX = 8 * 1024 * 1024;
/** Stands for what only the running shell can know. */
const UNKNOWN = "\0";
const WRAPPERS = ["env", "exec", "time", "timeout", "nice", "nohup", "uv", "poetry", "run", "npx"];
/** These make no file, so what follows them must be there already. */
const HARMLESS = ["cd", "set", "export", ":"];
const TEST_NAME = /^tests?[_.]|[_.](test|spec)\.\w+$/;
/** The usual ways in which a shell script names its own folder. */
const OWN_FOLDER = /\$\(dirname (-- )?"?\$(0|\{?BASH_SOURCE(\[0\])?\}?)"?\)|\$\{0%\/\*\}/g;
/** Not `.`, which holds the code under test too. */
const TEST_FOLDER = /^[^-].*\w\/?$/;
const TEST_FILES_MAX = 1000;
const SOURCING = [".", "source"];
const SHELL = /(^|[/\\])(ba|da|z|k|a)?sh(\.exe)?$/;

const statOf = (path: string): Stats | undefined => attempt(() => statSync(path));

export interface ScriptFiles {
  /** By path from the command's folder. */
  contents: Map<string, Buffer>;
  /** The whole paths of what it starts, and not merely imports or names. A Python package is its folder. */
  started: string[];
  /** What those import, in turn. */
  imported: string[];
  /** Plainly run, and not there. */
  missing: string[];
  /** What a redirection writes. */
  written: string[];
}

/** `command` is a program with its arguments, or else shell code. */
export function scriptFilesOf(command: string | readonly string[], folder: string): ScriptFiles {
  const found: ScriptFiles = { contents: new Map(), started: [], imported: [], missing: [], written: [] };
  const isKnown = (word: string): boolean =>
    !word.includes(UNKNOWN) && bracedIn(word).length === 0 && !word.startsWith("~");

  /** False if there is no such file. */
  function take(word: string, cwd: string): boolean {
    const path = resolve(cwd, word);
    const name = word === path ? path : relative(folder, path).replaceAll("\\", "/");
    const stats = statOf(path);
    if (!stats?.isFile() || stats.size > SCRIPT_BYTES_MAX || found.contents.has(name))
      return stats !== undefined;
    const content = readFileSync(path);
    // A compiled program is the machine's own, and differs from one host to the next.
    if (content.includes(0)) return true;
    found.contents.set(name, content);
    if (/\.(ba|z)?sh$/.test(path) || /^#!.*\b(ba|da)?sh\b/.test(content.toString("utf8", 0, 80)))
      walkShell(
        content.toString().replace(OWN_FOLDER, () => relative(cwd, dirname(path)) || "."),
        cwd,
        false,
      );
    // What a test imports is the agent's work, which may change.
    const isRun =
      (found.started.includes(path) || found.imported.includes(path)) && !TEST_NAME.test(basename(path));
    for (const file of isRun ? importsOf(path, content.toString(), cwd) : []) {
      found.imported.push(file);
      take(relative(cwd, file), cwd);
    }
    return true;
  }

  function start(word: string, cwd: string): boolean {
    if (isFile(resolve(cwd, word))) found.started.push(resolve(cwd, word));
    return take(word, cwd);
  }

  function startModule(module: string, cwd: string): void {
    const stem = module.replaceAll(".", "/");
    const files = [...modulePathsOf(module, cwd), resolve(cwd, stem, "__main__.py")];
    for (const file of files) start(relative(cwd, file), cwd);
    if (found.started.some((file) => dirname(file) === resolve(cwd, stem)))
      found.started.push(resolve(cwd, stem));
  }

  function walkCommand(words: readonly string[], cwd: string, mustExist: boolean): void {
    const programAt = words.findIndex((word) => !WRAPPERS.includes(word) && !/^(\w+=|\d+[smh]?$)/.test(word));
    const own = words.slice(Math.max(0, programAt));
    const [program = "", ...args] = own;
    const operandAt = args.findIndex((arg) => !arg.startsWith("-"));
    const options = args.slice(0, Math.max(0, operandAt));
    const inline = scriptsIn(own);
    // Not a file of keys, as in `source .env`.
    const isSourced = SOURCING.includes(program) && SCRIPT_NAME.test(args[0] ?? "");
    const operand =
      (isInterpreter(program) || isSourced) && inline.length === 0 ? args[options.length] : undefined;
    if (SHELL.test(program)) for (const code of inline) walkShell(code, cwd, mustExist);
    if (operand !== undefined && options.at(-1) === "-m") {
      if (isKnown(operand)) startModule(operand, cwd);
      // Such as the file after `-m pytest`.
      if (modulePathsOf(operand, cwd).length === 0) takeScriptsAmong(args, cwd);
    } else if (
      operand !== undefined &&
      isKnown(operand) &&
      !start(operand, cwd) &&
      mustExist &&
      SCRIPT_NAME.test(operand)
    ) {
      found.missing.push(operand);
    }
    if (/[/\\]/.test(program) && isKnown(program) && !start(program, cwd) && mustExist)
      found.missing.push(program);
    // The script may come after an option's value, as in `python3 -W ignore x.py`, or be the word after `uv run`.
    const followsOption =
      operand !== undefined &&
      /^-[^m]/.test(options.at(-1) ?? "") &&
      isKnown(operand) &&
      !statOf(resolve(cwd, operand));
    const followsWrapper =
      own.length < words.length && (program.startsWith("-") || SCRIPT_NAME.test(program));
    const script = followsOption || followsWrapper ? own.find((word) => SCRIPT_NAME.test(word)) : undefined;
    if (script && isKnown(script)) start(script, cwd);
    if (own.slice(0, 3).some((word) => basename(word) === "pytest")) takeTestsAmong(args, cwd);
    // Such as the file after `pytest`. An argument of a script may be one that the script writes.
    if (
      operand === undefined &&
      inline.length === 0 &&
      !/[/\\]/.test(program) &&
      !/^(cp|mv|tee|touch|rm|cat|echo|printf|sed|test|\[|grep|cmp|diff)$/.test(program)
    )
      takeScriptsAmong(args, cwd);
  }

  function takeScriptsAmong(words: readonly string[], cwd: string): void {
    for (const word of words) if (SCRIPT_NAME.test(word) && isKnown(word)) take(word, cwd);
  }

  function takeTestsAmong(words: readonly string[], cwd: string): void {
    for (const [folder = ""] of words.filter(isKnown).map((word) => word.split("::"))) {
      if (SCRIPT_NAME.test(folder)) take(folder, cwd);
      if (!TEST_FOLDER.test(folder) || !statOf(resolve(cwd, folder))?.isDirectory()) continue;
      const names = readdirSync(resolve(cwd, folder), { recursive: true, encoding: "utf8" });
      for (const name of names
        .filter((it) => it.endsWith(".py"))
        .sort()
        .slice(0, TEST_FILES_MAX))
        take(join(folder, name), cwd);
    }
  }

  function walkShell(code: string, firstCwd: string, mustExistAtFirst: boolean): void {
    let [cwd, mustExist, words] = [firstCwd as string | undefined, mustExistAtFirst, [] as string[]];
    let redirection: string | undefined;
    for (const token of [...tokensOf(code), { op: ";" }]) {
      if (typeof token === "string" || "pattern" in token) {
        const word = typeof token === "string" ? token : UNKNOWN;
        if (redirection === undefined) words.push(word);
        else if (redirection.includes(">") && cwd && isKnown(word))
          found.written.push(relative(folder, resolve(cwd, word)));
        redirection = undefined;
      } else if ("op" in token && /^&?[<>]/.test(token.op)) {
        redirection = token.op;
      } else if (words.length > 0) {
        const [program = "", target = UNKNOWN] = words;
        if (program === "cd") cwd = cwd && isKnown(target) ? resolve(cwd, target) : undefined;
        else if (cwd)
          walkCommand(
            words.filter((word) => !/^(if|then|else|do|!)$/.test(word)),
            cwd,
            mustExist,
          );
        mustExist &&= HARMLESS.includes(program) || ("op" in token && token.op === "|");
        words = [];
      }
    }
  }

  if (typeof command === "string") walkShell(command, folder, true);
  else walkCommand(command, folder, true);
  return found;
}

/** A command that runs the same files as a class's module does. */
export const moduleCommandOf = (classPath: string): string[] => [
  "python",
  "-m",
  classPath.replace(/[:.][^:.]*$/, ""),
];

function tokensOf(code: string): ReturnType<typeof parse<string>> {
  try {
    return parse(code.replace(/(?<!\\)\n/g, "\n;"), (name) =>
      name === "PWD" && !/\bcd\b/.test(code) ? "." : UNKNOWN,
    );
  } catch {
    // The shell itself will say what is wrong with it.
    return [];
  }
}
