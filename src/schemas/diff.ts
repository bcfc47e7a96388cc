export interface ChangedFile {
  path: string;
  change: "added" | "deleted" | "renamed" | "changed";
  old_path?: string;
  /** Present if it changed, such as `755`. */
  mode?: string;
  is_binary: boolean;
  /** Counts of lines. */
  added: number;
  removed: number;
  /** The start of its hunks. */
  lines: string[];
  lines_left_out: number;
}

/** What an agent changed in its work folder. */
export interface Diff {
  files: ChangedFile[];
  /** False if there are more files. */
  is_whole: boolean;
}
