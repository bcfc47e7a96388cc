import { deferred } from "../scope/deferred.js";
import { watchParent } from "../tree/parent.js";
import { signalNumber } from "../tree/protocol.js";

export interface Interruption {
  readonly first: Promise<NodeJS.Signals>;
  /** Aborts on a second signal, which asks for force. */
  readonly second: AbortSignal;
  /** 128 + the first signal, once there has been one. */
  exitStatus(): number | undefined;
}

export const exitStatusOfSignal = (signal: string): number => 128 + signalNumber(signal);

/** Installs the command's signal handlers. The parent's death counts as SIGHUP. */
export function watchInterruption({ dieWithParent = false } = {}): Interruption {
  const first = deferred<NodeJS.Signals>();
  const second = new AbortController();
  let received: NodeJS.Signals | undefined;
  const note = (signal: NodeJS.Signals): void => {
    // A closing terminal sends SIGHUP twice, and a parent that signals may then exit. Neither is impatience.
    if (received && signal !== "SIGHUP") second.abort();
    received ??= signal;
    first.resolve(received);
  };
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) process.on(signal, note);
  if (dieWithParent) watchParent(() => note("SIGHUP"));
  return {
    first: first.promise,
    second: second.signal,
    exitStatus: () => received && exitStatusOfSignal(received),
  };
}
