#!/usr/bin/env node
import { readdirSync, readFileSync } from "node:fs";
import { Command } from "commander";
import { EXIT_USAGE, exitStatusOf } from "./failure.js";

/** What each file in `commands/` exports. The file's name is the command's. */
interface CommandModule {
  define(command: Command): void;
}

const names = readdirSync(new URL("commands", import.meta.url))
  .filter((file) => file.endsWith(".js"))
  .map((file) => file.slice(0, -".js".length));
const { version, description } = JSON.parse(
  readFileSync(new URL("../../package.json", import.meta.url), "utf8"),
) as { version: string; description: string };

const program = new Command("reins")
  .description(description)
  .version(version)
  .enablePositionalOptions()
  .configureOutput({ outputError: (text, write) => write(text.replace(/^error:/, "reins:")) })
  .exitOverride((error) => process.exit(error.exitCode === 0 ? 0 : EXIT_USAGE))
  .addHelpText("after", "\nExample:\n  reins run tasks.jsonl -j 8 --timeout 5m -- python agent.py");

// Only the command that was asked for is loaded, so `exec` does not pay for SQLite or HTTP.
const asked = names.filter((name) => name === process.argv[2]);
for (const name of asked.length > 0 ? asked : names) {
  const { define }: CommandModule = await import(`./commands/${name}.js`);
  define(program.command(name));
}

try {
  await program.parseAsync();
} catch (error) {
  process.stderr.write(`reins: ${error instanceof Error ? error.message : String(error)}\n`);
  process.exitCode = exitStatusOf(error);
}
