import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { describe, expect, test } from "vitest";
import { startModelServer } from "../support/model-server.js";
import { lacks } from "../support/requires.js";
import { hasPodman, machine, USERS, writeFiles } from "../support/sandbox.js";
import { scratchFolder } from "../support/scratch.js";
import { benchmark, rewardIf, script } from "./rig.js";

/** A tar of Debian with Python, which stands in for the images that tasks name. */
const DEBIAN = process.env.REINS_TEST_DEBIAN;
const lacksDebian = lacks("a Debian image (REINS_TEST_DEBIAN)", DEBIAN);

describe.skipIf(!hasPodman || lacksDebian).each(["bubblewrap", "podman"])(
  "on %s",
  { timeout: 240_000 },
  (engine) => {
    test("an image is built once, and a failed build fails only its own task", async () => {
      const built = {
        "task.toml": "",
        "environment/Dockerfile": `FROM scratch\nCOPY root /\nENV PATH=/bin\nWORKDIR /app\nENTRYPOINT ["sh", "-c", "(sleep 1; touch /started) & exec \\"$@\\"", "sh"]\nHEALTHCHECK CMD test -e /started\n# ${engine}`,
        "tests/test.sh": rewardIf("[ -e done ] && [ -e /started ]"),
      };
      const { run, root, folder } = benchmark(
        { bad: { "environment/Dockerfile": "FROM scratch\nCOPY absent /" }, good: built, twin: built },
        { engine },
      );
      for (const name of ["good", "twin"])
        execFileSync("cp", ["-a", join(root, "image"), join(folder, `tasks/${name}/environment/root`)]);
      const args = ["tasks", "--oracle", "--engine", engine, "--samples", "3", "--max-faults", "2"];
      const { rows, stderr } = await run(args);
      expect(
        rows.map((row) => [row.reason, row.reward]),
        stderr,
      ).toEqual([...Array(3).fill(["image_failed", null]), ...Array(6).fill([null, 1])]);
      expect(stderr.match(/(good|twin).*building/g)).toHaveLength(1);
      expect(readFileSync(/log is (\S+)\)/.exec(rows[0].error)[1], "utf8")).toContain("COPY absent");
      expect((await run([...args, "--where", "name=good"])).stderr).not.toContain("building");
    });

    test("the example's tasks are sound", async () => {
      execFileSync("podman", ["import", "-q", DEBIAN, "docker.io/library/python:3.12-slim"]);
      const { status, stdout, stderr } = await machine({ engine }).reins([
        "validate",
        resolve("examples/harbor/tasks"),
        "--engine",
        engine,
      ]);
      expect([status, stdout], stderr).toEqual([0, "Sound: 5 of 5 tasks.\n"]);
    });
  },
);

describe.skipIf(lacksDebian).each(USERS)("as %s", { timeout: 240_000 }, (user) => {
  test("a verifier installs a package with apt, whose files belong to another user", async () => {
    const repository = scratchFolder();
    writeFiles(repository, {
      "grader/DEBIAN/control":
        "Package: grader\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: grades\n",
      "grader/DEBIAN/postinst": script("set -e; chown daemon:daemon /usr/bin/grader; su daemon -s /bin/true"),
      "grader/usr/bin/grader": script("test -e /app/done"),
    });
    const index =
      'dpkg-deb -b grader grader.deb >&2; dpkg-deb -f grader.deb; echo "Filename: ./grader.deb"; echo "Size: $(wc -c < grader.deb)"; echo "SHA256: $(sha256sum < grader.deb | cut -c-64)"';
    const files = {
      Packages: execFileSync("sh", ["-c", index], { cwd: repository, stdio: "pipe" }),
      "grader.deb": readFileSync(join(repository, "grader.deb")),
    };
    const server = await startModelServer(({ path }, response) => {
      const file = files[path.split("/").at(-1)];
      response.writeHead(file ? 200 : 404).end(file);
    });
    const install = `echo "deb [trusted=yes] ${server.origin} ./" > /etc/apt/sources.list; rm -f /etc/apt/sources.list.d/*; apt-get update >&2 && apt-get install -y grader >&2`;
    const { run, root, leftovers } = benchmark(
      {
        a: {
          "task.toml": `[environment]\nworkdir = "/app"\nnetwork_mode = "allowlist"\nallowed_hosts = ["${new URL(server.origin).host}"]`,
          "tests/test.sh": rewardIf(`${install} && grader`),
        },
      },
      { user },
    );
    execFileSync("cp", [DEBIAN, join(root, "debian.tar")]);
    const { rows, stderr } = await run(["tasks", "--oracle", "--image", join(root, "debian.tar")]);
    expect([rows, leftovers()], stderr + rows[0]?.check_tail).toMatchObject([[{ reward: 1 }], []]);
  });

  test.runIf(user === "a plain user" && !hasPodman)("with one mapped user, no task is run", async () => {
    const { run, root, image } = benchmark({ a: {} }, { user });
    writeFiles(root, { ids: "" });
    expect(await run(["tasks", "--oracle", ...image])).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("usermod --add-subuids"),
    });
    expect((await run(["tasks.jsonl", ...image, "--", "id", "-u"])).rows).toMatchObject([{ output: "0\n" }]);
  });
});
