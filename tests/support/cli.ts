import { spawn } from "node:child_process";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";

export const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

/** Starts a program that is killed when the current test ends. `output` fills as it runs. */
export function start(command, args, { input, env, ...options } = {}) {
  const child = spawn(command, args, { ...options, env: { ...process.env, ...env } });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    child[name]?.setEncoding("utf8").on("data", (text) => {
      output[name] += text;
    });
  }
  child.stdin?.on("error", () => {});
  if (input !== undefined) child.stdin.end(input);
  onTestFinished(() => void child.kill("SIGKILL"));
  const result = new Promise((resolve, reject) => {
    child.on("error", reject).on("close", (status, signal) => resolve({ status, signal, ...output }));
  });
  return { child, output, result };
}

export const startReins = (args, options) => start(process.execPath, [CLI, ...args], options);

/** Runs the built command to its end. */
export const reins = (args, options) => startReins(args, { input: "", ...options }).result;
