import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { EXPORT_FORMATS } from "../../src/schemas/inspection.js";
import { KEY, startServe } from "../support/gateway.js";
import { sh } from "../support/run.js";
import { busyboxIn, ENGINES, machine, writeFiles } from "../support/sandbox.js";

/** Prints the name of each file that it can read below the folder where it starts. */
const LOOK = `#!/bin/sh
for file in $(find . ! -type d | sort); do cat "$file" > /dev/null 2>&1 && echo "$file"; done; true`;
const namesIn = ({ output }) =>
  output
    .split("\n")
    .filter(Boolean)
    .map((path) => path.slice(2));

const FILES = {
  "look.sh": LOOK,
  "notes.txt": "",
  "other-tasks.jsonl": '{"index":0,"answer":1}',
  ".env.example": "",
  ".env": "KEY=1",
  "deep/.env.local": "KEY=1",
  "deep/prod.env": "KEY=1",
  "grade.py": "import rules\nfrom scoring.exact import *",
  "grade.py~": "",
  "rules.py": "",
  "__pycache__/rules.cpython-311.pyc": "",
  "scoring/exact.py": "",
  "expected/0.txt": "",
  "prepare.sh": ". ./more.sh",
  "more.sh": "",
  ".git/copy": "",
  "recipe.yaml": "hide: [answer]\nsetup: sh prepare.sh\ncheck: python3 grade.py expected",
};
const HARMLESS = [".env.example", "look.sh", "notes.txt", "other-tasks.jsonl"];

