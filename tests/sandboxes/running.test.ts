import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { argumentsFor } from "../../src/sandboxes/container/engine.js";
import { remedyFor } from "../../src/sandboxes/engines.js";
import { agent, script } from "../support/acp.js";
import { KEY, startServe } from "../support/gateway.js";
import { startModelServer } from "../support/model-server.js";
import { lacks } from "../support/requires.js";
import { sh } from "../support/run.js";
import { busyboxIn, ENGINES, layoutOf, machine, tarOf, writeFiles } from "../support/sandbox.js";
import { newMark, survivors } from "../support/survivors.js";

const { REINS_TEST_OLD_BUBBLEWRAP: OLD_BUBBLEWRAP, REINS_TEST_NODE_22: CONDA_NODE } = process.env;
const onPath = (folder) => ({ env: { PATH: `${folder}:${process.env.PATH}` } });

describe.each(ENGINES)("on %s", (engine) => {
  test("the stages share files and loopback, and no processes", async () => {
    const { run } = machine({ tasks: [{ n: 0 }, { n: 1 }] });
    const { rows, stderr } = await run([
      ...["tasks.jsonl", "--sandbox", "--keep-leftovers", "--keep", "all", "--save-work"],
      ...["--setup", "echo setup > /tmp/page; echo old > $REINS_WORKDIR/file; busybox httpd -p 8080 -h /tmp"],
      ...[
        "--check",
        "! pgrep busybox && busybox wget -Y off -qO- 127.0.0.1:8081/page | grep -x setup",
        "--teardown",
        "cat /tmp/page",
      ],
      ...sh(
        "cd $REINS_WORKDIR; busybox wget -Y off -qO page 127.0.0.1:8080/page; echo new > file; busybox httpd -p 8081",
      ),
    ]);
    expect(rows, stderr).toMatchObject(
      Array(2).fill({ reward: 1, teardown_tail: "setup\n", outcome: { leftovers: 1 } }),
    );
    expect(readFileSync(join(rows[0].workdir, "file"), "utf8")).toBe("new\n");
    expect(readFileSync(rows[0].diff_file, "utf8")).toContain("-old\n+new");
  });

  test.for([[], ["/app"]])("saved work is regraded in a sandbox too: %j", async ([workdir]) => {
    const { run, reins, root, home } = machine();
    writeFiles(home, { ".secret": "" });
    const image = workdir
      ? [
          "--image",
          layoutOf(join(root, "layout"), [tarOf(busyboxIn(join(root, "image")))], { WorkingDir: workdir }),
        ]
      : ["--sandbox"];
    await run([
      "tasks.jsonl",
      ...image,
      "--name",
      "first",
      "--save-work",
      "--setup",
      "touch $REINS_WORKDIR/old",
      ...sh("cd $REINS_WORKDIR; echo 1 > new; rm old"),
    ]);
    const { stdout, stderr } = await reins([
      "regrade",
      "first",
      "--check",
      `cd $REINS_WORKDIR; [ "$(ls)" = new ] && [ ! -e ${home}/.secret ]`,
    ]);
    expect(JSON.parse(stdout), stderr).toMatchObject({ reward: 1, sandbox: { engine } });
  });

  test("each ending is told as it was", async () => {
    const scripts = [
      "exit 137",
      "kill -9 $$",
      "trap 'echo asked; exit 0' TERM; sleep 30 & wait",
      "(head -c 200M /dev/zero; sleep 9) | tail",
    ];
    const { run } = machine({ tasks: scripts.map((script) => ({ script })) });
    const { rows } = await run([
      "tasks.jsonl",
      "--sandbox",
      "--timeout",
      "2s",
      "--memory",
      "50M",
      "--",
      "sh",
      "-c",
      "{{script}}",
    ]);
    expect(rows).toMatchObject([
      { outcome: { cause: "exit", exit_code: 137, leftovers: 0 } },
      { outcome: { cause: "signal", signal: "SIGKILL" } },
      { outcome: { cause: "timeout" }, output: "asked\n" },
      { outcome: { cause: "memory" } },
    ]);
    expect(await run(["tasks.jsonl", "--sandbox", "--", "no-such-agent"])).toMatchObject({ status: 2 });
  });

  test.for(["no image", "busybox"])(
    "a class from a venv in the home folder runs, with %s, and is recorded",
    async (kind) => {
      const model = await startModelServer();
      const { run, root, home, folder } = machine();
      execFileSync("/usr/bin/python3", ["-m", "venv", "--without-pip", join(home, "venv")]);
      const python = join(home, "venv/bin/python3");
      const site = execFileSync(python, ["-c", "import site; print(site.getsitepackages()[0])"], {
        encoding: "utf8",
      }).trim();
      writeFiles(site, { "installed.py": "WORD = 'installed'" });
      writeFiles(folder, {
        "agent.py": `import os, ssl, installed, urllib.request as web
class Agent:
    def run(self):
        headers = {"authorization": "Bearer " + os.environ["AGL_KEY"], "content-type": "application/json"}
        web.urlopen(web.Request(os.environ["AGL_OPENAI_BASE_URL"] + "/chat/completions", b'{"messages": []}', headers))
        print(installed.WORD)`,
      });
      const flags = kind === "busybox" ? ["--image", busyboxIn(join(root, "image"))] : ["--sandbox"];
      const { rows, stderr } = await run(
        ["tasks.jsonl", ...flags, "--agent-class", "agent:Agent", "--model", "m", "--model-url", model.url],
        onPath(dirname(python)),
      );
      expect(rows, stderr).toMatchObject([{ state: "succeeded", output: "installed\n", calls: 1 }]);
    },
  );

  test.skipIf(lacks("conda's Node (REINS_TEST_NODE_22)", CONDA_NODE)).for(["no image", "busybox"])(
    "Node from conda runs with %s, and can start itself",
    async (kind) => {
      const { reins, root } = machine();
      const flags = kind === "busybox" ? ["--image", busyboxIn(join(root, "image"))] : ["--sandbox"];
      const code =
        'child_process.execFileSync(process.execPath, ["-p", "process.version"], { stdio: "inherit" })';
      const { stdout, stderr } = await reins(["exec", ...flags, "--", join(CONDA_NODE, "node"), "-e", code]);
      expect(stdout, stderr).toMatch(/^v22/);
    },
  );

  test("only a few variables, and what is mounted, come in", async () => {
    const { reins, root } = machine();
    expect((await reins(["exec", "--sandbox", "--", "absent"])).status).toBe(127);
    writeFiles(root, { "data/file": "data" });
    const flags = ["--mount=.", "--mount", `${root}/data:/mnt/data`, "--pass-env", "WANTED", "--cpus", "1"];
    const line = 'cat /mnt/data/file -; echo " $WANTED.$OTHER"; touch /mnt/data/new new; exit 3';
    const { status, stdout, stderr } = await reins(["exec", ...flags, "--", "sh", "-c", line], {
      input: "+input",
      env: { WANTED: "a", OTHER: "b" },
    });
    expect([status, stdout, stderr.match(/Read-only/g)?.length], stderr).toEqual([3, "data+input a.\n", 2]);
  });

  test("started in the home folder, it sees nothing there whose name has a dot", async () => {
    const { reins, home } = machine();
    writeFiles(home, { ".ssh/key": "secret", ".netrc": "secret", "notes.txt": "notes" });
    const { stdout } = await reins(["exec", "--mount=.", "--", "cat", ".ssh/key", ".netrc", "notes.txt"], {
      cwd: home,
    });
    expect(stdout).toBe("notes");
  });

  const LATER = [["exec"], ...(engine === "bubblewrap" ? [["run", "tasks.jsonl"]] : [])];

  test.for(LATER)("a killed exec leaves no process, and a later %s clears its folder", async (later) => {
    const [{ startReins, reins, leftovers, containers }, mark] = [machine(), newMark()];
    const { child, result } = startReins([
      "exec",
      "--sandbox",
      "--",
      "sh",
      "-c",
      `setsid sleep ${mark} & wait`,
    ]);
    await expect.poll(() => survivors(mark)).toHaveLength(1);
    child.kill("SIGKILL");
    await result;
    await expect.poll(async () => [survivors(mark), await containers()]).toEqual([[], ""]);
    await reins([...later, "--sandbox", "--", "true"]);
    expect(leftovers()).toEqual([]);
  });

  test("an ACP rollout is sandboxed unless it is told not to be, and so are its files and terminals", async () => {
    const act = async ({ call, tell }, outside) => {
      const here = process.cwd();
      await call("fs/write_text_file", { path: `${here}/new/file`, content: "written" });
      const { terminalId } = await call("terminal/create", {
        command: "sh",
        args: ["-c", `cat new/file ${outside} 2>/dev/null; ln -s ${outside} link`],
      });
      await call("terminal/wait_for_exit", { terminalId });
      await call("fs/write_text_file", { path: `${here}/link`, content: "changed" });
      const { output } = await call("terminal/output", { terminalId });
      tell([output, (await call("fs/read_text_file", { path: `${here}/new/file` })).content]);
    };
    const { run, folder } = machine();
    const outside = join(folder, "outside");
    writeFiles(folder, {
      outside: " outside",
      "tasks.jsonl": JSON.stringify({ prompt: script(act, outside) }),
    });
    const args = ["tasks.jsonl", "--acp", "--prompt", "{{prompt}}"];
    const { rows, stderr } = await run([...args, "--", ...agent()]);
    expect(rows, stderr).toMatchObject([{ output: '["written","written"]\n', sandbox: { engine } }]);
    expect(readFileSync(outside, "utf8")).toBe(" outside");
    const [row] = (await run([...args, "--no-sandbox", "--", ...agent()])).rows;
    expect([row.output, row.sandbox]).toEqual(['["written outside","written"]\n', undefined]);
  });

  test("a sandboxed prompt changes its own folder and nothing else", async () => {
    const { reins, folder, home } = machine();
    const act = async ({ call }, home) => {
      const { terminalId } = await call("terminal/create", {
        command: "touch",
        args: ["here", `${home}/there`],
      });
      await call("terminal/wait_for_exit", { terminalId });
    };
    const { status, stderr } = await reins(["prompt", script(act, home), "--sandbox", "--", ...agent()]);
    expect([status, existsSync(join(folder, "here")), existsSync(join(home, "there"))], stderr).toEqual([
      0,
      true,
      false,
    ]);
  });

  test("a controller's recipe can have a sandbox", async () => {
    const files = {
      "r/coder.yaml":
        "command: [sh, -c, 'cat secret /data; pwd']\nhide_path: [secret]\nmount: [., data:/data]\n",
      "r/secret": "secret",
      "r/data": "data ",
    };
    const [{ url }, { startReins, run, folder }] = [await startServe(), machine({ files })];
    startReins([
      "controller",
      "--recipe",
      "coder=r/coder.yaml",
      `agl_server.url=${url}`,
      `agl_server.key=${KEY}`,
    ]);
    const { rows, stderr } = await run(["tasks.jsonl", "--url", url, "--key", KEY, "--recipe", "coder"]);
    expect(rows, stderr).toMatchObject([{ output: `data ${folder}/r\n`, sandbox: { engine, image: null } }]);
  });

  test("the doctor runs a stage, and with no engine a run is refused with the step that mends it", async () => {
    const { reins, run, root } = machine();
    const { checks } = JSON.parse((await reins(["doctor", "--json"])).stdout);
    expect(checks).toContainEqual(expect.objectContaining({ name: engine, status: "ok" }));
    const { status, stderr } = await run(["tasks.jsonl", "--acp", "--prompt", "hi", "--", ...agent()], {
      env: { PATH: root },
    });
    expect([status, stderr]).toEqual([
      2,
      expect.stringMatching(new RegExp(`apt install ${engine}[^]*--no-sandbox`)),
    ]);
  });
});

