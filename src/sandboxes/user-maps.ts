import { userInfo } from "node:os";
import { attempt } from "../scope/attempt.js";
import { sandboxProgram } from "./layout.js";
import { textOf } from "./readable.js";
import { findProgram } from "./tool.js";

const IDS_WANTED = 65_536;

export interface UserMaps {
  /** What comes before a command to run it as root among an image's users. */
  asRoot: string[];
  hasRange: boolean;
}

const linesOf = (path: string): string[] => textOf(path).split("\n").filter(Boolean);

/** A user id need not have an account. */
const userName = (): string | undefined => attempt(() => userInfo().username);

/** Root maps the users that it has to themselves. Anyone else needs a range of their own in /etc/subuid. */
export function userMaps(): UserMaps {
  const uid = process.geteuid?.() ?? 0;
  const ownIds = { uid, gid: process.getegid?.() ?? 0 };
  const kinds = ["uid", "gid"] as const;
  const ranges = kinds.map((kind) => {
    if (uid === 0) {
      const rows = linesOf(`/proc/self/${kind}_map`).map((line) => line.trim().split(/\s+/).map(Number));
      const mapped = rows.filter(([first = 0]) => first < IDS_WANTED);
      const lines = mapped.map(
        ([first = 0, , count = 0]) => `${first} ${first} ${Math.min(count, IDS_WANTED)}`,
      );
      return lines.join("\n") === "0 0 1" ? undefined : lines.join("\n");
    }
    const rows = linesOf(`/etc/sub${kind}`).map((line) => line.split(":"));
    const [, first, count] = rows.find(([owner]) => owner === String(uid) || owner === userName()) ?? [];
    return first && findProgram(`new${kind}map`) ? `0 ${ownIds[kind]} 1\n1 ${first} ${count}` : undefined;
  });
  const hasRange = ranges.every(Boolean);
  const maps = kinds.map((kind, at) => (hasRange && ranges[at]) || `0 ${ownIds[kind]} 1`);
  return { asRoot: [sandboxProgram(), "as-root", ...maps], hasRange };
}
