import { once } from "node:events";
import { Socket } from "node:net";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { Output } from "../../src/tree/output.js";
import { spawn } from "../../src/tree/spawn.js";

test("output ends even if its pipe closed before the root's start was reported", async () => {
  const pipe = new Socket();
  await once(pipe.destroy(), "close");
  expect(await text(new Output(pipe))).toBe("");
});

test("a listener has all the output when done resolves, even if the tree ended before it could listen", async () => {
  // A busy event loop reads the start and the end at once.
  const busy = setInterval(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 200), 0);
  const tree = await spawn("sh", ["-c", "echo out; echo err >&2"]).finally(() => clearInterval(busy));
  const heard = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    tree[name].on("data", (chunk) => {
      heard[name] += chunk;
    });
  }
  await tree.done;
  expect(heard).toEqual({ stdout: "out\n", stderr: "err\n" });
});
