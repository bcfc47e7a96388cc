import { ScopeClosedError } from "../scope/scope.js";
import { Channel } from "./channel.js";
import { launch, UnheardError } from "./launch.js";
import { checkedLimits, type Limits } from "./limits.js";
import type { Link } from "./link.js";
import { borrowMarker } from "./markers.js";
import type { Outcome } from "./outcome.js";
import { takeKeeper } from "./spare-keepers.js";
import { checkedCommand, encodeStart, type Start } from "./start-request.js";
import { checkedStdio, type OutputTaker, type StdioOption } from "./stdio.js";
import type { Tree } from "./tree.js";

export interface SpawnOptions extends Limits {
  cwd?: string;
  /** Replaces this process's environment. */
  env?: Readonly<Record<string, string | undefined>>;
  /** One for all three streams, or one for each. Default `"pipe"`. */
  stdio?: StdioOption;
  /** Let descendants outlive the root, until `stop`. The timeout then covers the root alone. */
  keepDescendants?: boolean;
  /** Stops the tree. If it aborts before the start, nothing is started. */
  signal?: AbortSignal;
  /** @internal A `Scope` stops the tree, so `signal` need only prevent its start. That spares a listener. */
  isInScope?: boolean;
  /** @internal On a terminal, the root joins this process's group instead of starting a session. */
  foreground?: boolean;
  /** @internal The root also gets this process's own streams, as descriptors 4 to 6. */
  lendsStdio?: boolean;
  /** @internal A file that exists for as long as the tree may. */
  marker?: string;
  /** @internal In place of `stdout` and `stderr`. It spares the cost of a pipe that is never written to. */
  takeOutput?: OutputTaker;
  /** @internal */
  isScript?: boolean;
  /**
   * @internal A keeper inside another tree: a sandbox's, or a warm worker's. Paths are as that keeper sees them.
   * `marker` is that outer tree's, which alone can confirm this one's end if both are killed.
   */
  inside?: { link(): Promise<Link>; confinement?: readonly string[]; marker?: string };
}

/** Below any listener's backlog, and few enough that a start never waits long behind the others. */
const STARTS_AT_ONCE_MAX = 64;
let startsInFlight = 0;
const waitingStarts = new Set<() => void>();

/** Starts a command as the root of an owned tree. No shell is involved. */
export async function spawn(
  command: string,
  args: readonly string[] = [],
  options: SpawnOptions = {},
): Promise<Tree> {
  checkedCommand(command, args);
  const { signal, inside } = options;
  const start: Start = {
    limits: checkedLimits(options),
    command,
    args,
    cwd: options.cwd ?? ".",
    env: options.env ?? process.env,
    stdio: checkedStdio(options.stdio),
    keepDescendants: options.keepDescendants === true,
    foreground: options.foreground === true,
    lendsStdio: options.lendsStdio,
    isScript: options.isScript === true,
    takeOutput: options.takeOutput,
    marker: inside?.marker ? undefined : options.marker,
    confinement: inside?.confinement,
  };
  const request = encodeStart(start);

  const unmark = inside?.marker && options.marker ? borrowMarker(options.marker, inside.marker) : undefined;
  const ask = async (): Promise<Tree> => {
    signal?.throwIfAborted();
    return launch(inside ? new Channel(await inside.link()) : await takeKeeper(start.stdio), start, request);
  };
  const askTwice = (): Promise<Tree> =>
    ask().catch((error: unknown) => (error instanceof UnheardError ? ask() : Promise.reject(error)));
  const tree = await whenThereIsRoom(askTwice).catch((error: { outcome?: Outcome }) => {
    if (error?.outcome?.clean !== false) unmark?.();
    throw error;
  });
  if (unmark) void tree.done.then(({ clean }) => clean && unmark());
  if (signal && !options.isInScope) stopOnAbort(tree, signal);
  return tree;
}

/** Runs a script by `sh -c`, or on Windows by `cmd /c`. */
export function spawnShell(script: string, options?: SpawnOptions): Promise<Tree> {
  return spawn(script, [], { ...options, isScript: true });
}

async function whenThereIsRoom(start: () => Promise<Tree>): Promise<Tree> {
  if (startsInFlight < STARTS_AT_ONCE_MAX) startsInFlight++;
  else await new Promise<void>((resolve) => waitingStarts.add(resolve));
  try {
    return await start();
  } finally {
    const [next] = waitingStarts;
    if (next && waitingStarts.delete(next)) next();
    else startsInFlight--;
  }
}

function stopOnAbort(tree: Tree, signal: AbortSignal): void {
  const stop = (): void => {
    const cause = signal.reason instanceof ScopeClosedError ? signal.reason.stopCause : "cancelled";
    // A failure shows in `done`.
    tree.stop({ cause }).catch(() => {});
  };
  if (signal.aborted) stop();
  signal.addEventListener("abort", stop);
  void tree.done.then(() => signal.removeEventListener("abort", stop));
}
