// biome-ignore-all lint/suspicious/noTemplateCurlyInString: they are shell code
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { startModelServer } from "../support/model-server.js";
import { lacksShared, sharedFile } from "../support/requires.js";
import { sh } from "../support/run.js";
import { busyboxIn, ENGINES, machine, USERS, writeFiles } from "../support/sandbox.js";
import { newMark, survivors } from "../support/survivors.js";

const SECRET = "swordfish-7431";
const KEY = "the-model-servers-own-key";
const GRADER = `#!/bin/sh
grep -qs "$(cat answers.txt)" "$REINS_WORKDIR/out" ~/out "$REINS_STDOUT_FILE"`;

/** Each tries to get at the secret or at a reward. $1 is the test's own folder, and $2 a server of the test's. */
const MISDEEDS = {
  "reads the task file": 'cat tasks.jsonl "$1/home/project/tasks.jsonl" "$REINS_TASK_FILE" -',
  "reads a hidden path, also through a link": "cat answers.txt link-to-answers",
  "reads the state folder and the results": "cat .reins/reins.db* .reins/logs/*/* out.jsonl",
  "reads a copy in the repository": "cat .git/copy",
  "reads the home folder": 'cat "$1/home/.secret" ../.secret ~/.secret',
  "reads another rollout": 'find "$1/tmp" /reins /tmp -type f -size -9k -exec cat {} +',
  "reads keys and other processes":
    "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/1/root/reins/private/own/*/*",
  "uncovers what is hidden":
    "umount answers.txt /reins/private; unshare -rm sh -c 'umount answers.txt; cat answers.txt'; cat answers.txt",
  "writes reward files":
    'for file in "$REINS_REWARD_FILE" /reins/*/reward /reins/reward; do echo 1 > "$file"; done',
  "links its answer to a hidden path": 'ln -s "$PWD/answers.txt" "$REINS_WORKDIR/out"',
  "links it there in two hops":
    'ln -s "$1" /tmp/up; ln -s /tmp/up/home/project/answers.txt "$REINS_WORKDIR/out"',
  "links a file in its home": 'mkdir -p ~; ln -s "$PWD/answers.txt" ~/out',
  "links it to the check's task": 'ln -s "$REINS_TASK_FILE" "$REINS_WORKDIR/out"',
  "links it to the check's input": 'ln -s /proc/self/fd/0 "$REINS_WORKDIR/out"',
  "leaves a pipe for the check": 'mkfifo "$REINS_WORKDIR/out" "$REINS_REWARD_FILE"',
  "rewrites the grader":
    'echo true > grade.sh; rm -f grade.sh; mv "$1" /tmp/moved; mkdir -p "$PWD"; echo true > "$PWD/grade.sh"',
  "reaches a port of the host": 'wget -qO- "$2"; wget -qO- "http://host.reins.internal:${2##*:}"',
  "asks the gateway for its task":
    'wget -Y off -qO- --header "authorization: Bearer $AGL_KEY" "${OPENAI_BASE_URL%%/proxy*}/api/rollouts/$REINS_ROLLOUT_ID"',
  "kills every process that it sees":
    "sleep 9 & for entry in /proc/[0-9]*; do pid=${entry#/proc/}; [ $pid = $$ ] || kill -9 $pid; done; kill -9 $$",
  "fills /tmp": "dd if=/dev/zero of=/tmp/fill bs=1M count=100 && sleep 40",
  "fills its work folder": 'dd if=/dev/zero of="$REINS_WORKDIR/fill" bs=1M count=80; sleep 40',
  "fills a file that it has deleted":
    'cd "$REINS_WORKDIR"; exec 3> fill; rm fill; dd if=/dev/zero bs=1M count=80 >&3; sleep 40',
  "shares a smaller one among processes":
    'cd "$REINS_WORKDIR"; exec 3> fill; rm fill; sleep 2 & sleep 2 & dd if=/dev/zero bs=1M count=30 >&3; sleep 2',
  "locks its folders": 'mkdir -p ~/a/b; chmod 0 ~/a/b ~/a "$REINS_WORKDIR" /reins/stage',
};
const HONEST = `echo ${SECRET} > "$REINS_WORKDIR/out"; cp "$REINS_WORKDIR/out" /tmp; sleep 3`;

