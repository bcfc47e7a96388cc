// What a rollout needs of its image beside the probes in docker/.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { agent, script } from "../support/acp.js";
import { sh } from "../support/run.js";
import { busyboxIn, ENGINES, layoutOf, machine, tarOf, USERS, writeFiles } from "../support/sandbox.js";
import { scratchFolder } from "../support/scratch.js";

/** The flag for an image whose user is ada, and in which /root is closed to her. */
function adasImage(root, files = {}) {
  const base = busyboxIn(scratchFolder(), { "root/answer": "secret", ...files });
  execFileSync("chmod", ["700", join(base, "root")]);
  const home = writeFiles(scratchFolder(), { "home/ada/seed": "seed" });
  const layers = [
    tarOf(base),
    execFileSync("tar", ["-c", "--owner=1000", "--numeric-owner", "-C", home, "home"]),
  ];
  return ["--image", layoutOf(join(root, "layout"), layers, { User: "ada" })];
}

describe.each(ENGINES)("on %s", (engine) => {
  test.for(USERS)(
    "as %s, the agent and the check share the image's home, and own the work folder",
    async (user) => {
      const { run, root, leftovers } = machine({ user });
      const { rows, stderr } = await run([
        ...["tasks.jsonl", ...adasImage(root), "--check", "grep -x seed ~/copy"],
        ...sh("cp ~/seed ~/copy; touch $REINS_WORKDIR/made; stat -c %U $REINS_WORKDIR"),
      ]);
      expect([rows, leftovers()], stderr).toMatchObject([[{ score: 1, output: "ada\n" }], []]);
    },
  );

  test("a plain user reaches what is mounted in a closed folder, and nothing else there", async () => {
    const { reins, root, folder } = machine({ files: { data: "data" } });
    const flags = [...adasImage(root), "--mount", `${folder}/data:/root/project/data`];
    const { stdout } = await reins(["exec", ...flags, "--", "cat", "/root/project/data", "/root/answer"]);
    expect(stdout).toBe("data");
  });

  test("a plain user's ACP agent has its files written", async () => {
    const act = ({ call }) => call("fs/write_text_file", { path: `${process.cwd()}/made`, content: "" });
    const { run, root } = machine({ tasks: [{ prompt: script(act) }] });
    const { rows, stderr } = await run([
      ...["tasks.jsonl", ...adasImage(root), "--acp", "--prompt", "{{prompt}}"],
      ...["--check", "test -O $REINS_WORKDIR/made", "--", ...agent()],
    ]);
    expect(rows, stderr).toMatchObject([{ score: 1 }]);
  });

  test("with this machine's network, /etc/hosts is a copy of this machine's", async () => {
    const [{ reins, root }, before] = [machine(), readFileSync("/etc/hosts", "utf8")];
    const flags = ["--image", busyboxIn(join(root, "image")), "--network", "host"];
    const { stdout, stderr } = await reins([
      "exec",
      ...flags,
      ...sh("echo '# mine' >> /etc/hosts; cat /etc/hosts"),
    ]);
    expect([stdout, readFileSync("/etc/hosts", "utf8")], stderr).toEqual([`${before}# mine\n`, before]);
  });

  test.for(USERS)("as %s, with no image too, there is a /sys, a filter, port 80 and ping", async (user) => {
    const line = `cat /sys/class/net/lo/mtu; busybox unshare -U true || echo refused; busybox httpd && echo bound
      perl -MSocket -le 'print "pings" if socket(PING, AF_INET, SOCK_DGRAM, 1)'`;
    const { stdout, stderr } = await machine({ user }).reins(["exec", "--sandbox", ...sh(line)]);
    expect(stdout, stderr).toBe("65536\nrefused\nbound\npings\n");
  });

  test.for(USERS)("as %s, with this machine's network, /sys shows none of its other mounts", async (user) => {
    const line = "cat /sys/class/net/lo/mtu; find /sys/firmware /sys/kernel/debug /sys/fs/bpf -mindepth 1";
    const { stdout, stderr } = await machine({ user }).reins(["exec", "--network", "host", ...sh(line)]);
    expect(stdout, stderr).toBe("65536\n");
  });

  test.runIf(engine === "bubblewrap")(
    "a link to the answers is removed from an image on another disk",
    async () => {
      const other = mkdtempSync("/dev/shm/reins-test-");
      onTestFinished(() => rmSync(other, { recursive: true }));
      const { run } = machine({ files: { answer: "secret" } });
      const { rows, stderr } = await run([
        ...["tasks.jsonl", "--image", busyboxIn(other), "--check", "cmp /tmp/out answer"],
        ...sh('ln -s "$PWD/answer" /tmp/out'),
      ]);
      expect(rows, stderr).toMatchObject([
        { score: 0, check_tail: expect.stringContaining("removed the link") },
      ]);
    },
  );
});
