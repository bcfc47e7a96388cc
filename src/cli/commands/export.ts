import { type Command, Option } from "commander";
import { whereOption } from "../../app/options.js";
import { BadInputError } from "../../errors/bad-input.js";
import type { Condition } from "../../recipe/task-fields.js";
import { EXPORT_FORMATS, type ExportQuery } from "../../schemas/inspection.js";
import { addSourceOptions, withInspection } from "../inspect/source.js";
import { addOptions } from "../option-flags.js";
import { print } from "../output.js";

const NO_TOKENS = "No scored training rollout has a call with token ids, which `run --train` asks for.";
const WHY_EMPTY: Partial<Record<ExportQuery["format"], string>> = {
  triplets: NO_TOKENS,
  trajectories: NO_TOKENS,
  messages:
    "No scored training rollout has a conversation. For a run without --train, add --where is_train=false.",
};

export function define(command: Command): void {
  command
    .description("print a run's finished rollouts, their conversations, or their tokens for training")
    .option("--run <name>", "which run (default: the current one)")
    .addOption(new Option("--format <format>", "what to print").choices(EXPORT_FORMATS).default("jsonl"));
  addOptions(command, {
    where: whereOption("only rollouts whose row or task has this value, such as score=1"),
  });
  addSourceOptions(command)
    .addHelpText("after", "\nExample:\n  reins export --run gsm8k-1 --format csv > results.csv")
    .action(({ run, format, where }: Pick<ExportQuery, "run" | "format"> & { where?: Condition[] }) =>
      withInspection(command, async (inspection) => {
        if (format === "parquet" && process.stdout.isTTY)
          throw new BadInputError("Parquet is not text. Send it to a file: > results.parquet");
        let isEmpty = true;
        for await (const chunk of await inspection.export({
          run,
          format,
          where: where?.map((each) => each.join("=")),
        })) {
          isEmpty = false;
          await print(chunk);
        }
        const why = WHY_EMPTY[format] ?? "No rollout has finished.";
        if (isEmpty) await print(`reins: ${where ? "Nothing matches --where." : why}\n`, process.stderr);
      }),
    );
}
