// Adds up a task's numbers. Each task also says how to misbehave, as real agents do by accident.
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";

const { numbers, manner } = JSON.parse(readFileSync(0, "utf8"));
const sum = numbers.reduce((total, number) => total + number, 0);

function startDaemon() {
  const wait = ["-e", "setTimeout(() => {}, 60_000)"];
  spawn(process.execPath, wait, { detached: true, stdio: "ignore" }).unref();
}

switch (manner) {
  case "hang":
    // Exiting 0 when asked to stop does not turn the timeout into a success.
    process.on("SIGTERM", () => process.exit(0));
    console.error("Thinking…");
    setTimeout(() => {}, 60_000);
    break;
  case "crash":
    console.error("Error: the calculator is on fire");
    process.exitCode = 3;
    break;
  case "daemon":
    startDaemon();
    console.log(sum);
    break;
  default:
    console.log(manner === "wrong" ? sum + 1 : sum);
}