test.skipIf(!ENGINES.includes("bubblewrap") || !existsSync(`${OLD_BUBBLEWRAP}/bwrap`))(
  "bubblewrap 0.8 serves, with an image too",
  async () => {
    const { run, root } = machine();
    expect(execFileSync(join(OLD_BUBBLEWRAP, "bwrap"), ["--version"], { encoding: "utf8" })).toContain("0.8");
    for (const flags of [["--sandbox"], ["--image", busyboxIn(join(root, "image"))]]) {
      const { rows } = await run(
        ["tasks.jsonl", ...flags, "--check", "test -e /tmp/made", "--", "touch", "/tmp/made"],
        onPath(OLD_BUBBLEWRAP),
      );
      expect(rows).toMatchObject([{ reward: 1 }]);
    }
  },
);

test.each([
  [
    "/proc/sys/kernel/apparmor_restrict_unprivileged_userns",
    "1",
    "kernel.apparmor_restrict_unprivileged_userns=0",
  ],
  ["/proc/sys/kernel/unprivileged_userns_clone", "0", "kernel.unprivileged_userns_clone=1"],
  ["/proc/sys/user/max_user_namespaces", "0", "user.max_user_namespaces=65536"],
  ["/.dockerenv", "", "seccomp=unconfined"],
])("where %s holds %j, the remedy is %s", (file, value, step) => {
  expect(remedyFor("bubblewrap", (path) => (path === file ? value : undefined))).toContain(step);
});

test("a mix of cgroup versions is not taken for a container's restrictions", () => {
  expect(remedyFor("podman", () => "", "crun: cgroups in hybrid mode not supported")).toContain("runc");
});

test("a container engine is given the limits for the kernel to enforce", () => {
  const limits = { cpus: 0.5, memoryBytesMax: 2 ** 30, processesMax: 10 };
  const args = argumentsFor("docker", { folder: "/f", mounts: [], limits, command: ["/first"] });
  expect(args).toEqual(
    expect.arrayContaining(["--cpus=0.5", `--memory=${2 ** 30 + 2 ** 28 + 2 ** 26}`, "--pids-limit=940"]),
  );
});
