import { spawnSync } from "node:child_process";
import { once } from "node:events";
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { describe, expect, onTestFinished, test } from "vitest";
import { spawn } from "../../src/index.js";
import { isLinux, KEEPERS, useKeeper } from "../support/keepers.js";
import { scratchFolder } from "../support/scratch.js";
import { own, shell } from "../support/trees.js";

const outputOf = async (script, options) => text((await shell(script, options)).stdout);
const openDescriptors = () => readdirSync("/dev/fd").length;

describe.each(KEEPERS)("with %s", (keeper) => {
  if (keeper.includes("group")) useKeeper("group-on-linux");

  test("arguments arrive as they are", async () => {
    const args = ["", "two words", "$HOME;*", "line\nbreak", "你好", "a=b"];
    const tree = await own("printf", ["%s|", ...args]);
    expect(await text(tree.stdout)).toBe(`${args.join("|")}|`);
  });

  test("each spawn has its own folder, environment and umask", async () => {
    await outputOf("true");
    const cwd = realpathSync(scratchFolder());
    const mask = process.umask(0o027);
    onTestFinished(() => void process.umask(mask));
    const env = { ONLY: "this", HOME: undefined };
    expect(await outputOf('pwd; echo "$ONLY$HOME"; umask', { cwd, env })).toBe(`${cwd}\nthis\n0027\n`);
  });

  test("the command is looked up on the PATH that it is given, and may lack a #! line", async () => {
    const folder = scratchFolder();
    mkdirSync(join(folder, "first"));
    writeFileSync(join(folder, "first", "tool"), "not executable");
    writeFileSync(join(folder, "tool"), 'echo "ran $1"', { mode: 0o755 });
    const tree = await own("tool", ["it"], { env: { PATH: `/nowhere:${folder}/first:${folder}` } });
    expect(await text(tree.stdout)).toBe("ran it\n");
  });

  test.runIf(isLinux)("the root inherits no stray descriptor, ignored signal or mask", async () => {
    expect(await outputOf("ls /proc/$$/fd; :")).toBe("0\n1\n2\n");
    const status = await text((await own("cat", ["/proc/self/status"])).stdout);
    expect(status).toMatch(/SigBlk:\s+0+\nSigIgn:\s+0+\n/);
  });

  test("a descendant that holds stdout does not hold up the end, and no output is lost", async () => {
    const tree = await shell("sleep 200 & head -c 100000 /dev/zero");
    tree.stdout.pause();
    const [output] = await Promise.all([buffer(tree.stdout), tree.done]);
    expect(output).toHaveLength(100_000);
  });

  test("output that nobody has read yet is kept, and its descriptors are freed", async () => {
    await (await shell("true")).done;
    const before = openDescriptors();
    const tree = await shell("head -c 60000 /dev/zero");
    await tree.done;
    await expect.poll(openDescriptors).toBeLessThanOrEqual(before);
    expect(await buffer(tree.stdout)).toHaveLength(60_000);
  });

  test("a reader that waits holds the writer back", async () => {
    const tree = await shell("head -c 50000000 /dev/zero", { timeoutMs: 700 });
    expect((await tree.done).cause).toBe("timeout");
    expect((await buffer(tree.stdout)).length).toBeLessThan(2e6);
  });

  test("a root that never reads a large input causes no hang and no crash", async () => {
    const tree = await shell("exit 0");
    tree.stdin.end(Buffer.alloc(3e6));
    expect((await tree.done).exitCode).toBe(0);
  });

  test("files serve as streams, emptied or appended to, and two streams can share one", async () => {
    const [input, log] = ["input", "log"].map((name) => join(scratchFolder(), name));
    writeFileSync(input, "in\n");
    writeFileSync(log, "old old old\n");
    await (await shell("cat; echo err >&2", { stdio: [{ file: input }, { file: log }, { file: log }] })).done;
    await (await shell("echo more", { stdio: ["ignore", { file: log, append: true }, "ignore"] })).done;
    expect(readFileSync(log, "utf8")).toBe("in\nerr\nmore\n");
  });

  test.for([
    ["a missing command", ["no-such-command"], "ENOENT", "it was not found"],
    ["an empty command", [""], "ENOENT", "empty"],
    ["a file that is not executable", ["/etc/passwd"], "EACCES", "may not be executed"],
    ["a missing folder", ["true", [], { cwd: "/nowhere" }], "ENOENT", "its folder /nowhere"],
    [
      "a log that cannot be made",
      ["true", [], { stdio: { file: "/nowhere/log" } }],
      "ENOENT",
      "/nowhere/log",
    ],
    ["a 3 MB argument", ["true", ["x".repeat(3e6)]], "E2BIG", "too long"],
    ["9 MiB of arguments", ["true", Array(90).fill("x".repeat(105_000))], "E2BIG", "8 MiB"],
    [
      "a NUL in a variable",
      ["true", [], { env: { KEY: "secret\0" } }],
      "EINVAL",
      "its variable KEY contains a NUL",
    ],
    ["an = in a variable's name", ["true", [], { env: { "A=B": "c" } }], "EINVAL", "A=B"],
  ])("%s fails to spawn, with the reason", async ([, call, code, reason]) => {
    await expect(spawn(...call)).rejects.toMatchObject({
      name: "SpawnError",
      code,
      message: expect.stringContaining(reason),
      outcome: { cause: "spawn-failed", clean: true, exitCode: null },
    });
  });

  test("a FIFO that nobody reads is refused, not waited for", async () => {
    const fifo = join(scratchFolder(), "fifo");
    spawnSync("mkfifo", [fifo]);
    expect(statSync(fifo).isFIFO()).toBe(true);
    await expect(spawn("true", [], { stdio: ["ignore", { file: fifo }, "ignore"] })).rejects.toThrow("ENXIO");
  });
});

test("pipes are real, so /dev/stdin and /dev/stderr open", async () => {
  const tree = await shell("cat /dev/stdin >/dev/stderr");
  tree.stdin.end("through");
  expect(await text(tree.stderr)).toBe("through");
});

test.runIf(isLinux)("a stranger that holds the output open cannot hold up the end", async () => {
  const tree = await shell("read line");
  const holder = await shell(`exec 3>/proc/${tree.pid}/fd/1; echo; sleep 200`);
  await once(holder.stdout, "data");
  tree.stdin.end("\n");
  expect((await tree.done).clean).toBe(true);
  expect(await text(tree.stdout)).toBe("");
});

test.for([
  [{ timeoutMs: -1 }, "timeoutMs must be"],
  [{ graceMs: Number.NaN }, "graceMs must be"],
  [{ memoryBytesMax: "2G" }, "memoryBytesMax must be"],
  [{ stdio: ["pipe", 1, 2] }, "stdio must be"],
])("the option %o is refused by name, and nothing starts", async ([options, message]) => {
  const file = join(scratchFolder(), "ran");
  await expect(spawn("touch", [file], options)).rejects.toThrow(message);
  expect(existsSync(file)).toBe(false);
});
