import type { LogChunk } from "../schemas/inspection.js";
import { LOG_NAMES, type LogName } from "../schemas/logs.js";
import { isTerminal } from "../schemas/states.js";
import type { Report } from "../scoring/report.js";
import { logSize, readLogBytes } from "../store/logs.js";
import type { Store } from "../store/store.js";
import { isAbandoned } from "./rollout-status.js";

const CHUNK_BYTES_MAX = 256 * 1024;

function tailOf(report: Report | undefined, name: LogName): string {
  if (name === "transcript" || name === "diff" || name === "changes" || name === "packed") return "";
  return (
    (name === "stdout" || name === "stderr" ? report?.[`${name}_tail`] : report?.details[`${name}_tail`]) ??
    ""
  );
}

/** A log's path is derived from the id. One that a controller reported is never opened: it could name any file. */
export function logsOf(store: Store, id: string): LogName[] {
  const report = store.endings.reportOf(id);
  return LOG_NAMES.filter(
    // These two are no text.
    (name) =>
      name !== "changes" &&
      name !== "packed" &&
      (Boolean(logSize(store.folder, id, name)) || tailOf(report, name) !== ""),
  );
}

export function readLog(store: Store, id: string, name: LogName, offset: number): LogChunk {
  // Asked before the read, or the last lines could be written between the two and be missed.
  const head = store.rollouts.head(id);
  const hasEnded = !head || isTerminal(head.state) || isAbandoned(store, head.run);
  const chunk = (size: number, read: (start: number, end: number) => Buffer, is_tail: boolean): LogChunk => {
    const start = Math.min(offset < 0 ? Math.max(0, size + offset) : offset, size);
    const bytes = read(start, Math.min(size, start + CHUNK_BYTES_MAX));
    const next_offset = start + bytes.length;
    return {
      id,
      base64: bytes.toString("base64"),
      offset: start,
      next_offset,
      is_tail,
      is_complete: hasEnded && next_offset === size,
    };
  };

  const size = logSize(store.folder, id, name);
  if (size !== undefined)
    return chunk(size, (start, end) => readLogBytes(store.folder, id, name, start, end - start), false);
  const tail = Buffer.from(tailOf(store.endings.reportOf(id), name));
  return chunk(tail.length, (start, end) => tail.subarray(start, end), tail.length > 0);
}
