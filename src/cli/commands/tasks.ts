import type { Command } from "commander";
import { gatewayBackend } from "../../app/backend.js";
import { offerOf, spoolFor } from "../../app/batch.js";
import { TASK_OPTIONS } from "../../app/options.js";
import { addOptions, optionsGiven } from "../option-flags.js";
import { endQuietlyOnClosedPipe, print } from "../output.js";
import { type GatewayFlags, keyOption, urlOption } from "../shared-flags.js";

export function define(command: Command): void {
  command
    .description("print the tasks of a file or a folder as JSON Lines, checked against a gateway's recipe")
    .argument("<tasks>", "a file, a folder or a git URL, as for `reins run`")
    .requiredOption("--recipe <name>", "the recipe that will run them")
    .addOption(urlOption().makeOptionMandatory())
    .addOption(keyOption());
  addOptions(command, TASK_OPTIONS).action(
    async (tasks: string, flags: GatewayFlags & { url: string; recipe: string }) => {
      endQuietlyOnClosedPipe();
      const onNotice = (message: string): void => void process.stderr.write(`reins: ${message}\n`);
      const backend = await gatewayBackend(flags.url, flags.key, onNotice);
      const offered = await offerOf(backend, flags.recipe, tasks).finally(() => backend.close());
      const spool = await spoolFor(offered, tasks, optionsGiven(flags, TASK_OPTIONS), { onNotice });
      try {
        for (let index = 0; index < spool.source.count; ) {
          const part = spool.partFrom(index);
          await print(part.map(({ text }) => `${text}\n`).join(""));
          index += part.length;
        }
      } finally {
        spool.close();
      }
    },
  );
}
