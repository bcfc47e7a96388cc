// Which files a recipe's commands run, as far as their text tells. What a script imports is not followed.
import { readFileSync, statSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { parse } from "shell-quote";
import { placeholdersIn } from "../../rollout/placeholders.js";
import { isInterpreter, scriptsIn } from "../../runners/script-arguments.js";

const SCRIPT_NAME = /\.(py|[cm]?[jt]s|(ba|z)?sh|rb|pl|php|lua|r|jl|ps1|bat|cmd|awk|jq)$/i;
/** Anything larger is a program that was installed, not one that is edited. */
const SCRIPT_BYTES_MAX = 8 * 1024 * 1024;
/** Stands for what only the running shell can know. */
const UNKNOWN = "\0";
const WRAPPERS = ["env", "exec", "time", "timeout", "nice", "nohup", "uv", "poetry", "run", "npx"];
/** These make no file, so what follows them must be there already. */
const HARMLESS = ["cd", "set", "export", ":"];
const SHELL = /(^|[/\\])(ba|da|z|k|a)?sh(\.exe)?$/;

export interface ScriptFiles {
  /** By path from the command's folder. */
  contents: Map<string, Buffer>;
  /** Plainly run, and not there. */
  missing: string[];
  /** What a redirection writes. */
  written: string[];
}

/** `command` is a program with its arguments, or else shell code. */
export function scriptFilesOf(command: string | readonly string[], folder: string): ScriptFiles {
  const found: ScriptFiles = { contents: new Map(), missing: [], written: [] };
  const isKnown = (word: string): boolean =>
    !word.includes(UNKNOWN) && placeholdersIn(word).length === 0 && !word.startsWith("~");

  /** False if there is no such file. */
  function take(word: string, cwd: string): boolean {
    const path = resolve(cwd, word);
    const name = word === path ? path : relative(folder, path).replaceAll("\\", "/");
    const stats = statSafely(path);
    if (!stats?.isFile() || stats.size > SCRIPT_BYTES_MAX || found.contents.has(name))
      return stats !== undefined;
    const content = readFileSync(path);
    // A compiled program is the machine's own, and differs from one host to the next.
    if (content.includes(0)) return true;
    found.contents.set(name, content);
    if (/\.(ba|z)?sh$/.test(path) || /^#!.*\b(ba|da)?sh\b/.test(content.toString("utf8", 0, 80)))
      walkShell(content.toString(), cwd, false);
    return true;
  }

  function walkCommand(words: readonly string[], cwd: string, mustExist: boolean): void {
    const own = words.slice(
      Math.max(
        0,
        words.findIndex((word) => !WRAPPERS.includes(word) && !/^(\w+=|\d+[smh]?$)/.test(word)),
      ),
    );
    const [program = "", ...args] = own;
    const options = args.slice(
      0,
      Math.max(
        0,
        args.findIndex((arg) => !arg.startsWith("-")),
      ),
    );
    const inline = scriptsIn(own);
    const operand = isInterpreter(program) && inline.length === 0 ? args[options.length] : undefined;
    if (SHELL.test(program)) for (const code of inline) walkShell(code, cwd, mustExist);
    if (operand !== undefined && options.at(-1) === "-m") {
      for (const file of [".py", "/__main__.py"])
        if (isKnown(operand)) take(operand.replaceAll(".", "/") + file, cwd);
    } else if (
      operand !== undefined &&
      isKnown(operand) &&
      !take(operand, cwd) &&
      mustExist &&
      SCRIPT_NAME.test(operand)
    ) {
      found.missing.push(operand);
    }
    if (/[/\\]/.test(program) && isKnown(program) && !take(program, cwd) && mustExist)
      found.missing.push(program);
    // Such as the file after `pytest`. An argument of a script may be one that the script writes.
    if (
      operand === undefined &&
      inline.length === 0 &&
      !/[/\\]/.test(program) &&
      !/^(cp|mv|tee|touch|rm|cat|echo|printf|sed|test|\[|grep|cmp|diff)$/.test(program)
    )
      for (const word of args) if (SCRIPT_NAME.test(word) && isKnown(word)) take(word, cwd);
  }

  function walkShell(code: string, start: string, mustExistAtFirst: boolean): void {
    let [cwd, mustExist, words] = [start as string | undefined, mustExistAtFirst, [] as string[]];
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

/** A class's own module, if it stands in the folder. */
export function moduleFilesOf(classPath: string, folder: string): ScriptFiles {
  const stem = classPath.replace(/[:.][^:.]*$/, "").replaceAll(".", "/");
  const names = [`${stem}.py`, `${stem}/__init__.py`].filter((name) =>
    statSafely(join(folder, name))?.isFile(),
  );
  return {
    contents: new Map(names.map((name) => [name, readFileSync(join(folder, name))])),
    missing: [],
    written: [],
  };
}

function tokensOf(code: string): ReturnType<typeof parse<string>> {
  try {
    return parse(code.replace(/(?<!\\)\n/g, "\n;"), () => UNKNOWN);
  } catch {
    // The shell itself will say what is wrong with it.
    return [];
  }
}

function statSafely(path: string): ReturnType<typeof statSync> {
  try {
    return statSync(path);
  } catch {
    return undefined;
  }
}
