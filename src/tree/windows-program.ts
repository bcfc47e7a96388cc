import { win32 as path } from "node:path";
import { SpawnError } from "./errors.js";
import { isFile } from "./is-file.js";
import type { Invocation, Program } from "./program.js";

/** Anything else is a document, which only a shell would open. */
const RUNNABLE = /\.(?:com|exe|bat|cmd)$/i;
const BATCH = /\.(?:bat|cmd)$/i;
const COMMAND_LINE_LENGTH_MAX = 32_766;
const CMD_LINE_LENGTH_MAX = 8000;

/** Windows passes a program one string, and leaves finding the program to the caller. */
export function windowsProgram(invocation: Invocation): Program {
  const { command, args, isScript } = invocation;
  const env = environmentOf(invocation);
  const refuse = (code: string, reason: string): never => {
    throw new SpawnError(command, "command", code, reason);
  };
  const program = (file: string, line: string, lengthMax: number): Program => {
    if (line.length > lengthMax) refuse("E2BIG", `its command line exceeds ${lengthMax} characters`);
    const sorted = [...env].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, variable]) => variable);
    return { file, argv: [line], env: sorted };
  };
  const throughCmd = (line: string): Program => {
    const cmd = path.join(process.env.SystemRoot ?? "C:\\Windows", "System32", "cmd.exe");
    // No AutoRun script, no !variable! expansion, and only the outer quotes removed.
    return program(cmd, `cmd.exe /d /v:off /s /c "${line}"`, CMD_LINE_LENGTH_MAX);
  };

  if (isScript) {
    const script = command.trim();
    if (/[\r\n]/.test(script))
      refuse("EINVAL", "cmd.exe would run only its first line; join the lines with &&");
    return throughCmd(script);
  }
  const file = findProgram(invocation, env) ?? refuse("ENOENT", "it was not found");
  if (!BATCH.test(file)) return program(file, [file, ...args].map(quote).join(" "), COMMAND_LINE_LENGTH_MAX);

  // Inside quotes, cmd.exe still expands %, ends the string at a quote, and stops at a line break.
  const words = [file, ...args];
  const unsafe = words.findIndex((word) => /["%]|(?!\t)\p{Cc}/u.test(word));
  if (unsafe >= 0) {
    const place = unsafe === 0 ? "its path" : `argument ${unsafe}`;
    refuse(
      "EINVAL",
      `${place} holds a quote, a percent sign or a line break, which cmd.exe cannot pass to a batch file intact; use stdin, a file or a variable`,
    );
  }
  return throughCmd(words.map(quote).join(" "));
}

/** By upper-case name: Windows ignores case, and wants them sorted that way. */
type Environment = Map<string, [string, string]>;

function environmentOf({ env }: Invocation): Environment {
  const variables: Environment = new Map();
  // Sockets and cryptography fail without SystemRoot.
  for (const [name, value] of [["SystemRoot", process.env.SystemRoot] as const, ...Object.entries(env)]) {
    if (value !== undefined) variables.set(name.toUpperCase(), [name, value]);
  }
  return variables;
}

/** Unlike cmd.exe, it does not look in the working folder for a bare name: that folder may be an agent's. */
function findProgram({ command, cwd }: Invocation, env: Environment): string | undefined {
  const list = (name: string): string[] =>
    (env.get(name)?.[1] ?? process.env[name] ?? "").replaceAll('"', "").split(";").filter(Boolean);
  const folders = /[\\/:]/.test(command) ? ["."] : list("PATH");
  const extensions = ["", ...list("PATHEXT"), ".com", ".exe"];
  return folders
    .flatMap((folder) => extensions.map((extension) => path.resolve(cwd, folder, command + extension)))
    .find((file) => RUNNABLE.test(file) && isFile(file));
}

/** As the C runtime reads it back. Whatever cmd.exe gives a meaning to ends up inside the quotes. */
function quote(argument: string): string {
  if (/^[\w.:\\/-]+$/.test(argument)) return argument;
  // Backslashes are doubled only before a quote, the closing one included.
  const escaped = argument.replace(/(?<!\\)(\\*)(?="|$)/g, "$1$1").replaceAll('"', '\\"');
  return `"${escaped}"`;
}
