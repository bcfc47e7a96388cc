import { spawn } from "node:child_process";
import { hash } from "node:crypto";
import { within } from "../../scope/deadline.js";
import type { Engine, EngineKind, EngineRequest } from "../engine.js";
import { bytesIn, EMPTYING_MS_MAX } from "../folders.js";
import { kernelLimits } from "../kernel-limits.js";
import { INSIDE, type Mount, sandboxProgram } from "../layout.js";
import { lastWordsOf, runTool } from "../tool.js";
import { userMaps } from "../user-maps.js";

export type ContainerTool = "podman" | "docker";

/** For a sandbox that has only the host's folders. */
const EMPTY_IMAGE = "localhost/reins-empty";
const EMPTY_TAR = "\0".repeat(1024);
const LEAVING_MS_MAX = 20_000;

export const PODMAN: EngineKind = {
  program: "podman",
  debianPackage: "podman",
  imageStores: ["podman", "buildah"],
  advice: "Check that `podman run hello-world` works for you.",
  runsSetId: true,
  make: () => containers("podman"),
};

export const DOCKER: EngineKind = {
  program: "docker",
  debianPackage: "docker.io",
  imageStores: ["docker"],
  advice: "Start Docker on this machine, and check that `docker run hello-world` works for you.",
  hasDaemon: true,
  runsSetId: true,
  make: () => containers("docker"),
};

const nameOf = (folder: string): string => `reins-${hash("sha256", folder).slice(0, 24)}`;

/** A sandbox is one container. Stages are started by its first process, which is far quicker than `exec`. */
async function containers(tool: ContainerTool): Promise<Engine> {
  await runTool([tool, "image", "inspect", EMPTY_IMAGE]).catch(() =>
    runTool([tool, "import", "-", EMPTY_IMAGE], { input: EMPTY_TAR }),
  );
  const forget = async (folder: string): Promise<void> => {
    const found = await runTool([tool, "ps", "--all", "--quiet", "--filter", `name=${nameOf(folder)}`]);
    if (found.trim()) await runTool([tool, "rm", "--force", "--volumes", nameOf(folder)]);
  };
  return {
    name: tool,
    hasUsers: true,
    sharesFiles: true,
    limitsCpus: true,
    imageStore: tool,
    forget,
    async start(request) {
      // Not in a tree: if Reins is killed, the client must live on to remove the container, which ends by itself.
      const client = spawn(tool, argumentsFor(tool, request), { detached: true });
      const lastWords = lastWordsOf(client.stderr);
      const status = new Promise((resolve) => client.on("error", resolve).on("exit", resolve));
      return {
        connection: client,
        ended: status.then(lastWords),
        async stop() {
          if ((await within(LEAVING_MS_MAX, "The container", status).catch(() => null)) === 0) return;
          await forget(request.folder);
          client.kill("SIGKILL");
        },
      };
    },
    async measure(folder) {
      const layer = await runTool([
        tool,
        "container",
        "inspect",
        "--size",
        "--format={{.SizeRw}}",
        nameOf(folder),
      ]);
      return (
        (Number(layer) || 0) + (await bytesIn(folder, userMaps().asRoot).catch(() => bytesIn(folder, [])))
      );
    },
    async empty(folder) {
      const mounts = [
        { source: sandboxProgram(), target: INSIDE.program },
        { source: folder, target: INSIDE.own, isWritable: true },
      ];
      const options = ["--rm", "--network=none", "--security-opt=label=disable", ...mounts.map(mountOption)];
      const command = [EMPTY_IMAGE, INSIDE.program, "empty", INSIDE.own];
      await runTool([tool, "run", ...options, ...command], { timeoutMs: EMPTYING_MS_MAX });
    },
  };
}

function mountOption({ source, target, isWritable }: Mount): string {
  const fields = ["type=bind", `source=${source}`, `target=${target}`, ...(isWritable ? [] : ["readonly"])];
  return `--mount=${fields.map((field) => `"${field.replaceAll('"', '""')}"`).join(",")}`;
}

export function argumentsFor(tool: ContainerTool, request: EngineRequest): string[] {
  const { folder, image, mounts, sharesNetwork, limits, command } = request;
  const { cpus, bytes, threads } = kernelLimits(limits);
  return [
    ...[
      "run",
      "-i",
      "--rm",
      `--name=${nameOf(folder)}`,
      "--pull=never",
      "--log-driver=none",
      "--no-healthcheck",
    ],
    ...["--user=0:0", "--workdir=/", "--stop-timeout=0", `--network=${sharesNetwork ? "host" : "none"}`],
    ...(sharesNetwork ? [] : ["--hostname=localhost"]),
    // For the first process, which makes each stage's namespaces. A stage keeps none of these.
    ...["--cap-add=SYS_ADMIN", "--cap-add=SYS_PTRACE", "--cap-add=AUDIT_WRITE", "--cap-add=SYS_CHROOT"],
    ...(sharesNetwork ? [] : ["--cap-add=NET_ADMIN", "--cap-add=NET_RAW"]),
    ...["--security-opt=apparmor=unconfined", "--security-opt=label=disable"],
    ...(tool === "podman"
      ? ["--http-proxy=false", "--systemd=false", "--image-volume=ignore"]
      : ["--init=false"]),
    ...(cpus ? [`--cpus=${cpus}`] : []),
    ...(bytes ? [`--memory=${bytes}`, `--memory-swap=${bytes}`] : []),
    ...(threads ? [`--pids-limit=${threads}`] : []),
    `--tmpfs=${INSIDE.root}:mode=755`,
    ...mounts.map(mountOption),
    `--entrypoint=${command[0]}`,
    image?.id ?? EMPTY_IMAGE,
    ...command.slice(1),
  ];
}
