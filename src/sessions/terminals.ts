import { type CreateTerminalRequest, RequestError } from "@agentclientprotocol/sdk";
import { messageOf } from "../scope/message.js";
import { Scope } from "../scope/scope.js";
import type { StopOptions, Stoppable } from "../scope/stoppable.js";
import { SpawnError } from "../tree/errors.js";
import { GRACE_MS_DEFAULT } from "../tree/limits.js";
import type { SpawnOptions } from "../tree/spawn.js";
import { pathsOf } from "./file-access.js";
import type { AgentOptions } from "./options.js";
import type { OwnedTree, Runtime } from "./runtime.js";
import { Terminal } from "./terminal.js";

export const DISPOSAL_MS = 30_000;
export const OUTPUT_BYTES_DEFAULT = 1024 * 1024;
const OUTPUT_BYTES_MAX = 8 * 1024 * 1024;
const TERMINALS_MAX = 128;

/** One agent's terminals. An id stays valid until its release has succeeded. */
export class Terminals implements Stoppable {
  readonly #scope: Scope<Terminal>;
  #created = 0;

  constructor(
    private readonly options: AgentOptions,
    private readonly runtime: Runtime,
  ) {
    this.#scope = new Scope({ deadlineMs: DISPOSAL_MS, clock: runtime.clock });
  }

  /** One is starting, or may have something running. */
  get isAnyLive(): boolean {
    return this.#scope.size > this.#scope.members().length || this.liveTrees().length > 0;
  }

  liveTrees(): OwnedTree[] {
    return this.#scope.members().flatMap(({ isLive, tree }) => (isLive ? [tree] : []));
  }

  async create(request: CreateTerminalRequest): Promise<string> {
    if (this.#scope.size >= TERMINALS_MAX) {
      throw RequestError.invalidRequest(undefined, `${TERMINALS_MAX} terminals are open. Release some.`);
    }
    const key = `terminal-${++this.#created}`;
    const bytesMax = Math.floor(
      Math.min(Math.max(request.outputByteLimit ?? OUTPUT_BYTES_DEFAULT, 0), OUTPUT_BYTES_MAX),
    );
    await forAgent(
      this.#scope.start(async () => new Terminal(await this.#spawn(request), bytesMax), { key }),
    );
    return key;
  }

  find(id: string): Terminal | undefined {
    return this.#scope.get(id);
  }

  get(id: string): Terminal {
    const terminal = this.find(id);
    if (!terminal) throw RequestError.resourceNotFound(id);
    return terminal;
  }

  kill(id: string): Promise<void> {
    return forAgent(this.get(id).stop());
  }

  release(id: string): Promise<void> {
    return forAgent(this.#scope.release(this.get(id)));
  }

  stop(options?: StopOptions): Promise<void> {
    return this.#scope.stop(options);
  }

  async #spawn({ command, args = [], cwd, env = [] }: CreateTerminalRequest): Promise<OwnedTree> {
    const { memoryBytesMax, processesMax, graceMs = GRACE_MS_DEFAULT } = this.options;
    const options: SpawnOptions = {
      cwd: pathsOf(this.runtime.files).resolve(this.options.cwd ?? ".", cwd ?? "."),
      env: {
        ...(this.options.env ?? process.env),
        ...Object.fromEntries(env.map(({ name, value }) => [name, value])),
      },
      stdio: ["ignore", "pipe", "pipe"],
      keepDescendants: true,
      graceMs: Math.min(graceMs, GRACE_MS_DEFAULT),
      memoryBytesMax,
      processesMax,
    };
    try {
      return await this.runtime.spawn(command, args, options);
    } catch (error) {
      // Some agents send a whole shell line as the command, as editors let them.
      const isShellLine =
        error instanceof SpawnError && error.step === "command" && args.length === 0 && /\s/.test(command);
      if (!isShellLine) throw error;
      return this.runtime.spawnShell(command, options);
    }
  }
}

/** Puts a failure where agents look for it: in the error's message. */
async function forAgent(work: Promise<unknown>): Promise<void> {
  await work.catch((error: unknown) => {
    throw RequestError.internalError(undefined, messageOf(error));
  });
}
