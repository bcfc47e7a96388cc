import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { keeperPath } from "../../src/tree/keeper-path.js";
import { CLI, reins, start, startReins } from "../support/cli.js";
import { scratchFolder } from "../support/scratch.js";
import { newMark, survivors } from "../support/survivors.js";

const exec = (flags, script, options) => reins(["exec", ...flags, "--", "sh", "-c", script], options);

test("stdio passes through, and flags after the command are the command's", async () => {
  const result = await reins(["exec", "sh", "-c", 'cat; echo "$0" >&2', "--timeout"], { input: "in" });
  expect(result).toMatchObject({ status: 0, stdout: "in", stderr: "--timeout\n" });
});

test.for([
  ["its own", [], "exit 7", 7],
  ["128 + its signal", [], "kill -TERM $$", 143],
  [
    "124 for a timeout, even if it then exits 0",
    ["--timeout", "300ms"],
    "trap 'exit 0' TERM; sleep 200 & wait",
    124,
  ],
  [
    "124 for a timeout that needs SIGKILL",
    ["--timeout", "0.3", "--grace", "50ms"],
    "trap '' TERM; sleep 200",
    124,
  ],
  ["137 for a limit", ["--max-processes", "1"], "sleep 200 & wait", 137],
  ["125 if the keeper dies", [], "sleep 0.2; kill -KILL $PPID; sleep 200", 125],
  ["2 for a bad flag", ["--timeout", "soon"], "true", 2],
])("the exit status is %s", async ([, flags, script, status]) => {
  expect((await exec(flags, script)).status).toBe(status);
});

test.for([
  ["no-such-command", 127],
  ["/etc/passwd", 126],
])("%s cannot start: status %i, one line, and a report", async ([command, status]) => {
  const report = join(scratchFolder(), "report.json");
  const result = await reins(["exec", "--report", report, "--", command]);
  expect(result).toMatchObject({ status, stderr: expect.stringMatching(/^reins: Could not start .*\n$/) });
  expect(JSON.parse(readFileSync(report, "utf8")).cause).toBe("spawn-failed");
});

test("a daemon that holds stdout is stopped and reported", async () => {
  const [report, mark] = [join(scratchFolder(), "report.json"), newMark()];
  expect((await exec(["--report", report], `setsid sleep ${mark} & echo done`)).stdout).toBe("done\n");
  expect(survivors(mark)).toEqual([]);
  expect(JSON.parse(readFileSync(report, "utf8"))).toEqual({
    cause: "exit",
    exit_code: 0,
    signal: null,
    leftovers: 1,
    clean: true,
    duration_ms: expect.any(Number),
    cpu_ms: expect.any(Number),
    peak_memory_bytes: expect.any(Number),
    ownership: "subreaper",
  });
});

test.for([
  ["the keeper is missing", [], { REINS_KEEPER: "/nowhere" }],
  ["the report cannot be written", ["--report", "/nowhere/report.json"], {}],
])("nothing runs if %s", async ([, flags, env]) => {
  const ran = join(scratchFolder(), "ran");
  expect(await exec(flags, `touch ${ran}`, { env })).toMatchObject({
    status: 125,
    stderr: expect.stringContaining("/nowhere"),
  });
  expect(existsSync(ran)).toBe(false);
});

test.for(["TERM", "INT", "HUP"])("SIG%s is passed on, and the whole tree ends", async (name) => {
  const mark = newMark();
  const script = `trap 'echo got ${name}; exit 3' ${name}; sleep ${mark} & wait`;
  const { child, result } = startReins(["exec", "--grace", "200s", "--", "sh", "-c", script]);
  await expect.poll(() => survivors(mark)).toHaveLength(1);
  child.kill(`SIG${name}`);
  expect(await result).toMatchObject({ status: 3, stdout: `got ${name}\n` });
  expect(survivors(mark)).toEqual([]);
});

test("a second signal ends the grace period", async () => {
  const script = "trap 'echo asked' TERM; echo ready; while :; do sleep 0.05; done";
  const { child, output, result } = startReins(["exec", "--grace", "200s", "--", "sh", "-c", script]);
  for (const line of ["ready", "asked"]) {
    await expect.poll(() => output.stdout).toContain(line);
    child.kill("SIGTERM");
  }
  expect((await result).status).toBe(137);
});

test("--die-with-parent ends a server that ignores the end of its input when the editor is killed", async () => {
  const mark = newMark();
  const wrapped = `"$0" "$1" exec --die-with-parent -- sh -c 'setsid sleep ${mark} & wait'; :`;
  const { child: editor } = start("sh", ["-c", wrapped, process.execPath, CLI]);
  await expect.poll(() => survivors(mark)).toHaveLength(1);
  editor.kill("SIGKILL");
  await expect.poll(() => survivors(mark)).toEqual([]);
});

test("its bytecode is kept beside the program, and one that V8 refuses does no harm", async () => {
  const folder = scratchFolder();
  cpSync("package.json", join(folder, "package.json"));
  const cli = join(folder, "dist/cli");
  cpSync("dist/cli", cli, { recursive: true, filter: (path) => !path.includes(".bytecode") });
  const options = { env: { REINS_KEEPER: keeperPath() } };
  const echo = () => start(process.execPath, [join(cli, "main.js"), "exec", "echo", "hi"], options).result;
  expect(await echo()).toMatchObject({ status: 0, stdout: "hi\n" });
  const kept = readdirSync(cli).filter((name) => name.includes(".bytecode"));
  expect(kept).toHaveLength(1);
  expect(await echo()).toMatchObject({ status: 0, stdout: "hi\n" });
  writeFileSync(join(cli, kept[0]), "rubbish");
  expect(await echo()).toMatchObject({ status: 0, stdout: "hi\n", stderr: "" });
});

test("its own small program has the options' tables, and not zod", () => {
  const [own, whole] = ["exec", "program"].map((name) => readFileSync(`dist/cli/${name}.js`, "utf8"));
  expect([own.includes("max_processes"), own.includes("ZodError"), whole.includes("ZodError")]).toEqual([
    true,
    false,
    true,
  ]);
});
