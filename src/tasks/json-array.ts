import { TASK_BYTES_MAX, TaskFileError, type TaskText, taskTooLong } from "./task-text.js";

/** Cuts an array into its elements as it arrives. It finds their edges only; the caller checks each. */
export async function* splitJsonArray(chunks: AsyncIterable<string>): AsyncGenerator<TaskText> {
  let phase: "before" | "inside" | "after" = "before";
  let quoting: "none" | "string" | "escape" = "none";
  let depth = 0;
  let line = 1;
  let element: TaskText | undefined;
  let isElementDue = false;

  for await (const chunk of chunks) {
    let start = 0;
    for (let at = 0; at < chunk.length; at++) {
      const character = chunk.charAt(at);
      if (character === "\n") line++;
      if (quoting !== "none") {
        if (quoting === "escape") quoting = "string";
        else if (character === "\\") quoting = "escape";
        else if (character === '"') quoting = "none";
      } else if (" \t\r\n".includes(character)) {
        // Space between tokens belongs to whatever is around it.
      } else if (phase !== "inside") {
        if (phase === "after")
          throw new TaskFileError(
            `line ${line} has text after the array of tasks. If each line is a task, add --format jsonl`,
          );
        if (character !== "[") throw new TaskFileError(`line ${line} does not start an array of tasks`);
        phase = "inside";
      } else if (depth === 0 && (character === "," || character === "]")) {
        if (element) yield { json: element.json + chunk.slice(start, at), line: element.line };
        else if (isElementDue || character === ",") {
          throw new TaskFileError(`line ${line} is not valid JSON (a comma has no task beside it)`);
        }
        element = undefined;
        isElementDue = character === ",";
        if (character === "]") phase = "after";
      } else {
        if (!element) [element, start] = [{ json: "", line }, at];
        if (character === '"') quoting = "string";
        else if (character === "{" || character === "[") depth++;
        else if ((character === "}" || character === "]") && depth > 0) depth--;
      }
    }
    if (!element) continue;
    element.json += chunk.slice(start);
    if (element.json.length > TASK_BYTES_MAX) throw taskTooLong(`line ${element.line}`);
  }
  // An element that was cut short has the better explanation.
  if (element) yield element;
  if (phase === "inside") throw new TaskFileError(`ends at line ${line} without the ] that closes its array`);
}
