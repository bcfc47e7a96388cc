import { once } from "node:events";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { spawn } from "../../src/index.js";
import { start } from "../support/cli.js";
import { lacksShared, lacksTool, sharedFile } from "../support/requires.js";
import { newMark, survivors } from "../support/survivors.js";

const OWNER = fileURLToPath(new URL("fixtures/owner.js", import.meta.url));
const python = (...lines) =>
  `python3 -c '${["import os, ctypes, threading, subprocess, time", ...lines].join("\n")}' &`;
const SLEEP = '["sleep", os.environ["MARK"]]';

/** Each leaves a `sleep $MARK` behind. */
const OWN_ESCAPES = [
  { name: "nohup", script: "nohup sleep $MARK >/dev/null 2>&1 &" },
  {
    name: "a chain 60 deep",
    script: "f() { if [ $1 = 0 ]; then exec setsid sleep $MARK; fi; f $(($1 - 1)) & wait; }; f 60 &",
  },
  {
    name: "a name that imitates a zombie's status",
    script: `setsid sh -c 'printf "x) Z 1 1\\n" >/proc/$$/comm; trap "" TERM; sleep $MARK & wait' &`,
  },
  {
    name: "a supervisor that restarts it",
    script: `setsid sh -c 'trap : TERM; for n in $(seq 200); do setsid sleep $MARK; done' &`,
  },
];
const PYTHON_ESCAPES = [
  {
    name: "a thread's child",
    script: python(`threading.Thread(target=subprocess.run, args=[${SLEEP}]).start()`),
  },
  {
    name: "a process whose main thread has exited",
    script: python(
      `threading.Thread(target=subprocess.run, args=[${SLEEP}], kwargs={"start_new_session": True}).start()`,
      "ctypes.CDLL(None).pthread_exit(0)",
    ),
  },
  {
    name: "a subreaper of its own",
    script: python(
      "ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)",
      'os.system("(setsid sleep $MARK &)")',
      "time.sleep(200)",
    ),
  },
];

/** The root waits for a line of input, so that the test decides when and how it ends. */
const rootScript = (script) => `${script}\nread line`;

async function escaped(mark) {
  await expect.poll(() => survivors(mark).length).toBeGreaterThan(0);
}

function testEveryEnding(escapes) {
  describe.each(escapes)("$name", ({ script }) => {
    const own = async (options) => {
      const mark = newMark();
      const env = { ...process.env, MARK: mark };
      const tree = await spawn("sh", ["-c", rootScript(script)], { env, graceMs: 150, ...options });
      await escaped(mark);
      return { tree, mark };
    };

    test("ends when the root exits", async () => {
      const { tree, mark } = await own();
      tree.stdin.end("\n");
      const outcome = await tree.done;
      expect(survivors(mark)).toEqual([]);
      expect(outcome).toMatchObject({ cause: "exit", exitCode: 0, clean: true });
      expect(outcome.leftovers).toBeGreaterThan(0);
    });

    test("ends at the timeout", async () => {
      const { tree, mark } = await own({ timeoutMs: 1500 });
      expect(await tree.done).toMatchObject({ cause: "timeout", clean: true });
      expect(survivors(mark)).toEqual([]);
    });

    test("ends when stopped", async () => {
      const { tree, mark } = await own();
      expect(await tree.stop()).toMatchObject({ cause: "cancelled", clean: true });
      expect(survivors(mark)).toEqual([]);
    });

    test.for(["owner", "owner's whole group"])("ends when its %s gets SIGKILL", async (victim) => {
      const mark = newMark();
      const { child } = start(process.execPath, [OWNER, `${script}\nsleep 200`], {
        env: { MARK: mark },
        detached: true,
      });
      await escaped(mark);
      process.kill(victim === "owner" ? child.pid : -child.pid, "SIGKILL");
      await expect.poll(() => survivors(mark)).toEqual([]);
    });

    // An outer tree cleans up after the control.
    test("survives, as a control, when the root alone is killed without Reins", async () => {
      const mark = newMark();
      const control = `
        const root = require("child_process").spawn("sh", ["-c", process.argv[1]]);
        root.on("exit", () => console.log("killed"));
        process.stdin.on("data", () => root.kill("SIGKILL"));`;
      const env = { ...process.env, MARK: mark };
      await using outer = await spawn(process.execPath, ["-e", control, rootScript(script)], {
        env,
        graceMs: 0,
      });
      await escaped(mark);
      outer.stdin.write("\n");
      await once(outer.stdout, "data");
      expect(survivors(mark)).not.toEqual([]);
    });
  });
}

const lacksEscapes = lacksShared("escapes.json");
describe.skipIf(lacksEscapes)("the shared escapes", () => {
  testEveryEnding(
    lacksEscapes ? [{ name: "each" }] : JSON.parse(readFileSync(sharedFile("escapes.json"), "utf8")),
  );
});
describe("other escapes", () => testEveryEnding(OWN_ESCAPES));
describe.skipIf(lacksTool("python3"))("escapes that need system calls", () => {
  testEveryEnding(PYTHON_ESCAPES);

  test("a process that keeps moving to a new pid is caught", async () => {
    const hop = `
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
print(flush=True)
for _ in range(20000):
    if os.fork(): os._exit(0)
    os.setsid()
time.sleep(200)`;
    const mark = newMark();
    const tree = await spawn("python3", ["-c", hop, mark], { graceMs: 100 });
    expect(await tree.done).toMatchObject({ cause: "exit", clean: true });
    expect(survivors(mark)).toEqual([]);
  });
});
