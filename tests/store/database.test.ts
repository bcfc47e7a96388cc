import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import { expect, onTestFinished, test, vi } from "vitest";
import { Database } from "../../src/store/database.js";
import { start } from "../support/cli.js";
import { scratchFolder } from "../support/scratch.js";
import { openStore } from "../support/store.js";

const FIRST = "CREATE TABLE notes (text TEXT UNIQUE)";
const STORE_MODULE = JSON.stringify(new URL("../../dist/store/store.js", import.meta.url));
const newPath = () => join(scratchFolder(), "test.db");
const add = (database, text) => database.run("INSERT INTO notes (text) VALUES (?)", text);

function open(path = newPath(), migrations = [FIRST]) {
  const database = new Database(path, migrations);
  onTestFinished(() => database.close());
  return database;
}

function inAnotherProcess(folder, script) {
  const prelude = `import { Store } from ${STORE_MODULE}; const store = new Store(process.argv[1]);`;
  return start(process.execPath, ["--input-type=module", "-e", prelude + script, folder]);
}

test("writes of one turn share a commit, and one that throws is undone alone", async () => {
  const database = open();
  const onChange = vi.fn();
  database.watch(onChange);
  const results = await Promise.allSettled([
    database.write(() => [add(database, "z"), add(database, "z")]),
    database.write(() => add(database, "a")),
    database.write(() => [add(database, "b"), add(database, "a")]),
    database.write(() => add(database, "c")),
  ]);
  expect(results.map(({ status }) => status)).toEqual(["rejected", "fulfilled", "rejected", "fulfilled"]);
  expect(database.all("SELECT text FROM notes")).toEqual([{ text: "a" }, { text: "c" }]);
  expect(onChange).toHaveBeenCalledOnce();
});

test("a change outside write() is refused", () => {
  expect(() => add(open(), "a")).toThrow("Only write()");
});

test("a full disk fails the write by name, and loses nothing earlier", async () => {
  const database = open();
  await database.write(() => [add(database, "a"), database.get("PRAGMA max_page_count = 10")]);
  await expect(database.write(() => add(database, "x".repeat(1e6)))).rejects.toThrow(
    /test\.db: .*disk is full/,
  );
  await database.write(() => add(database, "b"));
  expect(database.all("SELECT text FROM notes")).toHaveLength(2);
});

test("an older file is migrated, and a newer one is refused untouched", () => {
  const path = newPath();
  new Database(path, [FIRST]).close();
  const newer = new Database(path, [FIRST, "ALTER TABLE notes ADD author TEXT"]);
  expect(newer.all("SELECT author FROM notes")).toEqual([]);
  newer.close();
  const before = readFileSync(path);
  expect(() => new Database(path, [FIRST])).toThrow("written by a newer Reins");
  expect(readFileSync(path).equals(before)).toBe(true);
});

test("a file that is not a database is named", () => {
  const path = newPath();
  writeFileSync(path, "not a database at all, but long enough to be mistaken for a header".repeat(9));
  expect(() => new Database(path, [FIRST])).toThrow(`Cannot use ${path}: file is not a database`);
});

test("a watcher notices another connection's write", async () => {
  const path = newPath();
  const [reader, writer] = [open(path), open(path)];
  const onChange = vi.fn();
  reader.watch(onChange);
  await writer.write(() => add(writer, "a"));
  await expect.poll(() => onChange).toHaveBeenCalled();
});

test("processes that create one folder together all get in", async () => {
  const folder = join(scratchFolder(), "state");
  const script = "await store.write(() => store.runs.create(String(process.pid), { rules: {} }, 1, false))";
  const results = await Promise.all(Array.from({ length: 4 }, () => inAnotherProcess(folder, script).result));
  expect(results.map(({ stderr }) => stderr)).toEqual(["", "", "", ""]);
  expect(
    openStore(folder)
      .runs.all()
      .filter(({ total }) => total),
  ).toHaveLength(4);
});

test("when a process is killed, its acknowledged write stays and its lock goes", async () => {
  const store = openStore();
  const { child, output, result } = inAnotherProcess(
    store.folder,
    `const { id } = await store.write(() => store.runs.create("a", { rules: {} }, 1, false));
     store.runs.hold(id); console.log("held"); setInterval(() => store, 1000);`,
  );
  await expect.poll(() => output.stdout).toBe("held\n");
  const { id } = store.runs.named("a");
  expect(store.runs.isLive({ id })).toBe(true);
  expect(store.runs.hold(id)).toBeUndefined();
  child.kill("SIGKILL");
  await result;
  expect(store.runs.isLive({ id })).toBe(false);
  const lock = store.runs.hold(id);
  expect(store.runs.isLive({ id })).toBe(true);
  lock.release();
  expect(store.runs.isLive({ id })).toBe(false);
});

test("a long log is moved into the database while writes go on, and then starts afresh", async () => {
  const path = newPath();
  const database = open(path, ["CREATE TABLE notes (text TEXT)"]);
  const mebibyte = "x".repeat(2 ** 20);
  // Less than would make SQLite do it by itself.
  for (let count = 0; count < 80; count++) await database.write(() => add(database, mebibyte));
  const reader = new Sqlite(path);
  onTestFinished(() => void reader.close());
  const logPages = async () => {
    await database.write(() => add(database, ""));
    return reader.pragma("wal_checkpoint(NOOP)")[0].log;
  };
  await expect.poll(logPages).toBeLessThan(16_000);
  expect(database.get("SELECT sum(length(text)) AS sum FROM notes").sum).toBe(80 * 2 ** 20);
});
