import { deferred } from "../scope/deferred.js";
import { watchParent } from "../tree/parent.js";
import { exitStatusOfSignal } from "./exit-status.js";

export interface Interruption {
  readonly first: Promise<NodeJS.Signals>;
  /** Aborts on the first signal. */
  readonly interrupted: AbortSignal;
  /** Aborts on a second one. */
  readonly force: AbortSignal;
  /** 128 + the first signal, once there has been one. */
  exitStatus(): number | undefined;
}

/** Installs the command's signal handlers. The parent's death counts as SIGHUP. */
export function watchInterruption({ dieWithParent = false } = {}): Interruption {
  const first = deferred<NodeJS.Signals>();
  const [interrupted, force] = [new AbortController(), new AbortController()];
  let received: NodeJS.Signals | undefined;
  const note = (signal: NodeJS.Signals): void => {
    // A closing terminal sends SIGHUP twice, and a parent that signals may then exit. Neither is impatience.
    if (received && signal !== "SIGHUP") force.abort();
    received ??= signal;
    first.resolve(received);
    interrupted.abort();
  };
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) process.on(signal, note);
  if (dieWithParent) watchParent(() => note("SIGHUP"));
  return {
    first: first.promise,
    interrupted: interrupted.signal,
    force: force.signal,
    exitStatus: () => received && exitStatusOfSignal(received),
  };
}
