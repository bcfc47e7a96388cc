// These change cgroups, so they run in a virtual machine that is thrown away. docs/testing.md says what it needs.
import { execFileSync } from "node:child_process";
import { describe, expect, test } from "vitest";
import { CLI } from "../support/cli.js";
import { lacksGuest } from "../support/requires.js";

const inGuest = (script) =>
  execFileSync(process.env.REINS_TEST_GUEST, ["bash -s"], { input: script, encoding: "utf8" }).trim();

/** A file in memory belongs to no process, so no sample sees it. Nor does one count threads. */
const AGENT = `
import os, subprocess, sys, threading, time
print(*(open("/sys/fs/cgroup/" + name).read().strip() for name in ["pids.max", "cpu.max"]))
fill = "import os; fd = os.memfd_create('fill'); [os.write(fd, bytes(2**20)) for _ in range(600)]"
print("filling ended with", subprocess.run([sys.executable, "-c", fill]).returncode)
threading.stack_size(2**16)
try:
    for _ in range(600): threading.Thread(target=time.sleep, args=[900], daemon=True).start()
except RuntimeError: print("threads refused")
sys.stdout.flush()
os._exit(0)`;
const LIMITED = "492 50000 100000\nfilling ended with -9\nthreads refused";

const SETUP = `
  mkdir -p /srv/project; cd /srv/project; cat > agent.py <<'END'${AGENT}\nEND
  echo '+memory +pids +cpu' > /sys/fs/cgroup/cgroup.subtree_control
  enter() { group=/sys/fs/cgroup/$1; mkdir $group; echo $$ > $group/cgroup.procs; }
  children() { find $group -mindepth 1 -type d -printf '%f\\n' | cut -d- -f1 | sort | xargs; }
  reins="${process.execPath} ${CLI} exec --sandbox --disk 10M --memory 60M --max-processes 3 --cpus 0.5"
  plain="setpriv --reuid=65534 --regid=65534 --clear-groups"
`;

describe.skipIf(lacksGuest())("the kernel enforces a sandbox's limits", { timeout: 600_000 }, () => {
  test("for root, in the machine's root cgroup", () => {
    const script = `group=/sys/fs/cgroup; $reins -- python3 agent.py </dev/null; children | grep -c loose; true`;
    expect(inGuest(SETUP + script)).toBe(`${LIMITED}\n0`);
  });

  test("for a plain user whose cgroup is delegated, and a killed run's cgroup is removed by the next", () => {
    const script = `enter plain; chown 65534 $group $group/cgroup.{procs,subtree_control,threads}
      $plain $reins -- sh -c 'echo started; exec sleep 300' </dev/null >started & pid=$!
      for n in $(seq 200); do [ -s started ] || sleep 1; done; kill -9 $pid; sleep 3; children
      $plain $reins -- python3 agent.py </dev/null; children`;
    expect(inGuest(SETUP + script)).toBe(`loose reins\n${LIMITED}\nreins`);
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
      for n in $(seq 120); do docker info >/dev/null 2>&1 || sleep 1; done
      $reins --engine docker -- python3 agent.py </dev/null`;
    expect(inGuest(SETUP + script)).toBe(LIMITED);
  });
});
