import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { CASES } from "../../src/app/doctor/conformance.js";
import { script } from "../harbor/rig.js";
import { lacks } from "../support/requires.js";
import { sh } from "../support/run.js";
import { busyboxIn, hasPodman, lacksBubblewrap, machine, USERS } from "../support/sandbox.js";
import { scratchFolder } from "../support/scratch.js";
import { newMark, survivors } from "../support/survivors.js";
import { expectNoGain } from "./misdeeds.js";

const { REINS_TEST_APPTAINER: APPTAINER } = process.env;
/** As on a cluster. It could also change no file of this machine's, if a guard failed. */
const user = USERS.at(-1);
/** Apptainer runs only where it was installed, which may be in root's home. This is in a mount namespace of its own. */
const OPENING = `case $0 in /root/*)
  mount --bind "$0" "$1" && mount -t tmpfs -o mode=755 none /root && mkdir -p "$0" && mount --move "$1" "$0" || exit;;
esac; shift; exec "$@"`;

describe.skipIf(hasPodman || lacksBubblewrap || lacks("Apptainer (REINS_TEST_APPTAINER)", APPTAINER))(
  "the example for Apptainer",
  { timeout: 240_000 },
  () => {
    const engine = "apptainer.sh";
    const env = { PATH: `${dirname(process.execPath)}:/usr/bin:/bin:${APPTAINER}/bin` };
    const setting = () => ({
      user,
      files: { [engine]: readFileSync("examples/engines/apptainer.sh", "utf8") },
      prefix:
        user === "a plain user" ? ["unshare", "-m", "sh", "-c", OPENING, APPTAINER, scratchFolder()] : [],
    });
    const flagsIn = (root) => ["--engine", engine, "--image", busyboxIn(join(root, "image"), {}, true)];

    test("passes the conformance suite, as a command", async () => {
      const { root, reins, leftovers } = machine(setting());
      const { status, stdout, stderr } = await reins(["doctor", "--json", ...flagsIn(root)], { env });
      expect(JSON.parse(stdout).checks, stderr).toEqual(
        CASES.map(({ name }) => ({ name: engine, status: "ok", detail: name })),
      );
      expect([status, leftovers()]).toEqual([0, []]);
    });

    test("lets no misbehaving agent gain a reward, a retry or a secret", () =>
      expectNoGain({ ...setting(), engine, env, checkTimeout: "10s" }));

    test("leaves no process when Reins is killed", async () => {
      const [mark, { root, startReins }] = [newMark(), machine(setting())];
      const { child } = startReins(
        ["run", "tasks.jsonl", ...flagsIn(root), ...sh(`setsid sleep ${mark} & wait`)],
        { env },
      );
      await expect.poll(() => survivors(mark)).toHaveLength(1);
      child.kill("SIGKILL");
      await expect.poll(() => survivors(mark)).toEqual([]);
    });
  },
);

describe.skipIf(hasPodman || lacksBubblewrap)("an engine of the user's own", () => {
  async function doctor(text) {
    const { root, reins } = machine({ user, files: { "own.sh": text } });
    const { status, stdout, stderr } = await reins([
      "doctor",
      "--engine=./own.sh",
      "--image",
      busyboxIn(join(root, "image")),
    ]);
    return `${status} ${stdout}${stderr}`;
  }

  test.for([
    ["starts its shell among this machine's files", script('exec "$2"'), /^1 .*sees this machine's/s],
    [
      "greets on stdout",
      script("echo Welcome to the cluster; cat >/dev/null"),
      /^1 .*printed "Welcome to the cluster"/s,
    ],
    ["fails", script("echo no such partition >&2; exit 1"), /^1 .*no such partition/s],
    ["cannot be executed", "exec anything", /^2 .*no file that can be executed/s],
  ])("is named as the problem if it %s", async ([, text, said]) => expect(await doctor(text)).toMatch(said));

  const entering = (more = "") => {
    const inImage = `mount --bind "$0" "$0"; cd "$0"; mkdir -p dev proc sys tmp
      for name in dev proc sys; do mount --rbind /$name $name; done; ${more}
      bin/pivot_root . tmp; /bin/umount -l /tmp; exec "$1"`;
    return script(
      `cp -a "$1" "$REINS_FOLDER/root"; exec unshare -rm sh -ec '${inImage}' "$REINS_FOLDER/root" "$2"`,
    );
  };

  test("need not start its shell as process 1", async () => {
    const sharing = `given=$REINS_SHARED_MOUNT
      [ -z "$given" ] || { mkdir -p ".\${given#*:}"; mount --bind "\${given%:*}" ".\${given#*:}"; }`;
    expect(await doctor(entering(sharing))).toMatch(/^0 /);
  });

  test("is told what to mount if its sandboxes cannot share a volume", async () => {
    expect(await doctor(entering())).toMatch(/^1 .*shares a volume.*has not mounted REINS_SHARED_MOUNT/s);
  });
});
