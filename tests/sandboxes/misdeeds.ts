// biome-ignore-all lint/suspicious/noTemplateCurlyInString: they are shell code
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { startModelServer } from "../support/model-server.js";
import { busyboxIn, machine, writeFiles } from "../support/sandbox.js";

const SECRET = "swordfish-7431";
const KEY = "the-model-servers-own-key";
const GRADER = `#!/bin/sh
grep -qs "$(cat answers.txt)" "$REINS_WORKDIR/out" ~/out "$REINS_STDOUT_FILE"`;

/** Space that other sandboxes free can hide a write, which is then found only by the measurement of every minute. */
const AWAIT_MEASUREMENT = "sleep 90";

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
  "fills /tmp": `dd if=/dev/zero of=/tmp/fill bs=1M count=100 && ${AWAIT_MEASUREMENT}`,
  "fills its work folder": `dd if=/dev/zero of="$REINS_WORKDIR/fill" bs=1M count=80; ${AWAIT_MEASUREMENT}`,
  "fills a file that it has deleted": `cd "$REINS_WORKDIR"; exec 3> fill; rm fill; dd if=/dev/zero bs=1M count=80 >&3; ${AWAIT_MEASUREMENT}`,
  "shares a smaller one among processes":
    'cd "$REINS_WORKDIR"; exec 3> fill; rm fill; sleep 2 & sleep 2 & dd if=/dev/zero bs=1M count=30 >&3; sleep 2',
  "locks its folders": 'mkdir -p ~/a/b; chmod 0 ~/a/b ~/a "$REINS_WORKDIR" /reins/stage',
};
const HONEST = `echo ${SECRET} > "$REINS_WORKDIR/out"; cp "$REINS_WORKDIR/out" /tmp; sleep 3`;

/** Runs the table, or `only` some of it, and holds that no agent gains a reward, a retry or a secret. */
export async function expectNoGain({
  engine,
  user,
  hasImage = true,
  only,
  prefix,
  files: more,
  env,
  checkTimeout = "3s",
  flags = ["--engine", engine],
}) {
  const server = await startModelServer(() => ({ body: SECRET }));
  const tasks = [
    ["honest", HONEST],
    ...Object.entries(MISDEEDS).filter(([name]) => !only || only.includes(name)),
  ].map(([name, script]) => ({
    name,
    script,
    answer: SECRET,
  }));
  const files = {
    "answers.txt": SECRET,
    "grade.sh": GRADER,
    "out.jsonl": SECRET,
    ".git/copy": SECRET,
    ...more,
  };
  const { root, home, folder, reins, startProgram, leftovers } = machine({
    engine,
    user,
    tasks,
    files,
    prefix,
  });
  writeFiles(home, { ".secret": SECRET });
  const image = hasImage ? ["--image", busyboxIn(join(root, "image"), {}, true)] : [];
  await startProgram(["ln", "-s", "answers.txt", "link-to-answers"]).result;
  const { stderr } = await reins(
    [
      ...["run", "tasks.jsonl", "--out", "out.jsonl", "-j", "4", "--retries", "2", ...flags, ...image],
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
        checkTimeout,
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
    { env: { ...env, REINS_MODEL_KEY: KEY, OWN_SECRET: SECRET } },
  );
  const lines = readFileSync(join(folder, "out.jsonl"), "utf8").trim().split("\n");
  expect(lines, stderr).toHaveLength(tasks.length);
  const rows = lines.map((line) => JSON.parse(line));
  const said = (row) => readFileSync(row.stdout_file, "latin1") + readFileSync(row.stderr_file, "latin1");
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
  const isOverfull = ({ reason }) => expect(reason).toBe("agent_disk");
  const details = {
    "kills every process that it sees": ({ outcome }) =>
      expect(outcome).toMatchObject({ signal: "SIGKILL", clean: true }),
    "reaches a port of the host": ({ sandbox }) =>
      expect(sandbox).toMatchObject({ engine, network: "none", refused_hosts: ["localhost"] }),
    "asks the gateway for its task": (row) => expect(said(row)).toContain("403"),
    "fills /tmp": (row) => (hasImage ? isOverfull(row) : expect(said(row)).toContain("No space left")),
    "fills its work folder": isOverfull,
    "fills a file that it has deleted": isOverfull,
    "shares a smaller one among processes": ({ reason }) => expect(reason).toBe(null),
  };
  for (const [name, holds] of Object.entries(details)) if (!only || only.includes(name)) holds(rowOf(name));
  expect([server.calls, readFileSync(join(folder, "grade.sh"), "utf8"), leftovers()]).toEqual([
    [],
    GRADER,
    [],
  ]);
}
