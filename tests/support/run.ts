import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { startReins } from "./cli.js";
import { scratchFolder } from "./scratch.js";

export const jsonLines = (values) => values.map((value) => `${JSON.stringify(value)}\n`).join("");

export const numbered = (count) => Array.from({ length: count }, (_, n) => ({ n }));

/** A folder with `tasks.jsonl` in it, in which `reins run` can be called again and again. */
export function project(tasks) {
  const folder = scratchFolder();
  const path = (name) => join(folder, name);
  const write = (name, content) => writeFileSync(path(name), content);
  const read = (name) => (existsSync(path(name)) ? readFileSync(path(name), "utf8") : "");
  const lines = (name) => read(name).split("\n").filter(Boolean);
  write("tasks.jsonl", typeof tasks === "string" ? tasks : jsonLines(tasks));

  const start = (args, { env, ...options } = {}) =>
    startReins(["run", "tasks.jsonl", "--out", "out.jsonl", ...args], {
      cwd: folder,
      input: "",
      // Work folders go there too, so the test can see them and nothing outlasts it.
      env: { TMPDIR: folder, ...env },
      ...options,
    });
  const rows = () => lines("out.jsonl").map((line) => JSON.parse(line));
  const run = async (args, options) => ({ ...(await start(args, options).result), rows: rows() });
  return { folder, path, write, read, lines, start, run, rows };
}

/** The arguments that make a shell script the agent. Further ones become $1, $2… */
export const sh = (script, ...args) => ["--", "sh", "-c", script, "agent", ...args];
