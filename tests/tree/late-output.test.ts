import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { isLinux, parentOf } from "../support/keepers.js";
import { scratchFolder } from "../support/scratch.js";
import { shell, whileBusy } from "../support/trees.js";

async function taking(script, options) {
  const taken = {};
  const takeOutput = (output, name) => {
    taken[name] = text(output);
  };
  const tree = await shell(script, { stdio: ["ignore", "pipe", "pipe"], takeOutput, ...options });
  return { tree, taken };
}

const statOf = (pid) => readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ");

test("output is whole, whether it comes at once, past a pipe's size, or from what outlives the root", async () => {
  const quick = await whileBusy(taking("echo out; echo err >&2"));
  const large = await taking("sleep 0.1; head -c 1000000 /dev/zero");
  const orphan = await taking("(sleep 0.2; echo last >&2) &", { keepDescendants: true });
  await Promise.all([quick.tree.done, large.tree.done, orphan.tree.done]);
  expect([await quick.taken.stdout, await quick.taken.stderr]).toEqual(["out\n", "err\n"]);
  expect(await large.taken.stdout).toHaveLength(1e6);
  expect(await orphan.taken.stderr).toBe("last\n");
});

test("with stdin piped too, the root still starts", async () => {
  const { tree, taken } = await taking("cat", { stdio: "pipe" });
  tree.stdin.end("both ways");
  expect(await taken.stdout).toBe("both ways");
});

describe.runIf(isLinux)("a forked keeper", () => {
  test("hands over only the pipes that were written to, and none of an earlier tree's", async () => {
    const names = [];
    for (const script of ["echo a", "true", "echo b >&2", "true"]) {
      const { tree, taken } = await taking(script);
      await tree.done;
      names.push(Object.keys(taken));
    }
    expect(names).toEqual([["stdout"], [], ["stderr"], []]);
  });

  test("rests once a root has closed its pipes unwritten", async () => {
    const { tree } = await taking("exec sleep 200 >&- 2>&-");
    await sleep(100);
    const ticks = () => statOf(parentOf(tree.pid)).slice(11, 13);
    const before = ticks();
    await sleep(300);
    expect(ticks()).toEqual(before);
  });

  test("that dies before its pipe is opened gives no exit 0 with the output missing", async () => {
    const go = join(scratchFolder(), "go");
    const { tree, taken } = await taking(`until [ -e ${go} ]; do sleep 0.01; done; echo answer`);
    const keeper = parentOf(tree.pid);
    const blockUntil = (isSo) => {
      for (let tries = 0; tries < 500 && !isSo(); tries++)
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
    };
    // With no turn of the event loop, so the keeper has said all that it will before any of it is read.
    writeFileSync(go, "");
    blockUntil(() => !existsSync(`/proc/${tree.pid}`) && statOf(keeper)[0] === "S");
    process.kill(keeper, "SIGKILL");
    blockUntil(() => !existsSync(`/proc/${keeper}`));
    expect([(await tree.done).cause, await tree.decided, taken]).toEqual(["lost", "lost", {}]);
  });
});
