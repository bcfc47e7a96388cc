import { Command } from "commander";
import { messageOf } from "../scope/message.js";
import { manifest } from "../tree/package-files.js";
import { EXIT_USAGE, exitStatusOf } from "./exit-status.js";

/** In the order that help lists them. Only the one asked for is loaded, so `exec` does not pay for SQLite. */
const COMMANDS: Record<string, () => Promise<{ define(command: Command): void }>> = {
  run: () => import("./commands/run.js"),
  validate: () => import("./commands/validate.js"),
  exec: () => import("./commands/exec.js"),
  prompt: () => import("./commands/prompt.js"),
  report: () => import("./commands/report.js"),
  compare: () => import("./commands/compare.js"),
  regrade: () => import("./commands/regrade.js"),
  ps: () => import("./commands/ps.js"),
  show: () => import("./commands/show.js"),
  logs: () => import("./commands/logs.js"),
  cancel: () => import("./commands/cancel.js"),
  view: () => import("./commands/view.js"),
  export: () => import("./commands/export.js"),
  images: () => import("./commands/images.js"),
  tasks: () => import("./commands/tasks.js"),
  prune: () => import("./commands/prune.js"),
  serve: () => import("./commands/serve.js"),
  controller: () => import("./commands/controller.js"),
  session: () => import("./commands/session.js"),
  "agl-server": () => import("./commands/agl-server.js"),
  "agl-controller": () => import("./commands/agl-controller.js"),
  doctor: () => import("./commands/doctor.js"),
};

async function main(): Promise<void> {
  const { version, description } = manifest();
  const program = new Command("reins")
    .description(description)
    .version(version)
    .enablePositionalOptions()
    .configureOutput({ outputError: (text, write) => write(text.replace(/^error:/, "reins:")) })
    .exitOverride((error) => process.exit(error.exitCode === 0 ? 0 : EXIT_USAGE))
    .addHelpText("after", "\nExample:\n  reins run tasks.jsonl -j 8 --timeout 5m -- python agent.py");

  const all = Object.entries(COMMANDS);
  const asked = all.filter(([name]) => name === process.argv[2]);
  for (const [name, load] of asked.length > 0 ? asked : all) (await load()).define(program.command(name));
  await program.parseAsync();
}

main().catch((error: unknown) => {
  process.stderr.write(`reins: ${messageOf(error)}\n`);
  process.exitCode = exitStatusOf(error);
});
