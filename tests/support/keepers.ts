import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, vi } from "vitest";
import { buildKeeper } from "../../scripts/keeper-build.js";

export const isLinux = process.platform === "linux";
/** On a Mac, this system's keeper is the process-group one. */
export const KEEPERS = ["this system's keeper", ...(isLinux ? ["the process-group keeper"] : [])];

/** Builds another keeper, and has every test of the enclosing suite use it. */
export function useKeeper(variant, flags = []) {
  let folder = "";
  beforeAll(() => {
    folder = mkdtempSync(join(tmpdir(), "reins-keeper-"));
    const output = join(folder, "reins-keeper");
    buildKeeper({ variant, output, flags: ["-Werror", ...flags] });
    vi.stubEnv("REINS_KEEPER", output);
  });
  afterAll(() => {
    vi.unstubAllEnvs();
    rmSync(folder, { recursive: true });
  });
}

export const parentOf = (pid) =>
  Number(/^PPid:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]);
