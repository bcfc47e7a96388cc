import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { within } from "../../scope/deadline.js";
import type { Engine, EngineKind, EngineRequest } from "../engine.js";
import {
  bytesIn,
  EMPTYING_MS_MAX,
  sandboxNameOf as nameOf,
  newSandboxFolder,
  removeFolder,
} from "../folders.js";
import { capabilitiesFor, kernelLimits } from "../kernel-limits.js";
import { INSIDE, type Mount, sandboxProgram } from "../layout.js";
import type { Connection } from "../stream/frames.js";
import { lastWordsOf, runTool } from "../tool.js";
import { type Daemon, prepareDaemon } from "./elsewhere.js";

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
  advice: "Start Docker, and check that `docker run hello-world` works for you.",
  hasDaemon: true,
  runsSetId: true,
  make: () => containers("docker"),
};

/** Runs Reins's program in a container that has only that and a folder. */
function runOn(tool: ContainerTool, folder: string, args: string[], timeoutMs?: number): Promise<string> {
  const mounts = [
    { source: sandboxProgram(), target: INSIDE.program },
    { source: folder, target: INSIDE.own, isWritable: true },
  ];
  const options = ["--rm", "--network=none", "--security-opt=label=disable", ...mounts.map(mountOption)];
  return runTool([tool, "run", ...options, EMPTY_IMAGE, INSIDE.program, ...args], { timeoutMs });
}

/** No address tells: a socket here may lead to a virtual machine, and one on the network to this machine. */
async function seesFiles(tool: ContainerTool): Promise<boolean> {
  if (process.platform !== "linux") return false;
  const [folder, word] = [newSandboxFolder(), randomUUID()];
  writeFileSync(join(folder, "word"), word);
  const read = await runOn(tool, folder, ["read", `${INSIDE.own}/word`]).catch(() => "");
  await removeFolder(folder);
  return read === word;
}

/** A sandbox is one container. Stages are started by its first process, which is far quicker than `exec`. */
async function containers(tool: ContainerTool): Promise<Engine> {
  await runTool([tool, "image", "inspect", EMPTY_IMAGE]).catch(() =>
    runTool([tool, "import", "-", EMPTY_IMAGE], { input: EMPTY_TAR }),
  );
  const daemon = tool === "docker" && !(await seesFiles(tool)) ? await prepareDaemon(EMPTY_IMAGE) : undefined;
  const isListed = async (folder: string, ...flags: string[]): Promise<boolean> =>
    (await runTool([tool, "ps", ...flags, "--quiet", "--filter", `name=${nameOf(folder)}`])).trim() !== "";
  const remove = async (folder: string): Promise<void> => {
    if (!(await isListed(folder, "--all"))) return;
    await runTool([tool, "rm", "--force", "--volumes", nameOf(folder)]).catch(async (error) => {
      // The daemon may be removing it already.
      if (await isListed(folder)) throw error;
    });
  };
  // It fails while another container of the group has the volume, and that one's turn comes later.
  const removeVolumes = (folders: readonly string[]): Promise<unknown> =>
    runTool([tool, "volume", "rm", "--force", ...folders.map(nameOf)]).catch(() => {});
  async function attach(folder: string): Promise<Connection | undefined> {
    if (!(await isListed(folder))) return undefined;
    const args = ["exec", "-i", nameOf(folder), INSIDE.program, "attach"];
    const client = spawn(tool, args, { stdio: ["pipe", "pipe", "ignore"], windowsHide: true });
    client.on("error", () => {}).stdout.on("close", () => client.kill("SIGKILL"));
    return client;
  }
  const engine: Engine = {
    name: tool,
    hasUsers: true,
    sharesFiles: !daemon,
    canAttach: daemon !== undefined,
    architectures: daemon?.architectures,
    limitsCpus: true,
    imageStore: tool,
    async forget(folders) {
      await Promise.all(folders.map(remove));
      if (daemon) await removeVolumes(folders);
    },
    async start(request, [main = request]) {
      const volume = daemon && request.sharedFolder ? nameOf(main.folder) : undefined;
      const args = argumentsFor(tool, request, daemon, volume);
      // Not in a tree: if Reins is killed, the client must live on to remove the container, which ends by itself.
      const client = spawn(tool, args, { detached: true, windowsHide: true });
      const lastWords = lastWordsOf(client.stderr);
      const status = new Promise((resolve) => client.on("error", resolve).on("exit", resolve));
      return {
        connection: client,
        ended: status.then(lastWords),
        attach: daemon && (() => attach(request.folder)),
        async stop() {
          if ((await within(LEAVING_MS_MAX, "The container", status).catch(() => null)) !== 0)
            await remove(request.folder).finally(() => client.kill("SIGKILL"));
          if (volume) await removeVolumes([main.folder]);
        },
      };
    },
  };
  if (daemon) return engine;
  return {
    ...engine,
    async measure(folder) {
      const layer = await runTool([
        tool,
        "container",
        "inspect",
        "--size",
        "--format={{.SizeRw}}",
        nameOf(folder),
      ]);
      return (Number(layer) || 0) + (await bytesIn(folder).catch(() => bytesIn(folder, [])));
    },
    async empty(folder) {
      await runOn(tool, folder, ["empty", INSIDE.own], EMPTYING_MS_MAX);
    },
  };
}

function mountOption({ source, target, isWritable }: Mount): string {
  const fields = ["type=bind", `source=${source}`, `target=${target}`, ...(isWritable ? [] : ["readonly"])];
  return `--mount=${fields.map((field) => `"${field.replaceAll('"', '""')}"`).join(",")}`;
}

export function argumentsFor(
  tool: ContainerTool,
  request: EngineRequest,
  daemon?: Daemon,
  volume?: string,
): string[] {
  const { folder, image, mounts, sharesNetwork, limits, command } = request;
  const { cpus, bytes, threads } = kernelLimits(limits, daemon?.processors);
  // On another machine's own network, two sandboxes could not both listen for calls to the model.
  const shared = daemon ? "bridge" : "host";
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
    ...["--user=0:0", "--workdir=/", "--stop-timeout=0", `--network=${sharesNetwork ? shared : "none"}`],
    ...(sharesNetwork ? [] : ["--hostname=localhost"]),
    ...capabilitiesFor(sharesNetwork).map((name) => `--cap-add=${name}`),
    ...["--security-opt=apparmor=unconfined", "--security-opt=label=disable"],
    ...(tool === "podman"
      ? ["--http-proxy=false", "--systemd=false", "--image-volume=ignore"]
      : ["--init=false"]),
    ...(cpus ? [`--cpus=${cpus}`] : []),
    ...(bytes ? [`--memory=${bytes}`, `--memory-swap=${bytes}`] : []),
    ...(threads ? [`--pids-limit=${threads}`] : []),
    daemon?.programMount ?? `--tmpfs=${INSIDE.root}:mode=755`,
    ...(volume ? [`--mount=type=volume,source=${volume},target=${INSIDE.volumes}`] : []),
    ...mounts.map(mountOption),
    `--entrypoint=${command[0]}`,
    image?.id ?? EMPTY_IMAGE,
    ...command.slice(1),
  ];
}
