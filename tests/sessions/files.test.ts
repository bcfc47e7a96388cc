import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { FILE_BYTES_MAX } from "../../src/sessions/file-access.js";
import { Files } from "../../src/sessions/files.js";
import { inAgent, openSession } from "../support/acp.js";
import { scratchFolder } from "../support/scratch.js";

test("an agent writes and reads files in its folders, by lines too", async () => {
  const other = scratchFolder();
  const session = await openSession({ additionalDirectories: [other] });
  const paths = [join(session.cwd, "new", "..a.txt"), join(other, "b.txt")];
  const contents = await inAgent(
    session,
    async ({ call }, [first, second]) => {
      await call("fs/write_text_file", { path: first, content: "a much longer text than the next" });
      await call("fs/write_text_file", { path: first, content: "一\r\n二\n三" });
      await call("fs/write_text_file", { path: second, content: "b" });
      const ranges = [{}, { line: 2, limit: 1 }, { line: 3, limit: 9 }, { line: 9 }];
      return Promise.all(
        ranges.map(async (range) => (await call("fs/read_text_file", { path: first, ...range })).content),
      );
    },
    paths,
  );
  expect(contents).toEqual(["一\r\n二\n三", "二\n", "三", ""]);
  expect(readFileSync(paths[1], "utf8")).toBe("b");
});

function folders() {
  const root = scratchFolder();
  const [inside, outside] = [join(root, "work"), join(root, "work-other")];
  for (const folder of [inside, outside]) mkdirSync(folder);
  writeFileSync(join(outside, "private"), "private");
  symlinkSync(outside, join(inside, "folder-link"));
  symlinkSync(join(outside, "private"), join(inside, "file-link"));
  symlinkSync(join(outside, "absent"), join(inside, "dangling"));
  symlinkSync(inside, join(root, "alias"));
  return { root, inside, outside, files: new Files([join(root, "alias")]) };
}

test.each([
  "../work-other/private",
  "folder-link/private",
  "folder-link/new/file",
  "file-link",
  "dangling",
  "dangling/file",
])("%s leads outside, and is neither read nor written", async (name) => {
  const { inside, outside, files } = folders();
  const path = `${inside}/${name}`;
  await expect(files.read({ path })).rejects.toThrow(/outside the session's folders|is a link to/);
  await expect(files.write({ path, content: "x" })).rejects.toThrow(
    /outside the session's folders|is a link to/,
  );
  expect([readdirSync(outside), readFileSync(join(outside, "private"), "utf8")]).toEqual([
    ["private"],
    "private",
  ]);
});

test("a link that stays inside is followed", async () => {
  const { inside, files } = folders();
  writeFileSync(join(inside, "file"), "text");
  symlinkSync("file", join(inside, "link"));
  expect(await files.read({ path: join(inside, "link") })).toEqual({ content: "text" });
});

test("a relative path, a missing file, a named pipe and a huge file are each refused by name", async () => {
  const { inside, files } = folders();
  execFileSync("mkfifo", [join(inside, "pipe")]);
  writeFileSync(join(inside, "huge"), "");
  truncateSync(join(inside, "huge"), FILE_BYTES_MAX + 1);
  await expect(files.read({ path: "file" })).rejects.toThrow("not an absolute path");
  await expect(files.read({ path: join(inside, "absent") })).rejects.toThrow("not found");
  await expect(files.read({ path: join(inside, "pipe") })).rejects.toThrow("not a regular file");
  await expect(files.read({ path: join(inside, "huge") })).rejects.toThrow("larger than");
});
