import { once } from "node:events";
import { Socket } from "node:net";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { Output } from "../../src/tree/output.js";
import { spawn } from "../../src/tree/spawn.js";
import { whileBusy } from "../support/trees.js";

test("output ends even if its pipe closed before the root's start was reported", async () => {
  const pipe = new Socket();
  await once(pipe.destroy(), "close");
  expect(await text(new Output(pipe))).toBe("");
});

test("a listener has all the output when done resolves, even if the tree ended before it could listen", async () => {
  const tree = await whileBusy(spawn("sh", ["-c", "echo out; echo err >&2"]));
  const heard = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    tree[name].on("data", (chunk) => {
      heard[name] += chunk;
    });
  }
  await tree.done;
  expect(heard).toEqual({ stdout: "out\n", stderr: "err\n" });
});
