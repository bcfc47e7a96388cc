import { execFileSync } from "node:child_process";
import { randomInt } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";

/** A number of seconds for `sleep` that no other process has among its arguments. It ends by itself. */
export const newMark = () => `${randomInt(200, 300)}.${randomInt(1e8, 1e9)}`;

/** Pids of live processes with the mark as an argument, found by a scan that shares nothing with Reins. */
export function survivors(mark) {
  if (process.platform === "darwin") {
    const rows = execFileSync("ps", ["-axwwo", "pid=,args="], { encoding: "utf8" }).split("\n");
    return rows.filter((row) => row.endsWith(`sleep ${mark}`)).map((row) => Number.parseInt(row, 10));
  }
  return readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name) && argumentsOf(name).includes(mark))
    .map(Number);
}

function argumentsOf(pid) {
  try {
    return readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0");
  } catch {
    return [];
  }
}
