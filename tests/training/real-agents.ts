import { delimiter } from "node:path";
import { expect } from "vitest";
import { reins } from "../support/cli.js";
import { chatEvents, geminiEvents, messageEvents, responseEvents } from "../support/model-streams.js";
import { project } from "../support/run.js";

export const BIN = process.env.REINS_TEST_AGENTS ?? "";
const LINES = ["echo first-$((6*7))", "echo 42 > answer.txt; echo second-$((6*7))"];

export const AGENTS = {
  opencode: { command: "opencode", shell: "bash", eventsOf: chatEvents },
  claude: { command: "claude-agent-acp", shell: "Bash", eventsOf: messageEvents },
  codex: { command: "codex-acp", shell: "exec_command", eventsOf: responseEvents },
  gemini: { command: "gemini", shell: "run_shell_command", eventsOf: geminiEvents },
};

/** Two shell lines in turn, and then the end. Side calls, which offer no shell, get text. */
export function nextOf(shell, request) {
  const line = LINES[["first-42", "second-42"].filter((printed) => request.includes(printed)).length];
  if (!request.includes(`"name":"${shell}"`)) return { text: "A side call." };
  if (!line) return { text: "All done." };
  const input =
    shell === "exec_command"
      ? { cmd: line, sandbox_permissions: "require_escalated", justification: "Solve" }
      : { command: line, description: "Solve" };
  return { tool: { name: shell, input } };
}

export async function rollOut(profile, model, ...flags) {
  const { run, folder: cwd } = project([{ question: "six times seven" }]);
  const args = [
    "--acp",
    "--profile",
    profile,
    "--permissions",
    "allow",
    "--prompt",
    "Write {{question}} to answer.txt",
    "--model",
    "scripted",
    "--model-url",
    model.url,
  ];
  const { rows, stderr } = await run(
    [...args, ...flags, "--check", 'grep -qx 42 "$REINS_WORKDIR/answer.txt"'],
    { env: { PATH: BIN + delimiter + process.env.PATH } },
  );
  expect(rows, stderr).toMatchObject([{ state: "succeeded", reward: 1 }]);
  const read = async (...words) =>
    (await reins(words, { cwd })).stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
  return { row: rows[0], read };
}
