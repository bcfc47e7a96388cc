import { FILE_BYTES_MAX, type FileAccess } from "../sessions/file-access.js";
import { linuxErrorName } from "../tree/linux-numbers.js";
import { INSIDE } from "./layout.js";
import type { Launcher } from "./sandbox.js";
import { runTool, ToolError } from "./tool.js";

/** An ACP agent's files, read and written by a process that sees and may do just what the agent does. */
export function filesThrough({ spawn }: Launcher): FileAccess {
  const withCode = (error: unknown): never => {
    const isErrno = error instanceof ToolError && error.exitCode;
    throw isErrno ? Object.assign(error, { code: linuxErrorName(isErrno) }) : error;
  };
  return {
    async read(path) {
      const chunks: Buffer[] = [];
      const tooLarge = new AbortController();
      let bytes = 0;
      const onOutput = (chunk: Buffer): void => {
        bytes += chunk.length;
        if (bytes > FILE_BYTES_MAX) tooLarge.abort();
        else chunks.push(chunk);
      };
      await runTool([INSIDE.program, "read", path], { spawn, onOutput, signal: tooLarge.signal }).catch(
        (error) => tooLarge.signal.aborted || withCode(error),
      );
      if (tooLarge.signal.aborted) throw Object.assign(new Error(`${path} is too large`), { code: "EFBIG" });
      return Buffer.concat(chunks).toString();
    },
    async write(path, input) {
      await runTool([INSIDE.program, "write", path], { spawn, input }).catch(withCode);
    },
  };
}
