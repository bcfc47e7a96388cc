import type { Command } from "commander";
import { type Check, diagnose } from "../../app/doctor/checks.js";
import { SANDBOX_OPTIONS, type SandboxSettings, sandboxSettingsOf } from "../../recipe/sandbox-settings.js";
import { addOptions, optionsGiven, pick } from "../option-flags.js";
import { printable } from "../printable.js";

const ENGINE_OPTIONS = pick(
  SANDBOX_OPTIONS,
  "engine",
  "image",
  "network",
  "namespace",
  "pod_template",
  "registry",
);
const HELP = `
With --engine or --image, it runs the conformance suite in one such sandbox instead. Exits 1 if there is a problem.

Examples:
  reins doctor
  reins doctor --engine kubernetes --namespace rollouts --image debian:12`;

const lineOf = ({ name, status, detail }: Check): string =>
  `${status.padEnd(9)}${`${name} `.padEnd(15)}${detail}\n`;

export function define(command: Command): void {
  addOptions(command, ENGINE_OPTIONS)
    .description("start and stop real process trees, and report what this system can promise")
    .option("--json", "print JSON")
    .addHelpText("after", HELP)
    .action(async (flags: { json?: boolean }) => {
      const { platform, arch, version: node } = process;
      const settings = sandboxSettingsOf(optionsGiven(flags, ENGINE_OPTIONS));
      const print = (line: string): void => void (flags.json || process.stdout.write(line));
      print(`${platform} ${arch}, Node ${node}\n`);
      const diagnosis = settings ? { checks: await conformanceOf(settings, print) } : await diagnose();
      if (!settings) print(diagnosis.checks.map(lineOf).join(""));
      if (flags.json) process.stdout.write(`${JSON.stringify({ platform, arch, node, ...diagnosis })}\n`);
      if (diagnosis.checks.some(({ status }) => status === "problem")) process.exitCode = 1;
    });
}

async function conformanceOf(settings: SandboxSettings, print: (line: string) => void): Promise<Check[]> {
  const { tryEngine } = await import("../../app/doctor/engine-trial.js");
  const checks: Check[] = [];
  for await (const check of tryEngine(settings, (message) =>
    process.stderr.write(`${printable(message)}\n`),
  )) {
    checks.push(check);
    print(lineOf(check));
  }
  return checks;
}
