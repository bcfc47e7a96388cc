// What every sandbox must do, asked only through the interface. The cases run in order, in one sandbox.
import assert from "node:assert/strict";
import { hash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Readable } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { RawJson } from "../../json/raw-json.js";
import { type Archive, contentOf, fileOf, folderOf } from "../../sandboxes/archive.js";
import type { Blueprint } from "../../sandboxes/blueprint.js";
import { withPaths } from "../../sandboxes/changes.js";
import type { IsolatedSandbox } from "../../sandboxes/isolated-sandbox.js";
import type { IsolatedWorkspace } from "../../sandboxes/isolated-workspace.js";
import { archiveOf } from "../../sandboxes/local-files.js";
import type { Outcome } from "../../tree/outcome.js";
import type { Subject } from "./subject.js";

export interface Case {
  name: string;
  /** It does not apply to the host. */
  needsIsolation?: boolean;
  run(subject: Subject): Promise<void>;
}

/** Asks the URL in $1 for its page, with what nearly every image has. */
const FETCH = `fetch() {
  rest=\${1#http://}; place=\${rest%%/*}; request="GET /\${rest#*/} HTTP/1.0\\r\\nHost: $place\\r\\n\\r\\n"
  if command -v bash >/dev/null; then bash -c 'exec 3<>"/dev/tcp/\${0%:*}/\${0#*:}" && printf "$1" >&3 && cat <&3' "$place" "$request"
  else rm -f request; mkfifo request; exec 4<>request; printf "$request" >&4; nc "\${place%:*}" "\${place#*:}" <&4; fi
}`;

/** Each entry's path, with a file's text, a link's target or its kind. */
async function listing(archive: Archive): Promise<Record<string, string>> {
  const found: Record<string, string> = {};
  const parts: string[] = [];
  for await (const entry of archive) {
    parts.splice(entry.depth, Infinity, entry.depth ? entry.name.toString("latin1") : ".");
    const content = String(await contentOf(entry));
    found[parts.join("/")] =
      entry.kind === "file" ? content : entry.kind === "link" ? `-> ${content}` : `(${entry.kind})`;
  }
  return found;
}

function assertEnded(outcome: Outcome, wanted: Partial<Outcome>): void {
  assert.deepEqual(outcome, { ...outcome, clean: true, ...wanted });
}

