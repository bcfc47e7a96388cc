// Exit 0 is a reward of 1. The check sees the answer, which --hide keeps from the agent.
import { readFileSync } from "node:fs";

const { answer } = JSON.parse(readFileSync(process.env.REINS_TASK_FILE, "utf8"));
const output = readFileSync(process.env.REINS_STDOUT_FILE, "utf8");
process.exitCode = output.trim() === String(answer) ? 0 : 1;
