/** What the caller asked to run. */
export interface Invocation {
  command: string;
  args: readonly string[];
  cwd: string;
  env: Readonly<Record<string, string | undefined>>;
  /** `command` is a script for the system's shell. */
  isScript: boolean;
}

/** The same, as the system takes it. */
export interface Program {
  file: string;
  argv: string[];
  env: [string, string | undefined][];
}

export function posixProgram({ command, args, env, isScript }: Invocation): Program {
  const argv: [string, ...string[]] = isScript ? ["/bin/sh", "-c", command] : [command, ...args];
  return { file: argv[0], argv, env: Object.keys(env).map((name) => [name, env[name]]) };
}
