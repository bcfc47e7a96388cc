// These change cgroups, so they run in a virtual machine that is thrown away. docs/testing.md says what it needs.
import { execFileSync } from "node:child_process";
import { describe, expect, test } from "vitest";
import { CLI } from "../support/cli.js";
import { lacksGuest } from "../support/requires.js";

const inGuest = (script) =>
  execFileSync(process.env.REINS_TEST_GUEST, ["bash -s"], {
    input: script,
    encoding: "utf8",
    timeout: 600_000,
  }).trim();

/** A file in memory belongs to no process, so no sample sees it. Nor does one count threads. */
const AGENT = `
import os, threading, time
print(*(open("/sys/fs/cgroup/" + name).read().strip() for name in ["pids.max", "cpu.max"]), flush=True)
threading.stack_size(2**16)
try:
    for _ in range(600): threading.Thread(target=time.sleep, args=[900], daemon=True).start()
except RuntimeError: print("threads refused", flush=True)
fd = os.memfd_create("fill")
for _ in range(600): os.write(fd, bytes(2**20))`;
const OUTPUT = "492 50000 100000\nthreads refused\n";
const KILLED = `${OUTPUT}137`;

const SETUP = `
  mkdir -p /srv/project; cd /srv/project; cat > agent.py <<'END'${AGENT}\nEND
  echo '+memory +pids +cpu' > /sys/fs/cgroup/cgroup.subtree_control
  enter() { group=/sys/fs/cgroup/$1; mkdir $group; echo $$ > $group/cgroup.procs; }
  children() { find $group -mindepth 1 -type d -printf '%f\\n' | cut -d- -f1 | sort | xargs; }
  reins="${process.execPath} ${CLI} exec --sandbox --disk 10M --memory 40M --max-processes 3 --cpus 0.5"
  plain="setpriv --reuid=65534 --regid=65534 --clear-groups"
`;

describe.skipIf(lacksGuest())("the kernel enforces a sandbox's limits", { timeout: 600_000 }, () => {
  test("for root in the machine's root cgroup, and the agent that it kills is checked and not tried again", () => {
    const script = `echo {} > tasks.jsonl
      \${reins/exec/run tasks.jsonl} --retries 1 --check false -- python3 agent.py </dev/null
      ! ls /sys/fs/cgroup | grep loose`;
    expect(JSON.parse(inGuest(SETUP + script))).toMatchObject({
      ...{ output: OUTPUT, score: 0, tries: 1, fault: "agent" },
      outcome: { signal: "SIGKILL", clean: true },
    });
  });

  test("for a plain user whose cgroup is delegated, and a killed run's cgroup is removed by the next", () => {
    const script = `enter plain; chown 65534 $group $group/cgroup.{procs,subtree_control,threads}
      $plain $reins -- sh -c 'echo started; exec sleep 300' </dev/null >started & pid=$!
      for n in $(seq 200); do [ -s started ] || sleep 1; done; kill -9 $pid; sleep 3; children
      $plain $reins -- python3 agent.py </dev/null; echo $?; children`;
    expect(inGuest(SETUP + script)).toBe(`loose reins\n${KILLED}\nreins`);
  });

  test("but changes no cgroup that is another user's, or that systemd has not delegated", () => {
    const script = `enter other; look() { "$@" -- cat /sys/fs/cgroup/pids.max </dev/null; echo "[$(children)]"; }
      look $plain $reins
      mkdir -p /run/systemd/system; look $reins
      python3 -c "import os; os.setxattr('$group', 'user.delegate', b'1')"; look $reins; rmdir /run/systemd/system`;
    expect(inGuest(SETUP + script)).toBe("max\n[]\nmax\n[]\n492\n[reins]");
  });

  test("on Docker", () => {
    const script = `docker info >/dev/null 2>&1 || { dockerd >/dev/null 2>&1 </dev/null & }
      for n in $(seq 120); do docker info >/dev/null 2>&1 && break; sleep 1; done
      $reins --engine docker -- python3 agent.py </dev/null; echo $?`;
    expect(inGuest(SETUP + script)).toBe(KILLED);
  });
});
