import { chmodSync, mkdirSync, mkdtempSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { newMarkerIn } from "../../tree/markers.js";
import { spawn } from "../../tree/spawn.js";
import type { Engine, EngineKind, EngineRequest } from "../engine.js";
import { bytesIn } from "../folders.js";
import { INSIDE, sandboxProgram } from "../layout.js";
import type { Connection } from "../stream/frames.js";
import { findProgram, lastWordsOf } from "../tool.js";
import { userMaps } from "../user-maps.js";
import { cgroupFor } from "./cgroup.js";

export const BUBBLEWRAP: EngineKind = {
  program: "bwrap",
  debianPackage: "bubblewrap",
  imageStores: [],
  advice: "Check that `bwrap --unshare-all --ro-bind / / true` works for you, and that bwrap is not setuid.",
  make: bubblewrap,
};

/** A sandbox is one tree, whose root is `bwrap`. */
export function bubblewrap(): Engine {
  const { asRoot, hasRange } = userMaps();
  const bwrap = findProgram("bwrap") ?? "bwrap";
  return {
    name: "bubblewrap",
    hasUsers: hasRange,
    sharesFiles: true,
    limitsCpus: false,
    async start(request) {
      const { folder, image, inheritsStdio } = request;
      const command = image?.layers
        ? [...asRoot, ...onOverlay(folder, image.layers, bwrap), ...argumentsFor(request)]
        : [bwrap, "--unshare-user", ...argumentsFor(request)];
      const cgroup = await cgroupFor(request.limits);
      const [program = "", ...args] = [...(cgroup?.entering ?? []), ...command];
      const tree = await spawn(program, args, {
        env: { PATH: process.env.PATH },
        lendsStdio: inheritsStdio,
        marker: newMarkerIn(folder),
      }).catch((error) => {
        cgroup?.remove();
        throw error;
      });
      const lastWords = lastWordsOf(tree.stderr);
      return {
        connection: tree as Connection,
        hasLentStdio: inheritsStdio,
        ended: tree.done.then(lastWords),
        stop: () => tree.stop({ force: true }).finally(cgroup?.remove),
      };
    },
    measure: (folder) => bytesIn(folder, asRoot),
  };
}

function onOverlay(folder: string, layers: readonly string[], bwrap: string): string[] {
  const upper = join(folder, basename(INSIDE.upper));
  mkdirSync(upper, { recursive: true });
  chmodSync(upper, 0o755);
  // A work folder serves once, and teardown after a crash mounts the same upper one again.
  const work = mkdtempSync(`${upper}-work-`);
  return [sandboxProgram(), "overlay", upper, work, ...layers, "--", bwrap, "--bind", work, "/"];
}

function argumentsFor({ mounts, sharesNetwork, command }: EngineRequest): string[] {
  return [
    ...["--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"],
    // The first process makes the network before anything else runs, so one of bwrap's would only cost time.
    ...(sharesNetwork ? [] : ["--hostname", "localhost"]),
    // For the first process, which makes each stage's namespaces. A stage keeps none of these.
    ...["--as-pid-1", "--cap-add", "ALL", "--die-with-parent", "--new-session"],
    ...["--proc", "/proc", "--dev", "/dev", "--tmpfs", INSIDE.root],
    // bwrap would make it for root alone, and a stage of any user runs the program to read and write files.
    ...["--dir", dirname(INSIDE.program)],
    ...mounts.flatMap(({ source, target, isWritable }) => [
      isWritable ? "--bind" : "--ro-bind",
      source,
      target,
    ]),
    // Last, because bwrap reads the table of mounts for each bind, and this one adds many.
    ...["--ro-bind-try", "/sys", "/sys"],
    ...command,
  ];
}
