const CHECK_EVERY_MS = 100;
/** Read at start-up, so that a parent that dies while Reins is loading is noticed too. */
const parentAtStart = process.ppid;

/** Calls back once when the process that started this one has ended. It does not keep Node alive. */
export function watchParent(onDeath: () => void): void {
  const timer = setInterval(() => {
    if (isParentAlive()) return;
    clearInterval(timer);
    onDeath();
  }, CHECK_EVERY_MS).unref();
}

function isParentAlive(): boolean {
  if (process.platform !== "win32") return process.ppid === parentAtStart;
  // Windows does not hand orphans to another parent. Signal 0 only asks; it does nothing to the process.
  try {
    return process.kill(parentAtStart, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "EPERM";
  }
}
