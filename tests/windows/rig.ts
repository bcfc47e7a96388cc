import { execFileSync, spawn, spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { afterAll, beforeAll } from "vitest";
import { buildKeeper } from "../../scripts/keeper-build.js";
import { keeperFile } from "../../src/tree/keeper-path.js";
import { lacks, lacksTool } from "../support/requires.js";

const isNative = process.platform === "win32";
const { REINS_TEST_WINDOWS_NODE, REINS_TEST_SQLITE_13 } = process.env;
const node = isNative ? process.execPath : REINS_TEST_WINDOWS_NODE;
const COMPILER = isNative ? ["gcc"] : ["zig", "cc", "-target", "x86_64-windows-gnu"];

export const lacksWindows =
  !isNative &&
  (lacks("Windows Node (REINS_TEST_WINDOWS_NODE)", node) ||
    lacks("better-sqlite3 13 (REINS_TEST_SQLITE_13)", REINS_TEST_SQLITE_13) ||
    lacksTool("wine") ||
    lacksTool("zig"));

const windowsPath = (path) => (isNative ? path : `Z:${path.replaceAll("/", "\\")}`);

/** A copy of the built package, in a folder with a space and Unicode in its name, run by Windows Node. */
export function useWindows() {
  const rig = { folder: "", run, scenario, windowsPath };

  beforeAll(() => {
    const folder = fs.realpathSync.native(fs.mkdtempSync(join(tmpdir(), "reins é 你-")));
    rig.folder = folder;
    for (const path of ["package.json", "dist", "examples", "tests"]) {
      fs.cpSync(path, join(folder, path), { recursive: true });
    }
    fs.mkdirSync(join(folder, "node_modules"));
    for (const name of fs.readdirSync("node_modules").filter((entry) => !entry.startsWith("."))) {
      const source =
        name === "better-sqlite3" && !isNative ? REINS_TEST_SQLITE_13 : resolve("node_modules", name);
      fs.symlinkSync(source, join(folder, "node_modules", name), "junction");
    }
    buildKeeper({ variant: "win32", output: join(folder, keeperFile("win32", "x64")), compiler: COMPILER });
    const [compiler, ...flags] = COMPILER;
    fs.mkdirSync(join(folder, "bin"));
    execFileSync(compiler, [
      ...flags,
      "-O2",
      "-s",
      "tests/windows/fixtures/watcher.c",
      "-o",
      join(folder, "bin/watcher.exe"),
    ]);
    fs.writeFileSync(join(folder, "bin/wrapper.cmd"), "@node tests\\windows\\fixtures\\family.js\r\n");
    // Without a server that lingers, Wine starts up afresh for every program.
    if (!isNative) spawnSync("wineserver", ["-p20"], { stdio: "ignore" });
  }, 900_000);
  afterAll(() => fs.rmSync(rig.folder, { recursive: true, force: true, maxRetries: 5 }));

  /** Under Wine, Node crashes if its streams are Linux pipes, so they are files. */
  async function run(args, { cwd = ".", input = "" } = {}) {
    const files = ["in", "out", "err"].map((name) => join(rig.folder, `${randomUUID()}.${name}`));
    fs.writeFileSync(files[0], input);
    const stdio = files.map((file, fd) => fs.openSync(file, fd === 0 ? "r" : "w"));
    const path = [join(rig.folder, "bin"), dirname(node)].map(windowsPath).join(";");
    const env = isNative ? { PATH: `${path};${process.env.PATH}` } : { WINEPATH: path, LC_ALL: "C.UTF-8" };
    const [program, ...prefix] = isNative ? [node] : ["wine", node];
    const options = { cwd: join(rig.folder, cwd), stdio, env: { ...process.env, REINS_KEEPER: "", ...env } };
    const [status] = await once(spawn(program, [...prefix, ...args], options), "exit");
    for (const fd of stdio) fs.closeSync(fd);
    return { status, stdout: fs.readFileSync(files[1], "utf8"), stderr: fs.readFileSync(files[2], "utf8") };
  }

  async function scenario(name, input = {}) {
    const file = `${randomUUID()}.json`;
    fs.writeFileSync(join(rig.folder, file), JSON.stringify(input));
    const { stdout, stderr } = await run(["tests/windows/fixtures/scenarios.js", name, file]);
    if (!stdout) throw new Error(`The scenario printed nothing: ${stderr}`);
    return JSON.parse(stdout);
  }

  return rig;
}
