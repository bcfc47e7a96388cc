// answers.json is what Docker printed. record.ts writes it again.
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { benchmark, script } from "../../harbor/rig.js";
import { ENGINES, hasPodman, layoutOf, USERS } from "../../support/sandbox.js";
import { scratchFolder } from "../../support/scratch.js";
import DOCKER from "./answers.json" with { type: "json" };
import { answersIn, IMAGE_USERS, probeImageIn, SCRIPT, SETTINGS } from "./probes.js";

/** What Reins prints in place of Docker's answer, by the words with which the manual begins its reason. */
const DIFFERENCES = {
  "A stage is not process 1": { all: { "its pid": "later" } },
  "`/dev/shm` holds": { all: { "size of /dev/shm": "256" } },
  "`/dev` is read-only": { root: { "writes to /dev": "no" } },
  "Root cannot make devices": {
    root: {
      capabilities: "00000000a00405fb",
      "makes a device": "no",
      "raw socket": "Operation not permitted",
    },
  },
  "On podman, `/` has": {
    podman: { "owners in the image": DOCKER.root["owners in the image"].replace("755", "555") },
  },
  "On bubblewrap, set-id programs": {
    bubblewrap: { "no new privileges": "1" },
    "ada on bubblewrap": { "set-id programs": "1000 1000" },
  },
};

function expected(engine, user) {
  const cases = ["all", user, engine, `${user} on ${engine}`];
  const own = Object.values(DIFFERENCES).flatMap((byCase) => cases.map((name) => byCase[name]));
  return Object.assign({}, DOCKER[user], ...own);
}

// Only root can make the image, and the probes name x64's system calls.
describe.runIf(USERS.includes("root") && process.arch === "x64").each(ENGINES)("on %s", (engine) => {
  const cases = USERS.flatMap((owner) => IMAGE_USERS.map((user) => [owner, user]));

  test.for(cases)(
    "started by %s, an image's %s finds the machine that Docker gives",
    async ([owner, user]) => {
      const { run, reins, root } = benchmark(
        { probes: { "solution/solve.sh": script(`unset DEBIAN_FRONTEND\n${SCRIPT}`) } },
        { user: owner },
      );
      const tar = probeImageIn(scratchFolder());
      const image = ["--image", layoutOf(join(root, "layout"), [tar], { ...SETTINGS, User: user })];
      const { stdout, stderr } = await reins(["exec", ...image, "--", "sh", "-c", 'eval "$(cat)"'], {
        input: SCRIPT,
      });
      expect(answersIn(stdout), stderr).toEqual(expected(engine, user));
      const { rows } = await run(["tasks", ...image, "--oracle"]);
      expect(answersIn(rows[0].output)).toEqual(expected(engine, user));
    },
  );
});

test.runIf(hasPodman && USERS.includes("root"))(
  "an image whose plain user has sudo goes to podman by itself",
  async () => {
    const sudoing = { "solution/solve.sh": script('[ "$(sudo)" = "0 0" ] && touch done') };
    const { run, reins, root } = benchmark(
      { plain: { ...sudoing, "task.toml": '[agent]\nuser = "ada"' }, root: { ...sudoing, "task.toml": "" } },
      { engine: "bubblewrap", tasks: [{ image: "ada" }] },
    );
    const sudo = join(scratchFolder(), "usr/bin/sudo");
    mkdirSync(dirname(sudo), { recursive: true });
    symlinkSync("/bin/set-id", sudo);
    const layers = [
      probeImageIn(scratchFolder()),
      execFileSync("tar", ["-c", "-C", join(sudo, "../../.."), "usr"]),
    ];
    const [ofRoot, ofAda] = IMAGE_USERS.map((User) =>
      layoutOf(join(root, User), layers, { ...SETTINGS, User }),
    );
    const { rows, stderr } = await run(["tasks", "--image", ofRoot, "--oracle"]);
    expect(rows, stderr).toMatchObject([
      { score: 1, sandbox: { engine: "podman" } },
      { score: 1, sandbox: { engine: "bubblewrap" } },
    ]);
    expect((await reins(["exec", "--image", ofAda, "--", "sh", "-c", "sudo"])).stdout).toBe("0 0\n");
    expect(
      (await run(["tasks.jsonl", "--image", `${root}/{{image}}`, "--", "sh", "-c", "sudo"])).rows,
    ).toMatchObject([{ output: "0 0\n" }]);
  },
);

test("the manual gives the reason for each difference", () => {
  const manual = readFileSync("docs/sandboxes.md", "utf8");
  expect(Object.keys(DIFFERENCES).filter((words) => !manual.includes(`| ${words}`))).toEqual([]);
});
