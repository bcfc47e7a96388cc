import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";

/** For `skipIf`. Under CI, which installs every tool, a missing one fails the suite instead. */
export function lacks(what, isPresent) {
  if (isPresent) return false;
  if (process.env.REINS_TEST_NO_SKIPS) throw new Error(`${what} is missing, and skips are failures here`);
  console.warn(`Skipping the tests that need ${what}`);
  return true;
}

export const lacksTool = (name) => lacks(name, spawnSync("sh", ["-c", 'command -v "$0"', name]).status === 0);

export const sharedFile = (name) => fileURLToPath(new URL(`../../../shared/${name}`, import.meta.url));

/** A virtual machine takes longer to build and to run than CI has, so its absence is a skip even there. */
export function lacksGuest() {
  if (process.env.REINS_TEST_GUEST) return false;
  console.warn("Skipping the tests that need a virtual machine (REINS_TEST_GUEST)");
  return true;
}

/** No script can install these, so their absence is a skip even under CI. */
export function lacksShared(name) {
  if (existsSync(sharedFile(name))) return false;
  console.warn(`Skipping the tests that need ../shared/${name}`);
  return true;
}
