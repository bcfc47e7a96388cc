import type { Command } from "commander";
import { diagnose } from "../../app/doctor/checks.js";

export function define(command: Command): void {
  command
    .description("start and stop real process trees, and report what this system can promise")
    .option("--json", "print JSON")
    .addHelpText("after", "\nExits 1 if there is a problem.\n\nExample:\n  reins doctor")
    .action(async ({ json }: { json?: boolean }) => {
      const { platform, arch, version: node } = process;
      const diagnosis = await diagnose();
      const lines = [
        `${platform} ${arch}, Node ${node}`,
        ...diagnosis.checks.map(
          ({ name, status, detail }) => `${status.padEnd(9)}${name.padEnd(15)}${detail}`,
        ),
      ];
      process.stdout.write(
        `${json ? JSON.stringify({ platform, arch, node, ...diagnosis }) : lines.join("\n")}\n`,
      );
      if (diagnosis.checks.some(({ status }) => status === "problem")) process.exitCode = 1;
    });
}
