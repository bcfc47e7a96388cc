// A rollout's diff, file by file, so that no large file hides the others.
import { createReadStream } from "node:fs";
import { createInterface } from "node:readline";
import type { ChangedFile, Diff } from "../schemas/diff.js";
import { logPath, logSize } from "../store/logs.js";
import type { Store } from "../store/store.js";

const READ_BYTES_MAX = 64 * 1024 * 1024;
const FILES_MAX = 1000;
const FILE_LINES_MAX = 500;
const LINE_LENGTH_MAX = 1000;
const ESCAPES: Record<string, string> = { a: "\x07", b: "\b", t: "\t", n: "\n", v: "\v", f: "\f", r: "\r" };

export async function diffOf(store: Store, id: string): Promise<Diff> {
  const bytes = logSize(store.folder, id, "diff") ?? 0;
  const diff: Diff = { files: [], is_whole: bytes <= READ_BYTES_MAX };
  if (bytes === 0) return diff;
  const input = createReadStream(logPath(store.folder, id, "diff"), { end: READ_BYTES_MAX });
  let file: ChangedFile | undefined;
  for await (const line of createInterface({ input, crlfDelay: Infinity })) {
    if (line.startsWith("diff --git ")) {
      if (diff.files.length === FILES_MAX) {
        input.destroy();
        return { ...diff, is_whole: false };
      }
      file = changedFile(line.slice("diff --git ".length));
      diff.files.push(file);
    } else if (file && !file.is_binary) {
      if (file.lines.length > 0 || line.startsWith("@@")) addLine(file, line);
      else addHeader(file, line);
    }
  }
  return diff;
}

function changedFile(names: string): ChangedFile {
  // The header names the file once for each side. Those of a rename differ, and come again on lines of their own.
  const path = unquoted(names.slice(0, names.length >> 1)).replace(/^[ab]\//, "");
  return { path, change: "changed", is_binary: false, added: 0, removed: 0, lines: [], lines_left_out: 0 };
}

function addHeader(file: ChangedFile, line: string): void {
  const [, key, value = ""] =
    /^(new file|deleted file|new mode|rename from|rename to|GIT binary) (.*)/.exec(line) ?? [];
  if (key === "new file") file.change = "added";
  if (key === "deleted file") file.change = "deleted";
  if (key === "new mode") file.mode = value.slice(-3);
  if (key === "rename from") [file.change, file.old_path] = ["renamed", unquoted(value)];
  if (key === "rename to") file.path = unquoted(value);
  if (key === "GIT binary") file.is_binary = true;
}

function addLine(file: ChangedFile, line: string): void {
  file.added += Number(line.startsWith("+"));
  file.removed += Number(line.startsWith("-"));
  if (file.lines.length === FILE_LINES_MAX) file.lines_left_out++;
  else file.lines.push(line.length > LINE_LENGTH_MAX ? `${line.slice(0, LINE_LENGTH_MAX)}…` : line);
}

/** git quotes a name as C does, with its bytes in octal. */
function unquoted(name: string): string {
  if (!name.startsWith('"')) return name;
  const bytes = Buffer.from(name.slice(1, -1))
    .toString("latin1")
    .replace(/\\([0-7]{3}|.)/g, (_, code: string) =>
      code.length === 3 ? String.fromCharCode(Number.parseInt(code, 8)) : (ESCAPES[code] ?? code),
    );
  return Buffer.from(bytes, "latin1").toString();
}
