import { execSync } from "node:child_process";
import { existsSync, rmSync, symlinkSync } from "node:fs";
import { basename, resolve } from "node:path";

/**
 * A lockfile holds one version of a package. This one holds better-sqlite3 13, which ships its binaries but needs
 * Node 22, so on Node 20 npm leaves it out. There, version 12 is built and linked in its place.
 */
export function provideSqlite(): void {
  const [wanted, older] = ["node_modules/better-sqlite3", resolve("node_modules/better-sqlite3-node20")];
  if (!process.versions.node.startsWith("20.")) return;
  if (!existsSync(`${older}/build/Release/better_sqlite3.node`)) {
    console.error("Building SQLite for Node 20, once. Node 22 and later need no build.");
    execSync("npm run install", { cwd: older, stdio: "pipe", maxBuffer: 2 ** 26 });
  }
  rmSync(wanted, { recursive: true, force: true });
  // Relative, so that the checkout can be moved.
  symlinkSync(basename(older), wanted, "junction");
}
