// The places that an agent's links must not lead its check to.
import type { Access } from "./access.js";
import { INSIDE, isWithin, pathInside, restOf } from "./layout.js";
import { realPath } from "./readable.js";

/** Where a check's own task, descriptors and processes are. */
const OWN_SECRETS = [INSIDE.stage, INSIDE.private, "/proc", "/dev/fd"];

/** Where the scripts see what the agent does not, and the agent's own mounts, which may lie in those places. */
export function secretsOf(
  { agent, scripts }: Access,
  hiddenFromAgent: readonly string[],
  more: readonly string[] = [],
): { secrets: string[]; shown: string[] } {
  const shown = agent.mounts.map(({ target }) => target);
  const hidden = hiddenFromAgent
    .filter((path) => !scripts.hidden.includes(path))
    .flatMap((path) => realPath(path) ?? []);
  const placesOf = (path: string): string[] =>
    scripts.mounts.flatMap(({ source, target }) =>
      isWithin(path, source) ? [target + restOf(path, source)] : [],
    );
  const theirsAlone = scripts.mounts.map(({ target }) => target).filter((path) => !shown.includes(path));
  return {
    secrets: [
      ...new Set([
        ...OWN_SECRETS,
        ...more,
        ...hidden.map(pathInside),
        ...hidden.flatMap(placesOf),
        ...theirsAlone,
      ]),
    ],
    shown,
  };
}
