// An engine of the user's own is a program that starts a shell in an image. Reins brings the rest through that shell.
import { readFileSync } from "node:fs";
import { basename, posix } from "node:path";
import { text } from "node:stream/consumers";
import { BadInputError } from "../../errors/bad-input.js";
import type { SandboxSettings } from "../../recipe/sandbox-settings.js";
import { within } from "../../scope/deadline.js";
import { newMarkerIn } from "../../tree/markers.js";
import { spawn } from "../../tree/spawn.js";
import type { Tree } from "../../tree/tree.js";
import type { Engine, EngineRequest } from "../engine.js";
import { newSandboxFolder, removeFolder } from "../folders.js";
import { kernelLimits } from "../kernel-limits.js";
import { INSIDE, sandboxProgramFor } from "../layout.js";
import type { Connection } from "../stream/frames.js";
import { findProgram, lastWordsOf } from "../tool.js";
import { inheritedEnvironment } from "../variables.js";

/** It may wait in a queue, and then pull its image. */
const START_MS_MAX = 60 * 60_000;
const ANNOUNCED_AFTER_MS = 3000;
const LEAVING_MS_MAX = 20_000;
const LINE_LENGTH_MAX = 200;

type Launch = Pick<EngineRequest, "folder" | "sharedFolder" | "limits" | "command" | "signal" | "onWait"> & {
  image: string;
};
type Started = { tree: Tree & Connection; lastWords(): string };

export function ownEngine(file: string, { registry }: SandboxSettings): Engine {
  if (!findProgram(file))
    throw new BadInputError(
      `--engine takes bubblewrap, podman, docker, kubernetes or a program of your own, and ${file} is no file that can be executed.`,
    );
  return {
    ...{ name: basename(file), hasUsers: true, sharesFiles: false, limitsCpus: true },
    puller: { registry, takesPaths: true, describe },
    async start(request) {
      const { tree, lastWords } = await launch(file, { ...request, image: String(request.image?.id) });
      return { connection: tree, ended: tree.done.then(lastWords), stop: () => stop(tree) };
    },
  };
  async function describe(image: string, signal = new AbortController().signal): Promise<string> {
    const folder = newSandboxFolder();
    try {
      const command = [INSIDE.program, "describe"];
      const { tree } = await launch(file, { image, folder, limits: {}, command, signal, onWait() {} });
      return await within(LEAVING_MS_MAX, basename(file), text(tree.stdout)).finally(() => stop(tree));
    } finally {
      await removeFolder(folder);
    }
  }
}

/** It gets time to remove what it has made. */
async function stop(tree: Tree): Promise<void> {
  tree.stdin?.end();
  tree.stdout?.resume();
  await within(LEAVING_MS_MAX, "The engine", tree.done).catch(() => {});
  await tree.stop();
}

async function launch(
  file: string,
  { image, folder, sharedFolder, limits, command, signal, onWait }: Launch,
): Promise<Started> {
  const { cpus, bytes } = kernelLimits(limits, Infinity);
  const told = Object.entries({
    REINS_FOLDER: folder,
    REINS_SHARED_MOUNT: sharedFolder && `${sharedFolder}:${INSIDE.volumes}`,
    REINS_CPUS: cpus,
    REINS_MEMORY_BYTES: bytes,
  });
  const env = {
    ...inheritedEnvironment(),
    ...Object.fromEntries(told.map(([name, value]) => [name, String(value ?? "")])),
  };
  const tree = (await spawn(file, [image, "/bin/sh"], {
    env,
    marker: newMarkerIn(folder),
  })) as Started["tree"];
  const lastWords = lastWordsOf(tree.stderr);
  const giveUp = (): void => void tree.stop().catch(() => {});
  const timers = [
    setTimeout(() => onWait(lastWords() || `${basename(file)} has not started it yet`), ANNOUNCED_AFTER_MS),
    setTimeout(giveUp, START_MS_MAX),
  ];
  signal.addEventListener("abort", giveUp);
  try {
    signal.throwIfAborted();
    await handOver(tree, folder, command);
    return { tree, lastWords };
  } catch (error) {
    await stop(tree).catch(() => {});
    throw error instanceof EndedError
      ? new Error(lastWords() || `${basename(file)} ended before its shell answered`)
      : error;
  } finally {
    for (const timer of timers) clearTimeout(timer);
    signal.removeEventListener("abort", giveUp);
  }
}

class EndedError extends Error {}

const quoted = (word: string): string => `'${word.replaceAll("'", "'\\''")}'`;

/** A shell may read ahead, so nothing is sent before it has answered what came last. */
async function handOver(
  { stdin, stdout }: Connection,
  folder: string,
  command: readonly string[],
): Promise<void> {
  async function ask(bytes: string | Buffer): Promise<string> {
    stdin.write(bytes);
    for (let line = ""; line.length < LINE_LENGTH_MAX; ) {
      const byte = stdout.read(1);
      if (String(byte) === "\n") return line;
      if (byte) line += byte;
      else if (!stdout.readable) throw new EndedError();
      else await changeOf(stdout);
    }
    throw new Error("the engine prints text of its own on stdout, which is for the shell alone");
  }
  // The first process writes to /etc, and must never do that on this machine.
  const said = await ask(`if [ -e ${quoted(folder)} ]; then echo shared; else uname -m; fi\n`);
  if (said === "shared")
    throw new Error(
      `the engine's shell sees this machine's ${folder}. It must have the image's files, and no others`,
    );
  if (!/^\w+$/.test(said))
    throw new Error(`the engine printed ${JSON.stringify(said)} on stdout, which is for the shell alone`);
  const program = readFileSync(sandboxProgramFor(said));
  const script = [
    `mkdir -p ${posix.dirname(INSIDE.program)}`,
    "echo",
    `head -c ${program.length} >${INSIDE.program}`,
    `chmod 755 ${INSIDE.program}`,
    "echo",
    `exec ${command.map(quoted).join(" ")}`,
  ];
  await ask(`${script.join(" && ")}; exit 1\n`);
  await ask(program);
}

function changeOf(stream: Connection["stdout"]): Promise<void> {
  return new Promise((resolve) => {
    const done = (): void => {
      stream.off("readable", done).off("close", done);
      resolve();
    };
    stream.on("readable", done).on("close", done);
  });
}
