// What every sandbox must do, asked only through the interface. A new engine joins by its name in ENGINES.
import { hash, randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { RawJson } from "../../src/json/raw-json.js";
import { contentOf, fileOf, folderOf } from "../../src/sandboxes/archive.js";
import { drawBlueprint } from "../../src/sandboxes/blueprint.js";
import { HostWorkspace } from "../../src/sandboxes/host/workspace.js";
import { IsolatedWorkspace } from "../../src/sandboxes/isolated-workspace.js";
import { INSIDE, sandboxProgram } from "../../src/sandboxes/layout.js";
import { archiveOf } from "../../src/sandboxes/local-files.js";
import { busyboxIn, ENGINES, hasPodman } from "../support/sandbox.js";
import { scratchFolder } from "../support/scratch.js";
import { newMark, survivors } from "../support/survivors.js";
import { streamOnlyEngine } from "./stream-only-engine.js";

const STREAM_ONLY = "podman, through the stream alone";
const KINDS =
  process.platform === "linux" ? ["the host", ...ENGINES, ...(hasPodman ? [STREAM_ONLY] : [])] : [];

/** Each entry's path, with a file's text, a link's target or its kind. */
async function listing(archive) {
  const [found, parts] = [{}, []];
  for await (const entry of archive) {
    parts.splice(entry.depth, Infinity, entry.depth ? entry.name.toString("latin1") : ".");
    const content = String(await contentOf(entry));
    found[parts.join("/")] = { file: content, link: `-> ${content}` }[entry.kind] ?? `(${entry.kind})`;
  }
  return found;
}

describe.each(KINDS)("on %s", (kind) => {
  const isHost = kind === "the host";
  let [folder, blueprint] = [];
  beforeAll(async () => {
    if (isHost) return;
    folder = mkdtempSync(join(tmpdir(), "reins-test-"));
    vi.stubEnv("REINS_IMAGES", join(folder, "images"));
    const image = busyboxIn(join(folder, "image"));
    if (kind === STREAM_ONLY) {
      mkdirSync(dirname(image + INSIDE.program), { recursive: true });
      copyFileSync(sandboxProgram(), image + INSIDE.program);
    }
    const settings = { engine: kind === STREAM_ONLY ? "podman" : kind, image };
    blueprint = await drawBlueprint({
      settings,
      folder: "/",
      command: [],
      started: [],
      imported: [],
      code: [],
    });
    if (kind === STREAM_ONLY) blueprint.engine = streamOnlyEngine();
  });
  afterAll(() => folder && rmSync(folder, { recursive: true }));

  async function open(gatewayUrl) {
    const plan = { blueprint: () => blueprint, gatewayUrl };
    const workspace = isHost ? new HostWorkspace(randomUUID()) : new IsolatedWorkspace(randomUUID(), plan);
    onTestFinished(async () => {
      await workspace.close(false);
      await workspace.remove(true);
    });
    await workspace.open(new AbortController());
    const { sandbox } = workspace;
    const inherited = { PATH: process.env.PATH };
    const enter = (request) =>
      sandbox.enter({ role: "agent", task: RawJson.of({}), inherited, added: {}, ...request });
    const start = (stage, script, options) =>
      stage.spawnShell(script, { env: stage.env, cwd: stage.workdir, ...options });
    async function run(script, stage) {
      const tree = await start(stage ?? (await enter()), `exec 2>&1; ${script}`);
      return (await Promise.all([text(tree.stdout), tree.done]))[0];
    }
    return { workspace, sandbox, enter, start, run };
  }

  test("a stage's streams carry any bytes, and its end is told as it was", async () => {
    const { enter, start } = await open();
    const [stage, sent] = [await enter(), randomBytes(2 ** 22)];
    const tree = await start(stage, "cat; echo complaint > /dev/stderr; exit 3");
    tree.stdin.end(sent);
    const [output, complaint] = await Promise.all([buffer(tree.stdout), text(tree.stderr)]);
    expect([hash("sha256", output), complaint]).toEqual([hash("sha256", sent), "complaint\n"]);
    expect(await tree.done).toMatchObject({ cause: "exit", exitCode: 3, clean: true });
    expect(await (await start(stage, "kill -9 $$")).done).toMatchObject({
      cause: "signal",
      signal: "SIGKILL",
    });
    expect(await (await start(stage, "sleep 30", { timeoutMs: 50 })).done).toMatchObject({
      cause: "timeout",
    });
    await expect(stage.spawn("absent", [], { env: stage.env })).rejects.toMatchObject({ code: "ENOENT" });
  });

  test("each stage has its own task, variables and reward, and all share the work folder", async () => {
    const { enter, start, run } = await open();
    const agent = await enter({ task: RawJson.of({ n: 1 }), added: { WORD: "word" } });
    const script =
      'cat - "$REINS_TASK_FILE" > "$REINS_WORKDIR/seen"; echo $WORD >> seen; echo 0.25 > "$REINS_REWARD_FILE"';
    await (await start(agent, script, { stdio: [{ file: agent.taskFile }, "ignore", "ignore"] })).done;
    const check = await enter({ role: "check", readable: { REINS_STDOUT_FILE: fileOf("said") } });
    expect(await run('cat seen "$REINS_STDOUT_FILE"', check)).toBe('{"n":1}\n{"n":1}\nword\nsaid');
    expect([await agent.readReward(), await check.readReward()]).toEqual([{ reward: 0.25 }, null]);
    await run('mkfifo "$REINS_REWARD_FILE"', check);
    expect(await check.readReward()).toEqual({ problem: expect.stringContaining("not a small file") });
  });

  test("files that are put are laid over what is there, or replace it", async () => {
    const { sandbox, run } = await open();
    const [place, script] = [`${sandbox.workdir}/a/b`, join(scratchFolder(), "script")];
    writeFileSync(script, "#!/bin/sh\necho ran", { mode: 0o755 });
    await sandbox.put(
      place,
      folderOf([
        ["old", fileOf("old ")],
        ["both", fileOf("first ")],
      ]),
    );
    await sandbox.put(
      place,
      folderOf([
        ["bin/script", archiveOf(script)],
        ["both", fileOf("second ")],
      ]),
    );
    expect(await run("cd a/b; cat old both; bin/script")).toBe("old second ran\n");
    await sandbox.put(place, folderOf([["only", fileOf("")]]), { replaces: true });
    expect(await run("ls a/b")).toBe("only\n");
  });

  test("files are got as they are, with no link followed and no pipe opened", async () => {
    const { sandbox, run } = await open();
    await run(
      `mkdir -p empty d/.git; printf x > d/f; : > d/.git/HEAD; : > d/a.log; ln -s /etc link; mkfifo pipe; : > "$(printf '\\377')"`,
    );
    expect(await listing(sandbox.get(sandbox.workdir, { exclude: [".git", "*.lo[g]"] }))).toEqual({
      ".": "(folder)",
      "./empty": "(folder)",
      "./d": "(folder)",
      "./d/f": "x",
      "./link": "-> /etc",
      "./pipe": "(other)",
      "./\xff": "",
    });
    expect(await listing(sandbox.get(`${sandbox.workdir}/link`))).toEqual({ ".": "-> /etc" });
    expect(await listing(sandbox.get(`${sandbox.workdir}/absent`))).toEqual({});
  });

  test("a large file goes out and in again whole, unless it is over the limit", async () => {
    const { sandbox, run } = await open();
    await run("head -c 5000000 /dev/urandom > large");
    await sandbox.put(`${sandbox.workdir}/copy`, sandbox.get(`${sandbox.workdir}/large`));
    expect(await run("cmp large copy && echo same")).toBe("same\n");
    await expect(listing(sandbox.get(sandbox.workdir, { bytesMax: 2 ** 20 }))).rejects.toThrow("larger than");
  });

  test("a stage that floods delays neither another stage, nor files, nor its own stop", async () => {
    const { sandbox, enter, start, run } = await open();
    const [unread, read] = [await start(await enter(), "yes"), await start(await enter(), "yes")];
    await Promise.all([once(unread.stdout, "readable"), once(read.stdout.resume(), "data")]);
    await sandbox.put(`${sandbox.workdir}/file`, fileOf("text"));
    expect(await run("cat file")).toBe("text");
    for (const flood of [unread, read])
      expect(await flood.stop()).toMatchObject({ cause: "cancelled", clean: true });
  });

  test("a stage reaches its own routes of the gateway", async () => {
    const gateway = createServer(({ url }, response) => response.end(url)).listen(0, "127.0.0.1");
    onTestFinished(() => gateway.close());
    await once(gateway, "listening");
    const origin = `http://127.0.0.1:${gateway.address().port}`;
    const { enter, run } = await open(origin);
    const stage = await enter({ added: { ROUTE: `${origin}/own` } });
    expect(await run('busybox wget -Y off -qO- "$ROUTE/chat"', stage)).toBe("/own/chat");
  });

  test("closing it ends what was left running, the work can be edited and kept, and then all is removed", async () => {
    const [{ workspace, enter, start, run }, mark] = [await open(), newMark()];
    await run("mkdir many; cd many; seq 100 | xargs touch");
    await workspace.editWork(async (work) => writeFileSync(join(work, "edited"), "edited"));
    await start(await enter(), `cp edited kept; setsid sleep ${mark} &`, { keepDescendants: true });
    await expect.poll(() => survivors(mark)).toHaveLength(1);
    await workspace.close(true);
    expect([survivors(mark), readFileSync(join(workspace.keptWork, "kept"), "utf8")]).toEqual([[], "edited"]);
    await workspace.remove(true);
    expect(existsSync(dirname(workspace.keptWork))).toBe(false);
  });

  test.runIf(!isHost)(
    "a folder is seen only by the stages that mount it, and no reward is read through a link",
    async () => {
      const { sandbox, run } = await open();
      const source = await sandbox.newFolder(folderOf([["answer", fileOf("1")]]));
      const mounts = [{ source, target: "/tests" }];
      const request = { role: "check", task: RawJson.of({}), inherited: {}, added: {} };
      const check = await sandbox.enter(request, { mounts });
      expect(await run('cat /tests/answer; ln -s /tests/answer "$REINS_REWARD_FILE"', check)).toBe("1");
      expect(await run(`cat /tests/answer ${source}/answer 2>/dev/null`)).toBe("");
      expect(await check.readReward()).toEqual({ problem: expect.stringContaining("not a small file") });
      expect(await listing(sandbox.get("/tests", { mounts }))).toEqual({ ".": "(folder)", "./answer": "1" });
    },
  );

  test.runIf(kind === STREAM_ONLY)("a stage carries on when its connection drops, and again", async () => {
    const { enter, start } = await open();
    const tree = await start(await enter(), "cat");
    for (const word of ["before", "between", "after"]) {
      if (word !== "before") blueprint.engine.drop();
      tree.stdin.write(word);
      expect(String(await once(tree.stdout, "data"))).toBe(word);
    }
    tree.stdin.end();
    expect(await tree.done).toMatchObject({ cause: "exit", exitCode: 0, clean: true });
  });
});