describe.each(ENGINES)("on %s", (engine) => {
  test.for(["no image", "an image"])(
    "with %s, a command gets only the script that it names",
    async (kind) => {
      const { run, reins, root, folder } = machine({ files: FILES });
      const flags = kind === "an image" ? ["--image", busyboxIn(join(root, "image"))] : ["--sandbox"];
      const env = { PYTHONPATH: `${folder}:${join(folder, "..")}` };
      const { rows, stderr } = await run(
        ["tasks.jsonl", ...flags, "--check", "test -e .env", "--", "./look.sh"],
        { env },
      );
      expect([namesIn(rows[0]), rows[0].reward], stderr).toEqual([["look.sh"], 1]);
      expect((await reins(["exec", ...flags, "--", "sh", "look.sh"])).stdout).toBe("./look.sh\n");
    },
  );

  test("a shell script brings the scripts that it runs, and a module its packages", async () => {
    const files = {
      ...FILES,
      "bin/grade": "",
      "bin/agent": "#!/bin/sh\nhead rules.py 2> /dev/null; python3 -m pack.agent; ./look.sh",
      "pack/__init__.py": "",
      "pack/agent.py": "",
      "pack/answers.json": "",
    };
    const { rows, stderr } = await machine({ files }).run(["tasks.jsonl", "--sandbox", "--", "bin/agent"]);
    expect(namesIn(rows[0]), stderr).toEqual(["bin/agent", "look.sh", "pack/__init__.py", "pack/agent.py"]);
  });

  test("a mounted folder shows no keys, results, state or scripts' files, wherever it is mounted", async () => {
    const { run, reins, folder } = machine({ tasks: [{ answer: 1 }], files: FILES });
    await run(["tasks.jsonl", "--state", "deep/state", "--out", "earlier", "--", "echo", "answer"]);
    const out = async (name, ...args) => {
      const { child, result } = machine().startReins([...args, "--state", join(folder, "deep/state")], {
        cwd: folder,
      });
      const parts = [];
      child.stdout.setEncoding("latin1").on("data", (part) => parts.push(part));
      await result;
      // An export that is empty gives nothing away.
      if (parts.length > 0) writeFileSync(join(folder, name), parts.join(""), "latin1");
    };
    for (const format of EXPORT_FORMATS) await out(`deep/export.${format}`, "export", "--format", format);
    await out("shown.json", "show", "0", "--json");
    for (const [mount, place] of [
      [".", "."],
      ["..", "."],
      [".:/mnt/it", "/mnt/it"],
    ]) {
      const { rows, stderr } = await run([
        ...["tasks.jsonl", "--recipe", "recipe.yaml", "--mount", mount],
        ...sh(`head grade.py; cd ${place}; sh look.sh`),
      ]);
      expect([namesIn(rows[0]), rows[0].reward], stderr).toEqual([HARMLESS, 1]);
    }
    const { stdout } = await reins(["exec", "--mount=.", "--", "cat", ".env", "earlier"]);
    expect(stdout).toBe("");
  });

  test("what the agent imports too stays, and so does a file that is mounted by name", async () => {
    const files = {
      ...FILES,
      "agent.py": "import rules; print(open('expected/0.txt').read() + open('.env').read())",
    };
    const { rows, stderr } = await machine({ tasks: [{ answer: 1 }], files }).run([
      ...["tasks.jsonl", "--recipe", "recipe.yaml", "--mount=.", "--mount=expected", "--mount=.env"],
      ...["--", "python3", "agent.py"],
    ]);
    expect(rows, stderr).toMatchObject([{ output: "KEY=1\n" }]);
  });

  test("the check follows a link to what the agent was shown, and none to what it was not", async () => {
    const { run } = machine({ files: { ...FILES, "data/file": "data" } });
    const { rows, stderr } = await run([
      ...["tasks.jsonl", "--mount=data", "--check", 'cd "$REINS_WORKDIR"; ls'],
      ...sh('ln -s "$PWD/data/file" "$PWD/notes.txt" "$PWD/.env" "$PWD" "$REINS_WORKDIR"'),
    ]);
    expect(
      rows[0].check_tail.split("\n").filter((line) => !line.startsWith("reins:")),
      stderr,
    ).toEqual(["file", ""]);
  });

  test("a solution sees what the scripts do", async () => {
    const { reins } = machine({ files: { "answers.txt": "7", "solve.py": "import rules", "rules.py": "" } });
    const flags = [
      "--solution",
      "python3 solve.py && cat answers.txt",
      "--check",
      "cmp answers.txt $REINS_STDOUT_FILE",
    ];
    const { status, stderr } = await reins(["validate", "tasks.jsonl", "--sandbox", ...flags]);
    expect(status, stderr).toBe(0);
  });

  test("a class that a trainer's rollout names gets its module, and nothing beside it", async () => {
    const code = "import os\nclass Agent:\n    def run(self):\n        assert os.listdir() == ['agent.py']";
    const [{ url }, { startReins }] = [
      await startServe(),
      machine({ files: { ...FILES, "agent.py": code } }),
    ];
    startReins([
      "controller",
      "--sandbox",
      "runner_type=local",
      `agl_server.url=${url}`,
      `agl_server.key=${KEY}`,
    ]);
    const ask = async (path, body) => {
      const headers = { authorization: `Bearer ${KEY}`, "content-type": "application/json" };
      return (
        await fetch(`${url}/api/${path}`, {
          headers,
          ...(body && { method: "POST", body: JSON.stringify(body) }),
        })
      ).text();
    };
    const [{ rollout_id }] = JSON.parse(
      await ask("rollouts", [{ input: {}, config: { local: { agent_class: "agent:Agent" } } }]),
    );
    await expect.poll(() => ask(`rollouts/${rollout_id}`)).toContain('"succeeded"');
  });

  test("under a controller, keys, results and sockets that come later are hidden too", async () => {
    const files = {
      "r/look.sh": `${LOOK}; stat -c './%a' socket`,
      "r/coder.yaml": "command: [./look.sh]\nmount: [.]",
    };
    const [{ url }, { startReins, run, folder }] = [await startServe(), machine({ files })];
    startReins(["controller", "--recipe", "r/coder.yaml", `agl_server.url=${url}`, `agl_server.key=${KEY}`]);
    const args = ["tasks.jsonl", "--url", url, "--key", KEY, "--recipe", "coder"];
    await run([...args, "--out", "r/first.jsonl"]);
    writeFiles(folder, { "r/new.txt": "", "r/.env": "KEY=1" });
    const server = createServer().listen(join(folder, "r/socket"));
    onTestFinished(() => server.close());
    await once(server, "listening");
    const { rows, stderr } = await run(args);
    expect([namesIn(rows[0]), rows[0].sandbox.engine], stderr).toEqual([["look.sh", "new.txt", "0"], engine]);
  });
});
