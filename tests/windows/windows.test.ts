import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { lacksWindows, useWindows } from "./rig.js";

describe.skipIf(lacksWindows)("on Windows", { timeout: 180_000 }, () => {
  const windows = useWindows();
  const write = (name, contents) => writeFileSync(join(windows.folder, name), contents);
  const reins = (args, options) =>
    windows.run([windows.windowsPath(join(windows.folder, "dist/cli/main.js")), ...args], options);
  const spawnEach = (...calls) => windows.scenario("spawnEach", { calls });

  describe("a .cmd wrapper, its child and a detached grandchild", () => {
    test.for([
      ["the root exits", { how: "exit" }, { cause: "exit", exitCode: 7, leftovers: 1, clean: true }],
      ["it times out", { timeoutMs: 10_000 }, { cause: "timeout", clean: true }],
      ["it is stopped", { how: "stop" }, { cause: "cancelled", leftovers: 2, clean: true }],
      ["the keeper is killed", { how: "keeper" }, { cause: "lost", clean: false }],
    ])("all end when %s", async ([, input, outcome]) => {
      const seen = await windows.scenario("ending", input);
      expect(seen).toMatchObject({ ...outcome, ownership: "job-object", survivors: 0 });
      expect(seen.names).toEqual(expect.arrayContaining(["cmd.exe", "node.exe"]));
    });

    test("all end when the owner is killed", async () => {
      expect(await windows.scenario("ownerDeath")).toEqual({ survivors: 0 });
    });

    test("leave a survivor, as a control, when the wrapper alone is killed", async () => {
      expect((await windows.scenario("control")).survivors).toBeGreaterThan(0);
    });

    test("can be kept after the root exits", async () => {
      expect(await windows.scenario("kept")).toMatchObject({ kept: 1, cause: "exit", clean: true });
    });
  });

  test.for([
    ["Ctrl-C", "process.on('SIGINT', () => process.exit(5)); setTimeout(() => {}, 1e5)"],
    [
      "the end of its input",
      "process.on('SIGINT', () => {}); process.stdin.on('end', () => process.exit(5)).resume()",
    ],
  ])("a stop asks first, by %s", async ([, script]) => {
    const outcome = await windows.scenario("graceful", { script: `${script}; console.log()` });
    expect(outcome).toMatchObject({ cause: "cancelled", exitCode: 5, clean: true });
  });

  test("Unicode, spaces and quotes survive in arguments, environment and folder", async () => {
    const args = [
      "",
      "two words",
      'a "quote"',
      "ends\\",
      'slash\\"quote',
      "a b\\",
      "line\nbreak",
      "%PATH% & 你好",
    ];
    const show = "console.log(JSON.stringify([process.argv.slice(1), process.env.GREETING, process.cwd()]))";
    mkdirSync(join(windows.folder, "a 文件夹"));
    const [output] = await spawnEach([
      "node",
      ["-e", show, ...args],
      { cwd: "a 文件夹", env: { Greeting: "é 你" } },
    ]);
    expect(JSON.parse(output)).toEqual([args, "é 你", windows.windowsPath(join(windows.folder, "a 文件夹"))]);
  });

  test.for(["cmd", "bat"])("an argument to a .%s shim arrives intact, or is refused", async (extension) => {
    const shim = `shim-${extension}`;
    write("show.js", "console.log(JSON.stringify(process.argv.slice(2)))");
    write(`bin/${shim}.${extension}`, "@node show.js %*\r\n");
    const carried = [
      "",
      "two words",
      "a&echo run",
      "a|b",
      "<in>",
      "^caret",
      "(x)",
      "hi!",
      "a,b=c;d",
      "a b\\",
      "你好",
    ];
    const refused = ["line\nbreak", "%PATH%", 'say "hi" & echo run', "x".repeat(9000)];
    const [output, ...refusals] = await spawnEach(
      [shim, carried],
      ...refused.map((argument) => [shim, [argument]]),
    );
    expect(JSON.parse(output)).toEqual(carried);
    expect(refusals.map(({ code }) => code)).toEqual(["EINVAL", "EINVAL", "EINVAL", "E2BIG"]);
  });

  test("what cannot be created settles as spawn-failed, with nothing to clean up", async () => {
    write("bin/broken.exe", "MZ this is no program");
    write("here.cmd", "@echo found\r\n");
    const failures = await spawnEach(
      ["no-such-program"],
      ["here"],
      ["node", [], { cwd: "nowhere" }],
      ["broken"],
    );
    expect(failures).toMatchObject(Array(4).fill({ cause: "spawn-failed", clean: true }));
    expect(failures.slice(0, 3).map(({ code }) => code)).toEqual(["ENOENT", "ENOENT", "ENOENT"]);
  });

  test("files serve as streams", async () => {
    write("input.txt", "in");
    write("log.txt", "old old old");
    const stdio = [{ file: "input.txt" }, { file: "log.txt" }, { file: "log.txt" }];
    const script = "fs.writeSync(1, fs.readFileSync(0)); fs.writeSync(2, ' err')";
    expect(await spawnEach(["node", ["-e", script], { stdio }])).toEqual(["in err"]);
  });

  test("an ACP session through a .cmd shim takes a turn, and leaves nothing when closed", async () => {
    write("bin/agent.cmd", "@node tests\\support\\acp-agent.mjs %*\r\n");
    expect(await windows.scenario("session")).toMatchObject({
      state: "closed",
      clean: true,
      leftovers: 2,
      survivors: 0,
    });
  });

  test("exec passes stdio and the exit status through, and times out", async () => {
    const echo = "const b = Buffer.alloc(99); fs.writeSync(1, b, 0, fs.readSync(0, b)); process.exit(3)";
    expect(await reins(["exec", "--", "node", "-e", echo], { input: "through" })).toMatchObject({
      status: 3,
      stdout: "through",
    });
    const timedOut = await reins(["exec", "--timeout", "2s", "--grace", "200ms", "--", "wrapper"]);
    expect(timedOut.status).toBe(124);
  });

  test("doctor finds the job, and no problem", async () => {
    const { status, stdout } = await reins(["doctor"]);
    expect([status, stdout]).toEqual([0, expect.stringMatching(/job-object.*\nok +escape/)]);
  });

  test("the bundled example runs, with a setup and a check", async () => {
    const flags = ["-j", "2", "--timeout", "15s", "--hide", "answer", "--out", "results.jsonl"];
    const scripts = [
      "--setup",
      'echo ready> "%REINS_WORKDIR%\\ready"',
      "--check",
      'type "%REINS_WORKDIR%\\ready" && node check.js',
    ];
    const { status, stderr } = await reins(
      ["run", "tasks.jsonl", ...flags, ...scripts, "--", "node", "agent.js"],
      {
        cwd: "examples/basic",
      },
    );
    expect([status, stderr]).toEqual([1, expect.stringContaining("0.625")]);
    const rows = readFileSync(join(windows.folder, "examples/basic/results.jsonl"), "utf8")
      .trim()
      .split("\n")
      .map(JSON.parse);
    expect(rows.map(({ outcome }) => outcome.clean)).toEqual(Array(8).fill(true));
    expect(rows.filter(({ outcome }) => outcome.cause === "timeout")).toHaveLength(1);
    expect(rows.some(({ outcome }) => outcome.leftovers > 0)).toBe(true);
  });
});
