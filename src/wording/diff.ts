import type { ChangedFile, Diff } from "../schemas/diff.js";
import type { RolloutDetail } from "../schemas/inspection.js";
import { counted } from "./figures.js";
import { shortId } from "./rollout.js";

/** Such as `renamed from a.py, +2 −1`. */
export const changeInWords = ({ change, old_path, mode, is_binary, added, removed }: ChangedFile): string =>
  [
    change === "renamed" ? `renamed from ${old_path}` : change !== "changed" && change,
    mode && `mode ${mode}`,
    is_binary && "binary",
    [added > 0 && `+${added}`, removed > 0 && `−${removed}`].filter(Boolean).join(" "),
  ]
    .filter(Boolean)
    .join(", ");

export const leftOutInWords = (lines: number): string => `… and ${counted(lines, "more line")}`;

/** What stands below the files, if anything needs saying. */
export function diffNote({ files, is_whole }: Diff, { id, details }: RolloutDetail): string | undefined {
  if (!is_whole) return `There are more files. \`reins logs ${shortId(id)} --log diff\` prints all.`;
  if (files.length > 0) return undefined;
  return details.diff_bytes
    ? "Its diff was removed, to keep the logs under their cap."
    : "It changed nothing.";
}
