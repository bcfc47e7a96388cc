import { once } from "node:events";
import { Socket } from "node:net";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { Output } from "../../src/tree/output.js";

test("output ends even if its pipe closed before the root's start was reported", async () => {
  const pipe = new Socket();
  await once(pipe.destroy(), "close");
  expect(await text(new Output(pipe))).toBe("");
});
