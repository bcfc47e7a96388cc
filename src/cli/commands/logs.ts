import { StringDecoder } from "node:string_decoder";
import { type Command, Option } from "commander";
import { logParts } from "../../results/following.js";
import type { Inspection } from "../../schemas/inspection.js";
import { LOG_NAMES, type LogName } from "../../schemas/logs.js";
import { addSourceOptions, ROLLOUT_ARGUMENT, runOption, withInspection } from "../inspect/source.js";
import { print } from "../output.js";
import { printable } from "../printable.js";

export function define(command: Command): void {
  command
    .description("print a rollout's stdout and stderr")
    .argument("<id>", ROLLOUT_ARGUMENT)
    .addOption(runOption())
    .option("-f, --follow", "keep printing until it ends")
    .addOption(
      new Option("--log <name>", "print this log alone, to stdout").choices(
        LOG_NAMES.filter((name) => name !== "packed"),
      ),
    );
  addSourceOptions(command)
    .addHelpText("after", "\nExample:\n  reins logs -f 77c801ac")
    .action(
      (prefix: string, { follow = false, log, run }: { run?: string; follow?: boolean; log?: LogName }) =>
        withInspection(command, async (inspection) => {
          const { id } = await inspection.log(prefix, "stdout", -1, { run });
          const copy = (name: LogName, stream: NodeJS.WriteStream): Promise<void> =>
            copyLog(inspection, id, name, stream, follow);
          if (log) return copy(log, process.stdout);
          const stdout = copy("stdout", process.stdout);
          if (!follow) await stdout;
          await Promise.all([stdout, copy("stderr", process.stderr)]);
        }),
    );
}

/** A pipe gets the bytes as they are. A terminal gets text that cannot steer it. */
async function copyLog(
  inspection: Inspection,
  id: string,
  name: LogName,
  stream: NodeJS.WriteStream,
  follows: boolean,
): Promise<void> {
  const decoder = new StringDecoder();
  for await (const { bytes, isTail } of logParts(inspection, id, name, follows)) {
    if (isTail) await print(`reins: Only the end of ${name} is kept here.\n`, process.stderr);
    await print(stream.isTTY ? printable(decoder.write(bytes)) : bytes, stream);
  }
}
