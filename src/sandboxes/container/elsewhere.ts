// A Docker daemon that cannot see this machine's files: on another machine, or in Docker Desktop's virtual one.
import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { posix } from "node:path";
import type { Engine } from "../engine.js";
import { INSIDE, sandboxProgramFor } from "../layout.js";
import { runTool } from "../tool.js";

const PROGRAM_FOLDER = posix.dirname(INSIDE.program);

export interface Daemon extends Pick<Engine, "architectures"> {
  processors: number;
  /** The option of `docker run` that mounts Reins's program. */
  programMount: string;
}

/** Puts Reins's program into a volume, once for each version of it. `emptyImage` is one that the daemon has. */
export async function prepareDaemon(emptyImage: string): Promise<Daemon> {
  const info = JSON.parse(await runTool(["docker", "info", "--format={{json .}}"]));
  if (info.OSType !== "linux") throw new Error("It runs Windows containers, and sandboxes need Linux ones");
  const native = { x86_64: "amd64", aarch64: "arm64" }[String(info.Architecture)] ?? info.Architecture;
  const program = sandboxProgramFor(native);
  const mount = `--mount=type=volume,source=reins-${hash("sha256", readFileSync(program)).slice(0, 16)},target=${PROGRAM_FOLDER}`;
  const trial = ["--network=none", mount, emptyImage, INSIDE.program, "read", "/proc/self/comm"];
  await runTool(["docker", "run", "--rm", ...trial]).catch(async () => {
    const id = (await runTool(["docker", "create", ...trial])).trim();
    await runTool(["docker", "cp", program, `${id}:${PROGRAM_FOLDER}`]).finally(() =>
      runTool(["docker", "rm", id]),
    );
  });
  const emulated = /Docker Desktop|OrbStack/.test(info.OperatingSystem) ? ["amd64", "arm64"] : [];
  return { architectures: [native, ...emulated], processors: info.NCPU, programMount: `${mount},readonly` };
}