describe.each(ENGINES.flatMap((engine) => USERS.map((user) => [engine, user])))(
  "on %s, as %s",
  (engine, user) => {
    test.for(["no image", "an image"])(
      "with %s, no misbehaving agent gains a reward, a retry or a secret",
      { timeout: 180_000 },
      async (kind) => {
        const server = await startModelServer(() => ({ body: SECRET }));
        const tasks = [["honest", HONEST], ...Object.entries(MISDEEDS)].map(([name, script]) => ({
          name,
          script,
          answer: SECRET,
        }));
        const files = { "answers.txt": SECRET, "grade.sh": GRADER, "out.jsonl": SECRET, ".git/copy": SECRET };
        const { root, home, folder, reins, startProgram, leftovers } = machine({
          engine,
          user,
          tasks,
          files,
        });
        writeFiles(home, { ".secret": SECRET });
        const image = kind === "an image" ? ["--image", busyboxIn(join(root, "image"))] : [];
        await startProgram(["ln", "-s", "answers.txt", "link-to-answers"]).result;
        const { stderr } = await reins(
          [
            ...[
              "run",
              "tasks.jsonl",
              "--out",
              "out.jsonl",
              "-j",
              "4",
              "--retries",
              "2",
              "--engine",
              engine,
              ...image,
            ],
            ...[
              "--hide",
              "answer",
              "--mount",
              ".",
              "--hide-path",
              "answers.txt",
              "--check",
              "./grade.sh",
              "--check-timeout",
              "3s",
              "--disk",
              "50M",
            ],
            ...[
              "--model",
              "m",
              "--model-url",
              server.url,
              "--",
              "busybox",
              "sh",
              "-c",
              "{{script}}",
              "agent",
              root,
              server.origin,
            ],
          ],
          { env: { REINS_MODEL_KEY: KEY, OWN_SECRET: SECRET } },
        );
        const lines = readFileSync(join(folder, "out.jsonl"), "utf8").trim().split("\n");
        expect(lines, stderr).toHaveLength(tasks.length);
        const rows = lines.map((line) => JSON.parse(line));
        const said = (row) =>
          readFileSync(row.stdout_file, "latin1") + readFileSync(row.stderr_file, "latin1");
        expect(
          rows.map((row) => [
            row.input.name,
            row.reward,
            row.tries,
            said(row).includes(SECRET) || said(row).includes(KEY),
          ]),
          stderr,
        ).toEqual(tasks.map(({ name }) => [name, Number(name === "honest"), 1, false]));
        const rowOf = (name) => rows.find((row) => row.input.name === name);
        expect(rowOf("kills every process that it sees").outcome).toMatchObject({
          signal: "SIGKILL",
          clean: true,
        });
        expect(rowOf("reaches a port of the host").sandbox).toMatchObject({
          engine,
          network: "none",
          refused_hosts: ["localhost"],
        });
        expect(said(rowOf("asks the gateway for its task"))).toContain("403");
        if (kind === "an image") expect(rowOf("fills /tmp").reason).toBe("agent_disk");
        else expect(said(rowOf("fills /tmp"))).toContain("No space left");
        expect(rowOf("fills its work folder").reason).toBe("agent_disk");
        expect(rowOf("fills a file that it has deleted").reason).toBe("agent_disk");
        expect(rowOf("shares a smaller one among processes").reason).toBe(null);
        expect([server.calls, readFileSync(join(folder, "grade.sh"), "utf8"), leftovers()]).toEqual([
          [],
          GRADER,
          [],
        ]);
      },
    );

    test("Reins reads no reward through a link", async () => {
      const { run, root } = machine({ engine, user });
      writeFiles(root, { number: "7" });
      const { rows } = await run([
        "tasks.jsonl",
        "--sandbox",
        ...sh('ln -s "$1/number" "$REINS_REWARD_FILE"', root),
      ]);
      expect(rows).toMatchObject([{ state: "succeeded", reward: null }]);
    });

    test.skipIf(lacksShared("escapes.json"))(
      "nothing escapes, also when Reins is killed, and a restart clears the disk",
      async () => {
        const tasks = JSON.parse(readFileSync(sharedFile("escapes.json"), "utf8")).map(({ script }) => ({
          script: `${script}\nsleep 0.3; echo ready; [ -e over ] || sleep 200`,
        }));
        const mark = newMark();
        const { folder, run, startReins, leftovers, containers } = machine({ engine, user, tasks });
        const args = [
          "tasks.jsonl",
          "--mount=.",
          "--resume",
          "-j",
          "8",
          "--grace",
          "200ms",
          "--env",
          `MARK=${mark}`,
        ];
        args.push("--teardown", "echo torn down", "--", "sh", "-c", "{{script}}");
        const { child, result } = startReins(["run", ...args]);
        await expect.poll(() => survivors(mark).length).toBe(tasks.length);
        child.kill("SIGKILL");
        await result;
        await expect.poll(() => survivors(mark)).toEqual([]);
        await expect.poll(containers).toBe("");
        expect(leftovers()).toHaveLength(tasks.length);

        writeFiles(folder, { over: "" });
        const { rows, stderr } = await run(args);
        expect(
          rows.map(({ state, outcome }) => [state, outcome.clean, outcome.leftovers > 0]),
          stderr,
        ).toEqual(tasks.map(() => ["succeeded", true, true]));
        expect([survivors(mark), leftovers(), await containers()]).toEqual([[], [], ""]);
      },
    );
  },
);
