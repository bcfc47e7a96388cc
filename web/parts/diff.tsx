import type { VNode } from "preact";
import type { ChangedFile, Diff as Changes } from "../../src/schemas/diff.js";
import type { RolloutDetail } from "../../src/schemas/inspection.js";
import { changeInWords, diffNote, leftOutInWords } from "../../src/wording/diff.js";
import { counted } from "../../src/wording/figures.js";
import { get, rolloutPath } from "../api.js";
import { useLive } from "../live.js";
import { Card, Empty, Pending } from "./basics.js";

/** With more, all start folded, as a list of what changed. */
const OPEN_FILES_MAX = 12;

const toneOf = (line: string): string =>
  ({ "+": "added", "-": "removed", " ": "" })[line.charAt(0)] ?? "muted";

const File = ({ file, isOpen }: { file: ChangedFile; isOpen: boolean }): VNode => (
  <details class="diff" open={isOpen && file.lines_left_out === 0}>
    <summary>
      <span class="id">{file.path}</span> <small class="muted">{changeInWords(file)}</small>
    </summary>
    <pre>
      {[...file.lines, ...(file.lines_left_out > 0 ? [leftOutInWords(file.lines_left_out)] : [])].map(
        (line, at) => (
          <div key={at} class={toneOf(line)}>
            {line}
          </div>
        ),
      )}
    </pre>
  </details>
);

/** What the agent changed in its work folder. */
export function Diff({ rollout }: { rollout: RolloutDetail }): VNode {
  const diff = useLive<Changes>(rollout.id, {
    load: () => get(`${rolloutPath(rollout.id)}/diff`),
    next: () => "never",
  });
  const { files = [] } = diff.data ?? {};
  const note = diff.data && diffNote(diff.data, rollout);
  return (
    <Card title="What it changed" aside={files.length > 1 && counted(files.length, "file")}>
      {!diff.data && <Pending {...diff} />}
      {files.map((file, at) => (
        <File key={at} file={file} isOpen={files.length <= OPEN_FILES_MAX} />
      ))}
      {note && <Empty>{note}</Empty>}
    </Card>
  );
}
