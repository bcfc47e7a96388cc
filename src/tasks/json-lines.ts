import { TASK_BYTES_MAX, type TaskText, taskTooLong } from "./task-text.js";

/** Splits at line ends of any kind, and passes over blank lines. */
export async function* splitJsonLines(chunks: AsyncIterable<string>): AsyncGenerator<TaskText> {
  let line = 1;
  let pending = "";
  let endedWithReturn = false;
  for await (const chunk of chunks) {
    const pieces = (endedWithReturn ? chunk.replace(/^\n/, "") : chunk).split(/\r\n|\r|\n/);
    endedWithReturn = chunk.endsWith("\r");
    for (const [index, piece] of pieces.entries()) {
      pending += piece;
      if (pending.length > TASK_BYTES_MAX) throw taskTooLong(`line ${line}`);
      if (index === pieces.length - 1) break;
      if (pending.trim() !== "") yield { json: pending, line };
      pending = "";
      line++;
    }
  }
  if (pending.trim() !== "") yield { json: pending, line };
}