export const CASES: readonly Case[] = [
  {
    name: "a stage's streams carry any bytes, and its end is told as it was",
    async run({ enter, start }) {
      const [stage, sent] = [await enter(), randomBytes(2 ** 22)];
      const tree = await start(stage, "cat; echo complaint > /dev/stderr; exit 3");
      tree.stdin?.end(sent);
      const [output, complaint] = await Promise.all([
        buffer(tree.stdout as Readable),
        text(tree.stderr as Readable),
      ]);
      assert.deepEqual([hash("sha256", output), complaint], [hash("sha256", sent), "complaint\n"]);
      assertEnded(await tree.done, { cause: "exit", exitCode: 3 });
      assertEnded(await (await start(stage, "kill -9 $$")).done, { cause: "signal", signal: "SIGKILL" });
      assertEnded(await (await start(stage, "sleep 30", { timeoutMs: 50 })).done, { cause: "timeout" });
      await assert.rejects(stage.spawn("absent", [], { env: stage.env, cwd: stage.workdir }), {
        code: "ENOENT",
      });
    },
  },
  {
    name: "each stage has its own task, variables and reward, and all share the work folder",
    async run({ enter, start, run }) {
      const agent = await enter({ task: RawJson.of({ n: 1 }), added: { WORD: "word" } });
      const script =
        'cat - "$REINS_TASK_FILE" > "$REINS_WORKDIR/seen"; echo $WORD >> seen; echo 0.25 > "$REINS_REWARD_FILE"';
      await (await start(agent, script, { stdio: [{ file: agent.taskFile }, "ignore", "ignore"] })).done;
      const check = await enter({ role: "check", readable: { REINS_STDOUT_FILE: fileOf("said") } });
      assert.equal(await run('cat seen "$REINS_STDOUT_FILE"', check), '{"n":1}\n{"n":1}\nword\nsaid');
      assert.deepEqual([await agent.readReward(), await check.readReward()], [{ reward: 0.25 }, null]);
      await run('mkfifo "$REINS_REWARD_FILE"', check);
      assert.match(JSON.stringify(await check.readReward()), /"problem":.*not a small file/);
    },
  },
  {
    name: "files that are put are laid over what is there, or replace it",
    async run({ workspace, sandbox, run }) {
      const [place, script] = [`${sandbox.workdir}/a/b`, workspace.freshPath("sh")];
      writeFileSync(script, "#!/bin/sh\necho ran", { mode: 0o755 });
      await sandbox.put(place, folderOf(Object.entries({ old: fileOf("old "), both: fileOf("first ") })));
      await sandbox.put(
        place,
        folderOf(Object.entries({ "bin/script": archiveOf(script), both: fileOf("second ") })),
      );
      assert.equal(await run("cd a/b; cat old both; bin/script"), "old second ran\n");
      await sandbox.put(place, folderOf([["only", fileOf("")]]), { replaces: true });
      assert.equal(await run("ls a/b"), "only\n");
    },
  },
  {
    name: "files are got as they are, with no link followed and no pipe opened",
    async run({ sandbox, run }) {
      const top = `${sandbox.workdir}/got`;
      await run(
        `mkdir got; cd got; mkdir -p empty d/.git; printf x > d/f; : > d/.git/HEAD; : > d/a.log; ln -s /etc link; mkfifo pipe; : > "$(printf '\\377')"`,
      );
      assert.deepEqual(await listing(sandbox.get(top, { exclude: [".git", "*.lo[g]"] })), {
        ...{ ".": "(folder)", "./empty": "(folder)", "./d": "(folder)", "./d/f": "x" },
        ...{ "./link": "-> /etc", "./pipe": "(other)", "./\xff": "" },
      });
      assert.deepEqual(await listing(sandbox.get(`${top}/link`)), { ".": "-> /etc" });
      assert.deepEqual(await listing(sandbox.get(`${top}/absent`)), {});
      await run("rm -r got");
    },
  },
  {
    name: "a large file goes out and in again whole, unless it is over the limit",
    async run({ sandbox, run }) {
      await run("head -c 5000000 /dev/urandom > large");
      await sandbox.put(`${sandbox.workdir}/copy`, sandbox.get(`${sandbox.workdir}/large`));
      assert.equal(await run("cmp large copy && echo same"), "same\n");
      await assert.rejects(listing(sandbox.get(sandbox.workdir, { bytesMax: 2 ** 20 })), /larger than/);
      await run("rm large copy");
    },
  },
  {
    name: "a stage that floods delays neither another stage, nor files, nor its own stop",
    async run({ sandbox, enter, start, run }) {
      const [unread, read] = [await start(await enter(), "yes"), await start(await enter(), "yes")];
      await Promise.all([
        once(unread.stdout as Readable, "readable"),
        once((read.stdout as Readable).resume(), "data"),
      ]);
      await sandbox.put(`${sandbox.workdir}/file`, fileOf("text"));
      assert.equal(await run("cat file"), "text");
      for (const flood of [unread, read]) assertEnded(await flood.stop(), { cause: "cancelled" });
    },
  },
  {
    name: "a stage reaches its own routes of the gateway",
    async run({ gateway, enter, run }) {
      const stage = await enter({ added: { ROUTE: `${gateway}/own` } });
      assert.match(await run(`${FETCH}; fetch "$ROUTE/chat"`, stage), /\r\n\/own\/chat$/);
    },
  },
  {
    name: "a stage has no network but Reins's own, which refuses what was not allowed",
    needsIsolation: true,
    async run({ workspace, gateway, run }) {
      const { network } = (workspace.sandbox as IsolatedSandbox).blueprint;
      if (network.text !== "none") return;
      assert.doesNotMatch(
        await run(`${FETCH}; fetch ${gateway.replace("127.0.0.1", "host.reins.internal")}/other`),
        /HTTP/,
      );
      assert.deepEqual(workspace.facts?.refused_hosts, ["localhost"]);
      // Only the interface that Reins makes has this address.
      assert.equal(await run("cat /sys/class/net/eth0/address"), "02:00:00:00:00:01\n");
    },
  },
  {
    name: "a folder is seen only by the stages that mount it, and no reward is read through a link",
    needsIsolation: true,
    async run({ workspace, run }) {
      const sandbox = workspace.sandbox as IsolatedSandbox;
      const source = await sandbox.newFolder(folderOf([["answer", fileOf("1")]]));
      const mounts = [{ source, target: "/tests" }];
      const check = await sandbox.enter(
        { role: "check", task: RawJson.of({}), inherited: {}, added: {} },
        { mounts },
      );
      assert.equal(await run('cat /tests/answer; ln -s /tests/answer "$REINS_REWARD_FILE"', check), "1");
      assert.equal(await run(`cat /tests/answer ${source}/answer 2>/dev/null`), "");
      assert.match(JSON.stringify(await check.readReward()), /"problem":.*not a small file/);
      assert.deepEqual(await listing(sandbox.get("/tests", { mounts })), {
        ".": "(folder)",
        "./answer": "1",
      });
    },
  },
  {
    name: "a check that sees the other stages' processes sees none of the engine's",
    needsIsolation: true,
    async run({ workspace, run }) {
      const request = { role: "check", task: RawJson.of({}), inherited: {}, added: {} } as const;
      const check = await (workspace.sandbox as IsolatedSandbox).enter(request, { seesOtherStages: true });
      // What an engine starts has its parent outside.
      const outsiders = await run("grep -l '^PPid:.0$' /proc/[0-9]*/status 2>/dev/null", check);
      assert.equal(outsiders, "/proc/1/status\n");
    },
  },
  {
    name: "what a stage changes is found for the controls, and nothing of Reins's own",
    needsIsolation: true,
    async run({ enter, run }) {
      const stage = await enter();
      await stage.changes.mark();
      await run("echo 1 > conftest.py; echo 2 > /tmp/conftest.py", stage);
      // Entering a stage adds to Reins's own folders.
      await enter({ readable: { REINS_HOOK_FILE: fileOf("") } });
      const paths: string[] = [];
      for await (const [path, { kind }] of withPaths(stage.changes.take({ only: ["conftest.py", "hook"] })))
        if (kind === "file") paths.push(path);
      assert.deepEqual(new Set(paths), new Set([`${stage.workdir}/conftest.py`, "/tmp/conftest.py"]));
    },
  },
  {
    name: "a service's sandbox shares a volume, which is read-only to the one that may not write",
    needsIsolation: true,
    async run({ workspace, run }) {
      const { blueprint } = workspace.sandbox as IsolatedSandbox;
      const sharing = (isWritable: boolean): Blueprint => ({
        ...blueprint,
        volumes: [{ name: "data", target: "/tmp/data", isWritable }],
      });
      const rules = { name: "writer", dependencies: {}, restarts: { failed: 0, succeeded: 0 } };
      const services = [{ ...rules, keepsInput: false, env: {}, blueprint: sharing(true) }];
      const isolated = workspace as IsolatedWorkspace;
      const main = await isolated.addSandbox({
        ...sharing(false),
        services: { services, dependencies: {}, timeoutMs: 0 },
      });
      const [writer] = isolated.servicesOf(main);
      const request = { role: "agent", task: RawJson.of({}), inherited: {}, added: {} } as const;
      assert.equal(await run("echo written > /tmp/data/file", await writer?.enter(request)), "");
      const script = "cat /tmp/data/file; touch /tmp/data/more 2>/dev/null || echo sealed";
      assert.equal(await run(script, await main.enter(request)), "written\nsealed\n");
    },
  },
  {
    name: "closing it ends what was left running, the work can be edited and kept, and then all is removed",
    async run({ workspace, enter, start, run, mark }) {
      await run("mkdir many; cd many; seq 100 | xargs touch");
      await workspace.editWork(async (work) => writeFileSync(join(work, "edited"), "edited"));
      const script = `cp edited kept; setsid sleep ${mark.seconds} & echo left`;
      const tree = await start(await enter(), script, { keepDescendants: true });
      await tree.exited;
      await mark.expect?.(1);
      await workspace.close(true);
      await mark.expect?.(0);
      assert.equal(readFileSync(join(workspace.keptWork, "kept"), "utf8"), "edited");
      await workspace.remove(true);
      assert.equal(existsSync(dirname(workspace.keptWork)), false);
    },
  },
];
