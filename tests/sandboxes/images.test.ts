import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { freePort } from "../../bench/gateway/free-port.js";
import { start } from "../support/cli.js";
import { lacksTool } from "../support/requires.js";
import { sh } from "../support/run.js";
import { busyboxIn, ENGINES, layoutOf, machine, tarOf, USERS, writeFiles } from "../support/sandbox.js";
import { scratchFolder } from "../support/scratch.js";
import { newMark, survivors } from "../support/survivors.js";

const entries = (root) => readdirSync(join(root, "images")).filter((name) => name.startsWith("image-"));

describe.each(ENGINES)("on %s", (engine) => {
  test.for(USERS)(
    "as %s, layers keep their deletions, owners and settings, and each rollout writes to its own",
    async (user) => {
      const { run, reins, root, leftovers } = machine({ user, tasks: [{ n: 0 }, { n: 1 }] });
      const lower = busyboxIn(scratchFolder(), { gone: "", "emptied/old": "" });
      const upper = writeFiles(scratchFolder(), {
        ".wh.gone": "",
        "emptied/.wh..wh..opq": "",
        "emptied/new": "",
      });
      execFileSync("chmod", ["755", upper]);
      const settings = { Env: ["PATH=/bin", "WORD=a=b"], User: "ada", WorkingDir: "/emptied" };
      const layout = layoutOf(
        join(root, "layout"),
        [tarOf(lower), tarOf(upper, "--owner=1000", "--numeric-owner")],
        settings,
      );
      writeFileSync(join(root, "image.tar"), tarOf(layout));
      const agent = sh("cd $REINS_WORKDIR; echo $(id -un) $WORD $PWD $(ls . /gone 2>/dev/null); touch made");
      const { rows, stderr } = await run([
        "tasks.jsonl",
        "-j",
        "1",
        "--image",
        join(root, "image.tar"),
        "--check",
        "test -e /emptied/made",
        ...agent,
      ]);
      expect(rows, stderr).toMatchObject(Array(2).fill({ reward: 1, output: "ada a=b /emptied .: new\n" }));
      expect(leftovers()).toEqual([]);
      const pruned = await reins(["prune", "--older-than", "0"]);
      expect(pruned.stdout, pruned.stderr).toContain("Removed 1 unused image");
      expect(entries(root)).toEqual([]);
    },
  );

  test("an agent that breaks its image gets a 0, and no other try", async () => {
    const { run, root } = machine();
    const { rows } = await run([
      "tasks.jsonl",
      "--retries",
      "1",
      "--image",
      busyboxIn(join(root, "image")),
      "--check",
      "true",
      ...sh("rm /bin/sh"),
    ]);
    expect(rows).toMatchObject([{ reward: 0, tries: 1, fault: "agent", reason: "check_not_runnable" }]);
    expect(existsSync(join(root, "image/bin/sh"))).toBe(true);
  });

  test.skipIf(lacksTool("docker-registry") || lacksTool("skopeo"))(
    "two runs pull one image once, and prune spares it while it is in use",
    async () => {
      const [{ run, reins, startReins, root }, port, mark] = [machine(), await freePort(), newMark()];
      writeFiles(root, {
        "registry.yml": `version: 0.1\nstorage: {filesystem: {rootdirectory: ${root}/registry}}\nhttp: {addr: "127.0.0.1:${port}"}`,
      });
      const registry = start("docker-registry", ["serve", join(root, "registry.yml")]);
      await expect.poll(() => registry.output.stderr).toContain("listening");
      const image = `127.0.0.1:${port}/tools:1`;
      const layout = layoutOf(join(root, "layout"), [tarOf(busyboxIn(scratchFolder(), { mark }))]);
      await start("skopeo", ["copy", "--dest-tls-verify=false", `oci:${layout}`, `docker://${image}`]).result;

      const runs = await Promise.all(
        ["a", "b"].map((state) =>
          run(["tasks.jsonl", "--state", state, "--image", image, "--", "cat", "/mark"]),
        ),
      );
      expect(
        runs.map(({ rows }) => rows),
        runs[0].stderr,
      ).toMatchObject(Array(2).fill([{ output: mark, sandbox: { image } }]));
      expect(runs.filter(({ stderr }) => stderr.includes("pulling"))).toHaveLength(1);

      registry.child.kill("SIGKILL");
      startReins(["exec", "--image", image, "--", "sh", "-c", `sleep ${mark}`]);
      await expect.poll(() => survivors(mark).length).toBe(1);
      await reins(["prune", "--state", "a", "--older-than", "0"]);
      expect(entries(root)).toHaveLength(1);
    },
  );

  test("an image that cannot be had is named before anything runs", async () => {
    const { run, folder } = machine({ files: { "bad.tar": "not a tar" } });
    for (const image of ["./absent", "bad.tar"]) {
      const { status, stderr } = await run(["tasks.jsonl", "--image", image, "--", "true"]);
      expect([status, stderr]).toEqual([2, expect.stringContaining(`The image ${image} could not be had`)]);
    }
    expect(existsSync(join(folder, ".reins"))).toBe(false);
  });

  test.runIf(engine === "bubblewrap")(
    "a link in one layer leads no file of the next out of the image",
    async () => {
      const { run, root } = machine();
      writeFiles(root, { "outside/file": "mine" });
      const lower = busyboxIn(scratchFolder());
      symlinkSync(join(root, "outside"), join(lower, "link"));
      const upper = execFileSync("tar", [
        "-c",
        "-C",
        writeFiles(scratchFolder(), { "link/file": "theirs" }),
        "link/file",
      ]);
      const { rows } = await run([
        "tasks.jsonl",
        "--image",
        layoutOf(join(root, "layout"), [tarOf(lower), upper]),
        "--",
        "cat",
        "/link/file",
      ]);
      expect([rows[0].output, readFileSync(join(root, "outside/file"), "utf8")]).toEqual(["theirs", "mine"]);
    },
  );
});
