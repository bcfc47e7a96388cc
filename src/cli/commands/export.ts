import { type Command, Option } from "commander";
import { EXPORT_FORMATS, type ExportQuery } from "../../rollout/inspection.js";
import { addSourceOptions, withInspection } from "../inspect/source.js";
import { print } from "../output.js";

export function define(command: Command): void {
  command
    .description("print a run's finished rollouts, or their token-level triplets for training")
    .option("--run <name>", "which run (default: the current one)")
    .addOption(new Option("--format <format>", "what to print").choices(EXPORT_FORMATS).default("jsonl"));
  addSourceOptions(command)
    .addHelpText("after", "\nExample:\n  reins export --run gsm8k-1 --format csv > results.csv")
    .action(({ run, format }: ExportQuery) =>
      withInspection(command, async (inspection) => {
        let isEmpty = true;
        for await (const chunk of await inspection.export({ run, format })) {
          isEmpty = false;
          await print(chunk);
        }
        const why =
          format === "triplets"
            ? "No finished rollout has a call with token ids, which `run --train` asks for."
            : "No rollout has finished.";
        if (isEmpty) await print(`reins: ${why}\n`, process.stderr);
      }),
    );
}
