import { win32 } from "node:path";
import { BadInputError } from "../rollout/bad-input.js";
import { isOnePlaceholder, placeholdersIn } from "../rollout/placeholders.js";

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
export function refuseSplicedCode(script: string): void {
  const [field] = placeholdersIn(script);
  if (field === undefined || isOnePlaceholder(script)) return;
  const name = field.toUpperCase().replace(/\W+/g, "_").replace(/^_$/, "TASK");
  const source = field === "." ? "input" : `input.${field}`;
  throw new BadInputError(
    `{{${field}}} stands inside a script, where a task's text would run as code. ` +
      `Pass it with --env ${name}=${source} and read that variable in the script.`,
  );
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
