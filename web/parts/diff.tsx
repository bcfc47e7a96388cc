import type { VNode } from "preact";
import type { LogChunk } from "../../src/schemas/inspection.js";
import { get, rolloutPath } from "../api.js";
import { useLive } from "../live.js";
import { Card, Empty, Pending } from "./basics.js";
import { bytesOf } from "./logs.js";

/** What git adds for its own use. */
const BOOKKEEPING = /^(index [\da-f]+\.\.|--- |\+\+\+ )/;

interface ChangedFile {
  name: string;
  lines: string[];
}

function filesIn(patch: string): ChangedFile[] {
  return patch
    .split(/^diff --git /m)
    .slice(1)
    .map((part) => {
      const [header = "", ...lines] = part.trimEnd().split("\n");
      const start = lines.findIndex((line) => line.startsWith("@@") || line === "GIT binary patch");
      const about = lines.slice(0, start < 0 ? undefined : start).filter((line) => !BOOKKEEPING.test(line));
      const body =
        start < 0 ? [] : lines[start] === "GIT binary patch" ? ["A binary file"] : lines.slice(start);
      // It names the file twice, once for each side.
      return {
        name: header.slice(0, header.length >> 1).replace(/^("?)[ab]\//, "$1"),
        lines: [...about, ...body],
      };
    });
}

const toneOf = (line: string): string =>
  ({ "+": "added", "-": "removed", " ": "" })[line.charAt(0)] ?? "muted";

/** What the agent changed in its work folder. */
export function Diff({ id, bytes }: { id: string; bytes: number }): VNode {
  const patch = useLive<LogChunk>(id, {
    load: () => get(`${rolloutPath(id)}/logs/diff`, { exact: "true" }),
    next: () => "never",
  });
  const files = patch.data && filesIn(new TextDecoder().decode(bytesOf(patch.data)));
  return (
    <Card title="What it changed" aside={patch.data && !patch.data.is_complete && "Its start"}>
      {!files && <Pending {...patch} />}
      {files?.length === 0 && (
        <Empty>
          {bytes > 0 ? "Its diff was removed, to keep the logs under their cap." : "It changed nothing."}
        </Empty>
      )}
      {files?.map(({ name, lines }) => (
        <details key={name} class="diff" open>
          <summary class="id">{name}</summary>
          <pre>
            {lines.map((line, at) => (
              <div key={at} class={toneOf(line)}>
                {line}
              </div>
            ))}
          </pre>
        </details>
      ))}
    </Card>
  );
}
