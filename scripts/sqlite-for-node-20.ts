import { execSync } from "node:child_process";
import { existsSync, mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";

/** npm leaves a folder alone whose name begins with a dot. */
const FOLDER = ".sqlite-for-node-20";
const PACKAGE = `${FOLDER}/node_modules/better-sqlite3`;
const VERSION = "12.11.1";

/**
 * A lockfile holds one version of a package. This one holds better-sqlite3 13, which ships its binaries but needs
 * Node 22, so on Node 20 npm leaves it out. There, version 12 is built and linked in its place. It is no
 * devDependency, because npm 10 would then compile it for minutes on every Node, also to install from a git URL.
 */
export function provideSqlite(): void {
  if (!process.versions.node.startsWith("20.")) return;
  const [folder, older, wanted] = [
    resolve("node_modules", FOLDER),
    resolve("node_modules", PACKAGE),
    "node_modules/better-sqlite3",
  ];
  if (!existsSync(`${older}/build/Release/better_sqlite3.node`)) {
    console.error("Building SQLite for Node 20, once. Node 22 and later need no build.");
    mkdirSync(folder, { recursive: true });
    writeFileSync(`${folder}/package.json`, JSON.stringify({ dependencies: { "better-sqlite3": VERSION } }));
    const quietly = { stdio: "pipe", maxBuffer: 2 ** 26 } as const;
    execSync("npm install --prefix . --global=false --ignore-scripts --no-audit --no-fund", {
      cwd: folder,
      ...quietly,
    });
    execSync("npm run install", { cwd: older, ...quietly });
  }
  rmSync(wanted, { recursive: true, force: true });
  // Relative, so that the checkout can be moved.
  symlinkSync(PACKAGE, wanted, "junction");
}
