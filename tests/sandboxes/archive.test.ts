import { mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { KeptFiles } from "../../src/rollout/artifacts.js";
import { decode, encode, fileOf } from "../../src/sandboxes/archive.js";
import { extract } from "../../src/sandboxes/local-files.js";
import { scratchFolder } from "../support/scratch.js";

function entry(kind, depth, name, text = "") {
  const content = Buffer.from(text);
  return { kind, depth, name: Buffer.from(name), mode: 0o755, size: content.length, content: [content] };
}
const TOP = entry("folder", 0, "");
const received = (entries) => decode(encode(entries));

function places() {
  const folder = scratchFolder();
  mkdirSync(join(folder, "outside"));
  return { folder, inside: join(folder, "inside"), outside: join(folder, "outside") };
}

describe.skipIf(process.platform === "win32")("what a sandbox sends", () => {
  test.for([
    ["a name that is a path", [TOP, entry("file", 1, "../outside/file")]],
    ["the name ..", [TOP, entry("folder", 1, ".."), entry("file", 2, "file")]],
    ["an entry below a link", [TOP, entry("link", 1, "a", "../outside"), entry("file", 2, "file")]],
    ["a second top", [entry("link", 0, "", "outside"), TOP]],
    ["a link of any length", [entry("link", 0, "", "x".repeat(5000))]],
  ])("is refused for %s", async ([, entries]) => {
    const { inside, outside } = places();
    await expect(extract(received(entries), inside)).rejects.toThrow("broken archive");
    expect(readdirSync(outside)).toEqual([]);
  });

  test("is refused if it breaks off", async () => {
    const chunks = await Readable.from(encode([TOP])).toArray();
    await expect(extract(decode(Readable.from(chunks.slice(0, -1))), places().inside)).rejects.toThrow(
      "cut short",
    );
  });

  test("is written through none of its own links, whatever it holds", async () => {
    const kinds = fc.constantFrom("folder", "file", "link", "other");
    const entries = fc.array(fc.tuple(kinds, fc.integer({ min: 1, max: 2 }), fc.constantFrom("a", "b")));
    const property = fc.asyncProperty(entries, fc.constantFrom("", "/new"), async (list, tail) => {
      const { inside, outside } = places();
      const made = list.map(([kind, depth, name]) =>
        entry(kind, depth, name, kind === "link" ? outside + tail : ""),
      );
      await extract(received([TOP, ...made]), inside).catch(() => {});
      expect(readdirSync(outside)).toEqual([]);
    });
    const throughFolder = [
      ["link", 1, "a"],
      ["folder", 1, "a"],
      ["file", 2, "b"],
    ];
    const throughFile = [
      ["link", 1, "a"],
      ["file", 1, "a"],
    ];
    await fc.assert(property, {
      examples: [
        [throughFolder, ""],
        [throughFile, "/new"],
      ],
    });
  });

  test("is not kept through a link that an earlier artifact left", async () => {
    const { inside, outside } = places();
    const kept = new KeptFiles(() => inside, expect.unreachable);
    await kept.keep(received([TOP, entry("link", 1, "sub", outside)]), "out");
    await kept.keep(fileOf("text"), "out/sub/file");
    expect([readdirSync(outside), readFileSync(join(inside, "out/sub/file"), "utf8")]).toEqual([[], "text"]);
  });
});
