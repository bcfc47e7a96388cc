import { execFileSync } from "node:child_process";
import { rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { ENGINES, writeFiles } from "../support/sandbox.js";
import { benchmark, rewardIf } from "./rig.js";

function repository() {
  const made = benchmark({ a: {} });
  const git = (...args) =>
    execFileSync("git", ["-c", "user.name=a", "-c", "user.email=a@a", ...args], {
      cwd: made.folder,
      encoding: "utf8",
    }).trim();
  function commit() {
    git("add", ".");
    git("commit", "-qm", "Tasks");
    return git("rev-parse", "HEAD");
  }
  git("init", "-q", "-b", "main");
  const run = (address, ...flags) =>
    made.run([address, "--oracle", ...made.image, ...flags], { cwd: made.root });
  return { ...made, git, commit, run, url: `git+file://${made.folder}` };
}

describe.runIf(ENGINES.includes("bubblewrap"))("task folders from git", () => {
  test("a ref is pinned to its commit, which the run records", async () => {
    const { run, reins, git, commit, url, folder, root } = repository();
    const first = commit();
    git("tag", "-am", "One", "release/1");
    expect((await run(`${url}#tasks`, "--name", "r")).rows).toMatchObject([{ score: 1 }]);
    expect((await reins(["report", "--run", "r", "--json"], { cwd: root })).stdout).toContain(
      `${url}@${first}#tasks`,
    );

    writeFiles(folder, { "tasks/a/tests/test.sh": rewardIf("false") });
    commit();
    expect(await run(`${url}#tasks`, "--resume")).toMatchObject({
      status: 2,
      stderr: expect.stringContaining(`was "${url}@${first.slice(0, 8)}`),
    });
    expect((await run(`${url}@main#tasks/a`)).rows).toMatchObject([{ score: 0 }]);
    for (const ref of ["release/1", first.slice(0, 9)])
      expect((await run(`${url}@${ref}#tasks`)).rows).toMatchObject([{ score: 1 }]);
    rmSync(join(folder, ".git"), { recursive: true });
    expect((await run(`${url}@${first}#tasks`, "--resume", "--name", "r")).status).toBe(0);
  });

  test("validate tries one commit, although its branch moves meanwhile", async () => {
    const { reins, git, commit, url, folder, root, image } = repository();
    const sound = commit();
    writeFiles(folder, { "tasks/a/tests/test.sh": rewardIf("true") });
    const paysAnyone = commit();
    git("update-ref", "refs/heads/main", sound);
    const moving = `case "$*" in *" fetch "*) git -C ${folder} update-ref refs/heads/main ${paysAnyone};; esac`;
    writeFiles(root, { "bin/git": `#!/bin/sh\nPATH=\${PATH#*:}\ngit "$@" || exit\n${moving}\n` });
    const env = { PATH: `${root}/bin:${process.env.PATH}` };
    const result = await reins(["validate", `${url}@main#tasks`, "--no-shortcuts", ...image], {
      cwd: root,
      env,
    });
    expect(git("rev-parse", "main")).toBe(paysAnyone);
    expect(result.stdout, result.stderr).toBe("Sound: 1 of 1 task.\n");
  });

  test("an address that is wrong, or leads elsewhere, is refused with the cause", async () => {
    const { run, commit, url, folder } = repository();
    symlinkSync(join(folder, "tasks"), join(folder, "out"));
    commit();
    for (const [address, cause] of [
      [`${url}@absent`, "couldn't find remote ref absent"],
      [`${url}@--upload-pack=false`, "is no git address"],
      ["git+ext::sh -c false", "is no git address"],
      [`${url}#out`, "has no folder out"],
      [`${url}#../../..`, "has no folder"],
      [url, "Try "],
      ["git+https://ada:secret@localhost/r", "must hold no login"],
    ]) {
      const { status, stderr } = await run(address);
      expect([status, stderr, stderr.includes("secret")]).toEqual([2, expect.stringContaining(cause), false]);
    }
  });
});
