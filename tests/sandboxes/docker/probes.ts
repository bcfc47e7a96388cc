// biome-ignore-all lint/suspicious/noTemplateCurlyInString: they are shell code
// Shell lines that must print in a sandbox what they print under `docker run`, and the image that they run in.
import { execFileSync } from "node:child_process";
import { chmodSync, chownSync, copyFileSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { busyboxIn, tarOf } from "../../support/sandbox.js";

const status = (field) => `awk '/^${field}:/ { print $2 }' /proc/self/status`;
const works = (line) => `(${line}) >/dev/null 2>&1 && echo yes || echo no`;

/** The numbers of system calls are x64's. None of these calls changes anything outside its process. */
export const PROBES = {
  user: "id -u; id -un",
  groups: "id -G | tr ' ' '\\n' | sort -nu",
  umask: "umask",
  su: works("su ada -c true </dev/null"),
  chown: works("touch /tmp/given; chown 1234:1234 /tmp/given"),
  "another's file": works("cat /etc/closed"),
  "owner of a new file": "touch /tmp/new; stat -c '%u %g %a' /tmp/new",
  "owners in the image": "stat -c '%n %u %g %a' / /app /root /home/ada /etc/closed",
  "time in the image": "stat -c %Y /etc/closed",
  "working folder": `stat -c %U .; ${works("touch made")}`,
  "writes to the root": works("touch /made"),
  "edits a file of the image": works("echo >> /app/seed"),
  "renames a folder of the image": works("mv /app/old /app/new; cat /app/new/file"),
  "hard link": works("ln /app/seed /app/linked"),
  "link from /tmp": works("touch /tmp/linked; ln /tmp/linked /app/from-tmp"),
  capabilities: status("CapEff"),
  home: "echo $HOME ~",
  "home's files": "cat ~/.profile",
  "writes to its home": works("mkdir -p ~/.local/bin"),
  "login shell": "sh -lc 'echo $FROM_PROFILE'",
  PATH: "echo $PATH",
  "the image's variables": 'echo "$WORD"',
  "no other variables": "env | cut -d= -f1 | grep -Ev '^(REINS_|AGL_|OLDPWD|_$)' | sort",
  HOSTNAME: works('[ "$HOSTNAME" = "$(hostname)" ] && env | grep ^HOSTNAME='),
  "/tmp": "stat -c '%u %a' /tmp; cat /tmp/seed",
  "runs from /tmp": "cp /bin/probe /tmp/probe; /tmp/probe thread",
  "/var/tmp": works("touch /var/tmp/made"),
  "/run": "cat /run/seed",
  "/sys": "stat -fc %T /sys; [ -s /sys/devices/system/cpu/online ] && cat /sys/class/net/lo/mtu",
  "/sys is read-only": "awk '$2 == \"/sys\" { mode = substr($4, 1, 2) } END { print mode }' /proc/mounts",
  "/sys/firmware": "ls /sys/firmware 2>/dev/null | wc -l",
  "/proc/sys is read-only": works("exec 3>> /proc/sys/kernel/domainname"),
  "the kernel's secrets":
    "for name in kcore keys timer_list; do head -c 1 /proc/$name; done 2>/dev/null | wc -c",
  "/etc/mtab": works("grep ' /proc ' /etc/mtab"),
  "/.dockerenv": works("[ -e /.dockerenv ]"),
  devices: "cd /dev; stat -Lc '%n %t:%T %a' null zero full random urandom tty ptmx",
  "links in /dev": "cd /dev; for name in fd stdin stdout stderr; do readlink $name; done",
  "no disks": "find /dev -type b | wc -l",
  "/dev/full": works("echo > /dev/full"),
  "/dev/stdout": "echo out > /dev/stdout",
  "/dev/shm": `stat -c %a /dev/shm; ${works("touch /dev/shm/made")}`,
  "size of /dev/shm": "df -m /dev/shm | awk 'END { print $2 }'",
  "/dev/mqueue": "stat -fc %t /dev/mqueue",
  "writes to /dev": works("ln -s null /dev/made"),
  "makes a device": works("mknod /tmp/null c 1 3"),
  "makes a pipe": works("mkfifo /tmp/pipe"),
  terminal: `probe terminal; ${works("tty")}`,
  "port 80": "probe bind 80",
  "port 8080": "probe bind 8080",
  "its own server":
    "httpd -p 8081 -h /app; for host in localhost 127.0.0.1 0.0.0.0 $(hostname); do wget -qO- $host:8081/seed | head -1; done",
  "ping socket": "probe call 41 2 2 1",
  "raw socket": "probe call 41 2 3 1",
  localhost: "awk '/localhost/ && $1 == \"127.0.0.1\" { print $2; exit }' /etc/hosts",
  "the image's /etc/hosts": "grep -c stale /etc/hosts",
  "edits /etc/hosts": works("echo 127.0.0.1 mine >> /etc/hosts"),
  "/etc/hostname": works('[ "$(cat /etc/hostname)" = "$(hostname)" ]'),
  "sets its name": works('hostname "$(hostname)"'),
  "blocked signals": status("SigBlk"),
  "ignored signals": `${status("SigIgn")} | sed 's/[04]$/0/'`,
  "ends a child": "sleep 9 & kill $!; wait $! 2>/dev/null; echo $?",
  "broken pipe": "(yes; echo $? > /tmp/status) | head -1; cat /tmp/status",
  "sees its daemon":
    "(setsid sleep 9 >/dev/null 2>&1 &); until pidof sleep >/dev/null; do :; done; echo seen",
  "its pid": "[ $$ = 1 ] && echo first || echo later",
  "raises its priority": works("renice -n -1 -p $$"),
  "set-id programs": "set-id",
  "no new privileges": status("NoNewPrivs"),
  filter: status("Seccomp"),
  threads: "probe thread",
  chroot: works("chroot / true"),
  mount: works("mount -t tmpfs none /app/old"),
  "user namespace": "probe call 272 0x10000000",
  "user namespace, by clone": "probe call 56 0x10000200",
  "user namespace, by a 32-bit call": "probe call32 310 0x10000000",
  "32-bit calls": "probe call32 20",
  clone3: "probe call 435",
  keyctl: "probe call 250 0 -3",
  bpf: "probe call 321 -1",
  perf_event_open: "probe call 298",
  userfaultfd: "probe call 323 1",
  ptrace: "probe call 101 0",
  personality: "probe call 135 8; probe call 135 0x40000",
};

/** It prints a line for each probe. */
export const SCRIPT = Object.values(PROBES)
  .map((line) => `echo $( (cd /app; ${line}) 2>&1 | tr '*' x)`)
  .join("\n");

export const answersIn = (output) =>
  Object.fromEntries(Object.keys(PROBES).map((name, at) => [name, output.split("\n")[at]]));

export const SETTINGS = { Env: ["PATH=/usr/bin:/bin", "WORD=a b=c"], WorkingDir: "/app" };
export const IMAGE_USERS = ["root", "ada"];

/** A tar of its root. It takes root to make. */
export function probeImageIn(root) {
  busyboxIn(root, {
    "etc/group": "root:x:0:\nada:x:1000:\nstaff:x:50:ada\n",
    "etc/hosts": "127.0.0.9 stale\n",
    "etc/closed": "",
    "root/.profile": "export FROM_PROFILE=root",
    "home/ada/.profile": "export FROM_PROFILE=ada",
    ...Object.fromEntries(["tmp", "var/tmp", "run", "app"].map((path) => [`${path}/seed`, "seed\n"])),
    "app/old/file": "",
  });
  const at = (path) => join(root, path);
  const source = join(import.meta.dirname, "probe.c");
  execFileSync("cc", ["-static", "-pthread", "-D_GNU_SOURCE", source, "-o", at("bin/probe")]);
  copyFileSync(at("bin/probe"), at("bin/set-id"));
  execFileSync("chown", ["-R", "1000:1000", at("app"), at("home/ada")]);
  chownSync(at("etc/closed"), 7, 7);
  utimesSync(at("etc/closed"), 1000, 1000);
  const modes = { tmp: 0o1777, "var/tmp": 0o1777, root: 0o700, "etc/closed": 0o600, "bin/set-id": 0o6755 };
  for (const [path, mode] of Object.entries(modes)) chmodSync(at(path), mode);
  return tarOf(root, "--numeric-owner");
}
