import { once } from "node:events";
import { EXIT_REINS_FAILED } from "./exit-status.js";

/** For commands that own nothing: a reader that has had enough, such as `head`, is no error. */
export function endQuietlyOnClosedPipe(): void {
  for (const stream of [process.stdout, process.stderr]) {
    stream.on("error", (error: NodeJS.ErrnoException) => {
      if (error.code === "EPIPE") process.exit();
      if (stream === process.stdout)
        process.stderr.write(`reins: Cannot write the output: ${error.message}\n`);
      process.exit(EXIT_REINS_FAILED);
    });
  }
}

/** Waits for a slow reader. */
export async function print(
  data: string | Uint8Array,
  stream: NodeJS.WriteStream = process.stdout,
): Promise<void> {
  if (!stream.write(data)) await once(stream, "drain");
}

export const printJson = (value: unknown): Promise<void> => print(`${JSON.stringify(value)}\n`);
