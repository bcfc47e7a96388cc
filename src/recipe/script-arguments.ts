import { win32 } from "node:path";
import { BadInputError } from "../errors/bad-input.js";
import type { RawJson } from "../json/raw-json.js";
import { fillPlaceholders, isOnePlaceholder, placeholdersIn } from "./placeholders.js";
import { SCRIPT_NAMES, type TaskNeeds } from "./recipe.js";

interface Interpreter {
  name: RegExp;
  /** The option after which code follows. It may have the code attached, as the group `code`. */
  scriptOption: RegExp;
  /** Options whose value is the next argument, which is therefore not a file to run. */
  valuedOption?: RegExp;
  /** It joins all remaining arguments into one script. */
  takesRest?: true;
}

const INTERPRETERS: Interpreter[] = [
  { name: /^(ba|da|z|k|a|fi|t?c)?sh$/, scriptOption: /^-[a-z]*c[a-z]*$/i, valuedOption: /^[-+][a-z]*o$/i },
  {
    name: /^(py|pypy|pythonw?)[\d.]*$/,
    scriptOption: /^-[BEIOSbdiqsuv]*c(?<code>.*)$/s,
    valuedOption: /^-[WX]$/,
  },
  {
    name: /^(node|nodejs|bun|tsx|deno)$/,
    scriptOption: /^(-[ep]+|eval|--(eval|print)(=(?<code>.*))?)$/s,
    valuedOption: /^(-r|--require|--import|--loader|--input-type)$/,
  },
  { name: /^(perl|ruby|lua|rscript)[\d.]*$/, scriptOption: /^-[alnpw]*e(?<code>.*)$/is },
  { name: /^php[\d.]*$/, scriptOption: /^-r$/ },
  { name: /^cmd$/, scriptOption: /^\/[ck](?<code>.*)$/is, takesRest: true },
  { name: /^(powershell|pwsh)$/, scriptOption: /^-c(ommand)?$/i, valuedOption: /^-ex/i, takesRest: true },
];

/** Filling a placeholder there would turn a task's text into code. A script that is one field is meant to. */
export function refuseSplicedCode(script: string, task?: RawJson): void {
  const [field] = placeholdersIn(script, task);
  if (field === undefined || isOnePlaceholder(script, task)) return;
  const name = field.toUpperCase().replace(/\W+/g, "_").replace(/^_$/, "TASK");
  const source = field === "." ? "input" : `input.${field}`;
  const word = /^[\w.-]+$/.test(source) ? `${name}=${source}` : `'${name}=${source}'`;
  throw new BadInputError(
    `{{${field}}} stands inside a script, where a task's text would run as code. ` +
      `Pass it with --env ${word} and read that variable in the script.`,
  );
}

/** Only a task shows whether braces with an unusual name in them are a placeholder. */
export function fillScript(script: string, task: RawJson): string {
  refuseSplicedCode(script, task);
  return fillPlaceholders(script, task);
}

export function fillCommand(command: readonly string[], task: RawJson): string[] {
  if (command.some((word) => word.includes("{{")))
    for (const script of scriptsIn(command)) refuseSplicedCode(script, task);
  return command.map((word) => fillPlaceholders(word, task));
}

function interpreterCalled(word: string): Interpreter | undefined {
  const program = win32
    .basename(word)
    .toLowerCase()
    .replace(/\.exe$/, "");
  return INTERPRETERS.find(({ name }) => name.test(program));
}

export const isInterpreter = (word: string): boolean => interpreterCalled(word) !== undefined;

/** The code that a command hands to interpreters, also behind a wrapper such as `env` or `docker run`. */
export function scriptsIn(command: readonly string[]): string[] {
  return command.flatMap((word, at) => {
    const interpreter = interpreterCalled(word);
    return interpreter ? scriptsOf(interpreter, command.slice(at + 1)) : [];
  });
}

function scriptsOf({ scriptOption, valuedOption, takesRest }: Interpreter, args: string[]): string[] {
  const scripts: string[] = [];
  let isScriptDue = false;
  for (let at = 0; at < args.length; at++) {
    const arg = args[at] ?? "";
    const match = scriptOption.exec(arg);
    const attached = match?.groups?.code;
    if (match && takesRest) return [[attached, ...args.slice(at + 1)].join(" ").trim()];
    if (attached) scripts.push(attached);
    else if (match) isScriptDue = true;
    else if (valuedOption?.test(arg)) at++;
    else if (/^(-[\w=-]*|\/[a-z](:\w+)?)$/i.test(arg)) continue;
    else if (isScriptDue) return [...scripts, arg];
    else if (!arg.startsWith("-")) break;
  }
  return scripts;
}

/** All the code in a recipe's command and scripts. */
export const scriptsAmong = (recipe: TaskNeeds): string[] => [
  ...scriptsIn(recipe.command ?? []),
  ...SCRIPT_NAMES.flatMap((name) => recipe[name] ?? []),
];
