import { execFileSync, spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { spawn } from "../../src/index.js";
import { runTool } from "../../src/sandboxes/tool.js";
import { pause } from "../../src/scope/deadline.js";
import { type Figure, median, sideBySide } from "../figure.js";
import { BASELINE } from "../gateway/servers.js";

const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
const ROLLOUTS = 500;
const TRIALS = 200;
const UNHURRIED = { timeoutMs: 600_000 };
const CONTAINERS = 20;
const ALIVE = 200;
const BARE = "bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev true";
const IN_PODMAN =
  "id=$(podman run -d --network none reins-bench sleep 99) && podman exec $id true && podman exec $id true && podman rm -f -t 0 $id";

/** The command that runs so many tasks one at a time, in a folder of its own. */
function runOf(count: number, scratch: string, ...args: string[]): string[] {
  const folder = mkdtempSync(join(scratch, "run-"));
  writeFileSync(join(folder, "tasks"), "0\n".repeat(count));
  return [
    CLI,
    "run",
    join(folder, "tasks"),
    "--state",
    folder,
    "--out",
    join(folder, "out"),
    "--engine=bubblewrap",
    "-j1",
    ...args,
  ];
}

function millisecondsOf(program: string, args: string[]): number {
  const startedAt = performance.now();
  execFileSync(program, args, { stdio: ["ignore", "ignore", "pipe"] });
  return performance.now() - startedAt;
}

const detailOf = (a: number, b: number): string => `${a.toFixed(1)} and ${b.toFixed(1)} ms`;

const eachOf = (count: number, script: string) => async (): Promise<number> =>
  millisecondsOf("sh", ["-ec", `for n in $(seq ${count}); do ${script}; done`]) / count;

/** busybox, and so many files of 1 MiB. */
function imageOf(mebibytes: number, scratch: string): string {
  const root = mkdtempSync(join(scratch, "root-"));
  mkdirSync(join(root, "bin"));
  cpSync("/bin/busybox", join(root, "bin/busybox"));
  for (const name of ["sh", "true", "sleep"]) symlinkSync("busybox", join(root, "bin", name));
  const filling = randomBytes(2 ** 20);
  for (let n = 0; n < mebibytes; n++) writeFileSync(join(root, String(n)), filling);
  execFileSync("tar", ["-cf", `${root}.tar`, "-C", root, "."]);
  rmSync(root, { recursive: true });
  return `${root}.tar`;
}

async function* speed(scratch: string): AsyncGenerator<Figure> {
  const [small, large] = [imageOf(0, scratch), imageOf(1024, scratch)];
  const rollouts =
    (count: number, ...flags: string[]) =>
    async (): Promise<number> =>
      millisecondsOf(process.execPath, runOf(count, scratch, ...flags, "--check=true", "--", "true")) / count;

  const { ours, bare } = await sideBySide(3, { ours: rollouts(ROLLOUTS), bare: eachOf(ROLLOUTS, BARE) });
  yield {
    name: "time of a rollout with a check, over bare bwrap",
    value: ours / bare,
    target: { atMost: 3 },
    detail: detailOf(ours, bare),
  };

  for (const [where, ...flags] of BASELINE ? [["with no image"], ["in an image", "--image", small]] : []) {
    const other = async (): Promise<number> => {
      const [, ...args] = runOf(TRIALS, scratch, ...flags, "--check=true", "--", "true");
      return millisecondsOf(process.execPath, [String(BASELINE), ...args]) / TRIALS;
    };
    const times = await sideBySide(5, { ours: rollouts(TRIALS, ...flags), other });
    yield {
      name: `time of a rollout ${where}, over another build`,
      value: times.ours / times.other,
      target: { atMost: 1 },
      detail: detailOf(times.ours, times.other),
    };
  }

  const name = "rollouts a second in one image and with a network, over podman's run and exec";
  if (spawnSync("podman", ["import", small, "reins-bench"]).status === 0) {
    const { ours, theirs } = await sideBySide(3, {
      ours: rollouts(ROLLOUTS, "--image", small, "--network=any"),
      theirs: eachOf(CONTAINERS, IN_PODMAN),
    });
    execFileSync("podman", ["rmi", "reins-bench"]);
    yield { name, value: theirs / ours, target: { atLeast: 10 }, detail: detailOf(ours, theirs) };
  } else {
    yield { name, skipped: "podman does not work here" };
  }

  for (const image of [small, large]) await rollouts(1, "--image", image)();
  execFileSync("sync");
  const times = await sideBySide(3, {
    large: rollouts(200, "--image", large),
    small: rollouts(200, "--image", small),
  });
  yield {
    name: "time of a rollout in an image of 1 GiB, over one of 2 MiB",
    value: times.large / times.small,
    target: { atMost: 1.2 },
    detail: detailOf(times.large, times.small),
  };
}

/** A Harbor task whose solution and tests do next to nothing. */
function taskOf(scratch: string, compose?: string): string {
  const folder = mkdtempSync(join(scratch, "task-"));
  const files = {
    "task.toml": "",
    "instruction.md": "Do nothing.",
    "solution/solve.sh": "#!/bin/sh\n",
    "tests/test.sh": "#!/bin/sh\necho 1 > /logs/verifier/reward.txt\n",
    ...(compose && { "environment/docker-compose.yaml": compose }),
  };
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  return folder;
}

async function service(scratch: string): Promise<Figure> {
  const image = imageOf(0, scratch);
  const rollouts = (task: string) => async (): Promise<number> => {
    const state = mkdtempSync(join(scratch, "run-"));
    const flags = ["--oracle", "--engine=bubblewrap", "-j1", `--image=${image}`, `--state=${state}`];
    const startedAt = performance.now();
    const rows = await runTool(
      [process.execPath, CLI, "run", task, `--samples=${TRIALS}`, ...flags],
      UNHURRIED,
    );
    if (rows.match(/"score":1\b/g)?.length !== TRIALS) throw new Error(`Not every rollout of ${task} passed`);
    return (performance.now() - startedAt) / TRIALS;
  };
  const compose = "services: { web: { image: $MAIN_IMAGE_NAME, command: busybox httpd -f } }";
  const { one, none } = await sideBySide(3, {
    one: rollouts(taskOf(scratch, compose)),
    none: rollouts(taskOf(scratch)),
  });
  const name = "time of a task's rollout with one service, over one without";
  return { name, value: one / none, target: { atMost: 2.5 }, detail: detailOf(one, none) };
}

/** One rollout downloads, while two others call their model until it has. */
async function download(scratch: string): Promise<Figure> {
  const piece = Buffer.alloc(2 ** 20);
  const calls = { phase: "before", count: 0 };
  const server = createServer(async (request, response) => {
    if (request.url !== "/large") {
      calls.count += Number(calls.phase === "during");
      const choices = [{ message: { role: "assistant", content: calls.phase }, finish_reason: "stop" }];
      request
        .resume()
        .on("end", () =>
          response.setHeader("content-type", "application/json").end(JSON.stringify({ choices })),
        );
      return;
    }
    calls.phase = "during";
    response.setHeader("content-length", 2 ** 30);
    for (let sent = 0; sent < 1024; sent++) if (!response.write(piece)) await once(response, "drain");
    response.end(() => Object.assign(calls, { phase: "after" }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  const calling = `while curl -sf -H "authorization: Bearer $OPENAI_API_KEY" --json '{"messages":[]}' "$OPENAI_BASE_URL/chat/completions" | grep -qv '"after"'; do sleep 0.1; done`;
  const callRates: number[] = [];
  const mebibytesPerSecond = (network: string, host: string) => async (): Promise<number> => {
    Object.assign(calls, { phase: "before", count: 0 });
    const args = runOf(
      0,
      scratch,
      "-j3",
      `--network=${network}`,
      "--model=m",
      `--model-url=http://127.0.0.1:${port}/v1`,
    );
    const downloading = `sleep 0.5; curl -sf -o /dev/null -w '%{size_download} %{time_total}' ${host}:${port}/large`;
    writeFileSync(
      args[2] as string,
      [downloading, calling, calling].map((line) => `${JSON.stringify({ line })}\n`).join(""),
    );
    await runTool([process.execPath, ...args, "--", "sh", "-c", "{{line}}"], UNHURRIED);
    const [, seconds] =
      /"output":"1073741824 ([\d.]+)"/.exec(readFileSync(join(dirname(args[2] as string), "out"), "utf8")) ??
      [];
    if (!seconds || calls.count === 0)
      throw new Error("The download was cut short, or no call went on beside it");
    if (network !== "host") callRates.push(calls.count / Number(seconds));
    return 1024 / Number(seconds);
  };
  const { relayed, direct } = await sideBySide(5, {
    relayed: mebibytesPerSecond("localhost", "host.reins.internal"),
    direct: mebibytesPerSecond("host", "127.0.0.1"),
  }).finally(() => server.close());
  return {
    name: "rate of a download of 1 GiB through the relay, over loopback",
    value: relayed / direct,
    target: { atLeast: 0.5 },
    detail: `${relayed.toFixed(0)} and ${direct.toFixed(0)} MiB/s, with ${median(callRates).toFixed(0)} of at most 20 calls a second beside it`,
  };
}

function descendantsOf(pid: number): number[] {
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8")
    .split(" ")
    .filter(Boolean)
    .map(Number);
  return children.flatMap((child) => [child, ...descendantsOf(child)]);
}

function privateBytesOf(pid: number): number {
  const lines = readFileSync(`/proc/${pid}/smaps_rollup`, "utf8").match(/^Private_\w+: +\d+/gm) ?? [];
  return 1024 * lines.reduce((sum, line) => sum + Number(line.replace(/\D/g, "")), 0);
}

/** Of Reins and all below it, the agents too. */
async function privateBytesWith(count: number, scratch: string): Promise<number> {
  await using tree = await spawn(
    process.execPath,
    runOf(count, scratch, `-j${count}`, "--", "sleep", "300"),
    { stdio: "ignore", graceMs: 60_000 },
  );
  const isAgent = (pid: number): boolean => readFileSync(`/proc/${pid}/comm`, "utf8") === "sleep\n";
  for (let tries = 0; tries < 30; tries++) {
    await pause(3000);
    const all = descendantsOf(tree.pid);
    if (all.filter(isAgent).length === count)
      return [tree.pid, ...all].reduce((sum, pid) => sum + privateBytesOf(pid), 0);
  }
  throw new Error(`${count} sandboxes were never alive at once`);
}

export async function* measure(): AsyncGenerator<Figure> {
  const scratch = mkdtempSync(join(tmpdir(), "reins-bench-"));
  process.env.REINS_IMAGES = join(scratch, "images");
  try {
    yield* speed(scratch);
    yield await service(scratch);
    yield await download(scratch);
    const [one, many] = [await privateBytesWith(1, scratch), await privateBytesWith(ALIVE, scratch)];
    yield {
      name: `private memory for each of ${ALIVE} sandboxes`,
      value: (many - one) / (ALIVE - 1) / 2 ** 20,
      unit: " MiB",
      target: { atMost: 2 },
      detail: `${(many / 2 ** 20).toFixed(0)} MiB in all, and ${(one / 2 ** 20).toFixed(0)} with one`,
    };
  } finally {
    rmSync(scratch, { recursive: true });
  }
}
