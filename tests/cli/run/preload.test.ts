import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { connect } from "node:net";
import { describe, expect, test } from "vitest";
import { BACKENDS } from "../../support/backends.js";
import { parentOf } from "../../support/keepers.js";
import { lacksTool } from "../../support/requires.js";
import { numbered, project } from "../../support/run.js";
import { newMark, survivors } from "../../support/survivors.js";

const HEAVY = 'import os\nopen("imports", "a").write(f"{os.getpid()}\\n")\n';
const WARM = ["--preload", "heavy"];
const AGENT = ["--", "python3", "agent.py"];

function agentOf(code, tasks = numbered(1)) {
  const files = project(tasks);
  files.write("heavy.py", HEAVY);
  files.write("agent.py", code);
  return files;
}

const daemonThenWait = (mark) => `import os, subprocess, time
subprocess.Popen(["sh", "-c", "setsid sleep ${mark} &"])
open("pids", "a").write(f"{os.getpid()}\\n")
time.sleep(200)`;

describe.skipIf(process.platform !== "linux" || lacksTool("python3"))("warm workers", () => {
  test.each(BACKENDS)(
    "%s, a module is imported once, and each fork has its own place",
    async (_, backend) => {
      const recipe = { preload: ["random", "tempfile"], env: { N: "input.n" } };
      const code = `import json, os, random, sys
print(json.dumps([sys.argv[1], os.environ["N"], json.load(sys.stdin)["n"], random.random(), os.environ["REINS_WORKDIR"], "tempfile" in sys.modules, os.getsid(0) == os.getpid()]))`;
      const place = await backend(numbered(8), {
        warm: { ...recipe, command: ["python3", "-c", code, "{{n}}"] },
      });
      const { rows } = await place.run("warm");
      const seen = rows.sort((a, b) => a.index - b.index).map(({ output }) => JSON.parse(output));
      expect(seen.map((each) => each.slice(0, 3))).toEqual(numbered(8).map(({ n }) => [`${n}`, `${n}`, n]));
      for (const at of [3, 4]) expect(new Set(seen.map((each) => each[at])).size).toBe(8);
      expect(seen.flatMap((each) => each.slice(5))).not.toContain(false);
    },
  );

  test.each([
    ["an exit status", "import sys; print('out'); sys.exit(3)"],
    ["an exit with words", "raise SystemExit('why')"],
    ["an exception", "def f(): raise ValueError('bad')\nf()"],
    ["a signal", "import os; os.kill(os.getpid(), 11)"],
    ["its own name", "import sys; print(__name__, __file__, sys.argv, sys.path[0])"],
    ["a thread that outlasts the script", "import threading; threading.Timer(0.2, print, ['late']).start()"],
    ["atexit", "import atexit; atexit.register(print, 'bye')"],
    [
      "a file that is never closed",
      "import os\nf = open(os.environ['REINS_REWARD_FILE'], 'w'); f.write('0.5')",
    ],
    ["a child's status", "import subprocess; print(subprocess.run(['sh', '-c', 'exit 4']).returncode)"],
    ["its descriptors", "import os; print(sorted(os.listdir('/proc/self/fd')))"],
    [
      "a pool of processes",
      "import multiprocessing as m\ndef f(x): return x\nif __name__ == '__main__': print(m.Pool(1).map(f, [7]))",
    ],
  ])("%s is the same warm as cold", async (_, code) => {
    const files = agentOf(code);
    const seen = [];
    for (const flags of [[], WARM]) {
      const [{ state, reward, reason, output, outcome, stderr_file }] = (
        await files.run([...flags, "--out", "-", ...AGENT])
      ).stdout
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line));
      const stderr = stderr_file && files.read(stderr_file.replace(files.folder, ""));
      seen.push({ state, reward, reason, output, stderr, code: outcome.exit_code, signal: outcome.signal });
    }
    expect(seen[1]).toEqual(seen[0]);
    expect(files.lines("imports")).toHaveLength(1);
  });

  test("an agent class and a module are forked too", async () => {
    const code =
      "import sys\nclass Agent:\n    async def run(self): print('heavy' in sys.modules)\nif __name__ == '__main__': print('heavy' in sys.modules)";
    for (const agent of [
      ["--agent-class", "agent:Agent"],
      ["--", "python3", "-u", "-m", "agent"],
    ]) {
      const files = agentOf(code, numbered(4));
      expect((await files.run([...WARM, ...agent])).rows.map(({ output }) => output.trim())).toEqual(
        Array(4).fill("True"),
      );
      expect(files.lines("imports")).toHaveLength(1);
    }
  });

  test("a timeout ends a fork's descendants", async () => {
    const mark = newMark();
    const { rows } = await agentOf(daemonThenWait(mark)).run([...WARM, "--timeout", "1s", ...AGENT]);
    expect(rows).toMatchObject([
      { fault: "agent", outcome: { cause: "timeout", leftovers: 1, clean: true } },
    ]);
    expect(survivors(mark)).toEqual([]);
  });

  test("a killed keeper's fork is swept while the run goes on, and a killed worker is replaced", async () => {
    const mark = newMark();
    const files = agentOf(daemonThenWait(mark), numbered(2));
    const running = files.start([...WARM, "-j", "1", ...AGENT]);
    await expect.poll(() => survivors(mark)).toHaveLength(1);
    const [daemon] = survivors(mark);
    process.kill(Number(files.lines("imports")[0]), "SIGKILL");
    process.kill(parentOf(Number(files.lines("pids")[0])), "SIGKILL");
    await expect.poll(() => files.lines("pids")).toHaveLength(2);
    expect(survivors(mark)).not.toContain(daemon);
    expect(files.lines("imports")).toHaveLength(2);
    running.child.kill("SIGINT");
    await running.result;
    expect(files.rows()[0]).toMatchObject({
      fault: "infrastructure",
      outcome: { cause: "lost", clean: true },
    });
    expect(survivors(mark)).toEqual([]);
  });

  test("another process that connects to the worker gets no fork", async () => {
    const files = agentOf(daemonThenWait(newMark()));
    const running = files.start([...WARM, ...AGENT]);
    await expect.poll(() => files.lines("pids")).toHaveLength(1);
    const words = readFileSync(`/proc/${files.lines("imports")[0]}/cmdline`, "utf8").split("\0");
    const stranger = connect(`\0${JSON.parse(words.at(-2)).name}`).resume();
    await once(stranger, "connect");
    // A keeper would wait for its request.
    await expect.poll(() => stranger.destroyed, { timeout: 5000 }).toBe(true);
    running.child.kill("SIGINT");
    await running.result;
  });

  test("killing Reins ends the worker and its forks, and a resume confirms that", async () => {
    const mark = newMark();
    const files = agentOf(`import os\nif os.path.exists("pids"): raise SystemExit\n${daemonThenWait(mark)}`);
    const running = files.start([...WARM, ...AGENT]);
    await expect.poll(() => survivors(mark)).toHaveLength(1);
    running.child.kill("SIGKILL");
    await expect.poll(() => survivors(mark)).toEqual([]);
    const resumed = await files.run([...WARM, "--resume", ...AGENT]);
    expect(resumed.rows).toMatchObject([{ state: "succeeded", tries: 2 }]);
    expect(resumed.stderr).not.toMatch(/confirm/);
    expect(readdirSync(files.folder).filter((name) => name.endsWith(".tree"))).toEqual([]);
  });

  test.each([
    ["raise ImportError('no GPU')", "cannot preload heavy: ImportError: no GPU"],
    ["import os; ID = os.environ.get('REINS_ROLLOUT_ID')", "read REINS_ROLLOUT_ID as it was imported"],
  ])("a module that does %s gives no score", async (code, message) => {
    const files = agentOf("print(1)");
    files.write("heavy.py", code);
    const { rows } = await files.run([...WARM, ...AGENT]);
    expect(rows).toMatchObject([{ fault: "infrastructure", error: expect.stringContaining(message) }]);
  });

  test.each([
    [["--preload", "nosuch", ...AGENT], "finds no module nosuch"],
    [["--preload", "heavy.py", ...AGENT], "as an import does"],
    [[...WARM, "--", "true"], "python3 agent.py"],
    [[...WARM, "--sandbox", ...AGENT], "cannot be used with a sandbox"],
  ])("%j is refused", async (args, message) => {
    expect(await agentOf("").run(args)).toMatchObject({
      status: 2,
      stderr: expect.stringContaining(message),
      rows: [],
    });
  });
});
