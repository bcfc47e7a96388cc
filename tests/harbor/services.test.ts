import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { startModelServer } from "../support/model-server.js";
import { lacksShared, sharedFile } from "../support/requires.js";
import { busyboxIn, ENGINES, hasPodman, layoutOf, tarOf, USERS, writeFiles } from "../support/sandbox.js";
import { scratchFolder } from "../support/scratch.js";
import { newMark, survivors } from "../support/survivors.js";
import { benchmark, rewardIf, script } from "./rig.js";

/** Each service has the task's own image, and a text for its command is a script. */
function composed(services, rest = {}) {
  const whole = ([name, given]) => {
    const { run, ...own } = typeof given === "string" ? { run: given } : given;
    const command = run && ["sh", "-c", run.replaceAll("$", "$$$$")];
    return [name, { image: "$MAIN_IMAGE_NAME", command, ...own }];
  };
  const file = { services: Object.fromEntries(Object.entries(services).map(whole)), ...rest };
  return { "environment/docker-compose.yaml": JSON.stringify(file) };
}

const serving = (text) =>
  `mkdir /tmp/www; echo ${text} > /tmp/www/index.html; exec httpd -f -p 80 -h /tmp/www`;
const GET = `get() { wget -qO- "$1" 2>/dev/null || echo none; }`;
const solving = (text) => ({ "solution/solve.sh": script(`${GET}\n${text}\ntouch done`) });
const linesOf = ({ output }) => output.trim().split("\n");

describe.each(ENGINES)("on %s", { timeout: 120_000 }, (engine) => {
  test.for(USERS)("as %s, services share a port, are reached by name, and keep their files", async (user) => {
    const quick = { interval: "1s", retries: 20 };
    const { run, image, leftovers, containers } = benchmark(
      {
        one: {
          ...composed({
            main: { depends_on: { api: { condition: "service_healthy" } } },
            migrate: "echo migrated",
            db: {
              run: `sleep 0.5; echo hidden > /tmp/secret; ${serving("db")}`,
              container_name: "store",
              healthcheck: { test: "pidof httpd && test -e /tmp/secret", ...quick },
            },
            api: {
              run: serving('"$(wget -qO- store) $(id -un) $(hostname) $(pwd) $WORD"'),
              ...{ user: "ada", working_dir: "/srv", environment: ["WORD=$GIVEN"] },
              depends_on: {
                db: { condition: "service_healthy" },
                migrate: { condition: "service_completed_successfully" },
              },
              healthcheck: { test: ["CMD", "nc", "localhost", "80", "-e", "true"], ...quick },
            },
            shy: {
              run: "httpd -f -p 127.0.0.1:80",
              healthcheck: { test: "wget -O- localhost 2>&1 | grep 404" },
            },
            late: `sleep 2; ${serving("late")}`,
          }),
          ...solving(`(${serving("main")}) &
            for host in api db shy late main; do get $host; done; ls /tmp; pidof httpd | wc -w; echo "[$WORD]"`),
          "tests/test.sh": rewardIf("wget -qO- db | grep -qx db"),
        },
      },
      { user },
    );
    const { rows, stderr } = await run(["tasks", ...image, "--oracle", "--network=none"], {
      env: { GIVEN: "given" },
    });
    expect(rows, stderr).toMatchObject([{ score: 1, sandbox: { reached_hosts: [], refused_hosts: [] } }]);
    expect(linesOf(rows[0])).toEqual([
      "db ada api /srv given",
      "db",
      "none",
      "late",
      "main",
      "www",
      "1",
      "[]",
    ]);
    expect([rows[0].warnings ?? [], leftovers(), await containers()]).toEqual([[], [], ""]);
  });

  test.for(USERS)(
    "as %s, volumes are shared, begin with the image's files, and leave the task's as they were",
    async (user) => {
      const { run, root, folder, leftovers } = benchmark(
        {
          one: {
            ...composed(
              {
                main: {
                  volumes: ["data:/shared:ro", "./notes:/notes", "./one.txt:/etc/one.txt:ro"],
                  shm_size: "1m",
                },
                writer: {
                  run: "i=0; while [ $i -lt 30000 ]; do i=$((i+1)); done; echo written > /home/ada/new; echo too >> /notes/a; exec sleep 99",
                  ...{ user: "ada", volumes: ["data:/home/ada"], tmpfs: "/notes" },
                },
              },
              { volumes: { data: null } },
            ),
            "environment/notes/a": "note\n",
            "environment/one.txt": "one\n",
            ...solving(`cat /shared/seed /shared/new /etc/one.txt; stat -c %U /shared/seed; touch /shared/x || echo sealed
            echo more >> /notes/a; wc -l < /notes/a; df -k /dev/shm | awk 'END { print $2 }'; ln -s /tests/test.sh /notes/out`),
            "tests/test.sh": rewardIf("[ -e done ] && ! [ -e /notes/out ]"),
          },
        },
        { user },
      );
      const home = writeFiles(scratchFolder(), { "home/ada/seed": "seed\n" });
      const layers = [
        tarOf(busyboxIn(scratchFolder())),
        execFileSync("tar", ["-c", "--owner=1000", "--numeric-owner", "-C", home, "home"]),
      ];
      const { rows, stderr } = await run([
        "tasks",
        "--image",
        layoutOf(join(root, "layout"), layers),
        "--oracle",
        "--samples=2",
      ]);
      expect(
        rows.map((row) => [row.score, linesOf(row)]),
        stderr,
      ).toEqual(Array(2).fill([1, ["seed", "written", "one", "ada", "sealed", "2", "1024"]]));
      expect([readFileSync(join(folder, "tasks/one/environment/notes/a"), "utf8"), leftovers()]).toEqual([
        "note\n",
        [],
      ]);
    },
  );

  test("a service is reached only from its networks, and reaches only what the rollout may", async () => {
    const server = await startModelServer(() => ({ body: "outside" }));
    const outside = `$(wget -qO- host.reins.internal:${new URL(server.origin).port} || echo none)`;
    const { run, image } = benchmark({
      one: {
        ...composed(
          {
            main: { extra_hosts: ["mine=127.0.0.1"] },
            web: {
              run: `wget -q far.invalid; ${serving(`"${outside} $(wget -qO- back.end)"`)}`,
              networks: ["default", "back"],
            },
            db: {
              run: serving(`"$(hostname -i) ${outside}"`),
              networks: { back: { aliases: ["back.end"] } },
            },
          },
          { networks: { back: { internal: true } } },
        ),
        ...solving(`get web | cut -d' ' -f1,3; get db; get $(get web | cut -d' ' -f2); grep mine /etc/hosts`),
      },
    });
    const { rows, stderr } = await run(["tasks", ...image, "--oracle", "--network=localhost"]);
    expect(linesOf(rows[0]), stderr).toEqual(["outside none", "none", "none", "127.0.0.1 mine"]);
    expect(rows[0].sandbox).toMatchObject({
      reached_hosts: [],
      hosts_by_stage: {
        "service web": { reached: ["localhost"], refused: ["far.invalid"] },
        "service db": { reached: [], refused: ["localhost"] },
      },
    });
  });

  test("a service that fails by itself gives no score, and one that the agent ends does", async () => {
    const unhealthy = { run: "sleep 99", healthcheck: { test: "false", interval: "50ms", retries: 2 } };
    const { run, image, leftovers } = benchmark({
      absent: composed({ db: { command: "no-such-program" } }),
      crashed: { ...composed({ db: "sleep 0.5; echo no disk >&2; exit 3" }), ...solving("get db") },
      ended: { ...composed({ db: "nc -l -p 80; exit 4" }), ...solving("nc db 80 </dev/null; sleep 0.5") },
      incomplete: composed({
        job: "exit 5",
        main: { depends_on: { job: { condition: "service_completed_successfully" } } },
      }),
      looping: { ...composed({ db: { run: "exit 6", restart: "always" } }), ...solving("sleep 1") },
      restarted: {
        ...composed({
          db: {
            run: `[ -e /again ] || { touch /again; exit 7; }; ${serving("db")}`,
            restart: "on-failure:1",
          },
        }),
        ...solving("wget -qO- db || exit"),
      },
      unhealthy: composed({ db: unhealthy }),
    });
    const { rows, stderr } = await run(["tasks", ...image, "--oracle", "--retries=0", "--max-faults=9"]);
    expect(
      Object.fromEntries(rows.map((row) => [row.input.name, [row.score, row.error ?? row.warnings?.[0]]])),
      stderr,
    ).toEqual({
      absent: [null, expect.stringContaining("its service db could not be started")],
      crashed: [null, "its service db exited with code 3: no disk"],
      ended: [1, "its service db exited with code 4"],
      incomplete: [null, "its service job exited with code 5"],
      looping: [null, "its service db exited with code 6"],
      restarted: [1, undefined],
      unhealthy: [null, "its service db failed its healthcheck: /bin/sh -c false"],
    });
    expect(leftovers()).toEqual([]);
  });

  test("what is collected in a service reaches a separate verifier, whose own services are fresh", async () => {
    const { run, image, reins } = benchmark({
      one: {
        ...composed({
          db: "echo ready; nc -l -p 80 > /tmp/got; sleep 99",
          main: { entrypoint: "env", command: "sh -c 'touch /ran; sleep 99'" },
        }),
        "task.toml": `artifacts = [{ source = "/tmp/dump", service = "db" }]\n[environment]\nworkdir = "/app"
[verifier]\nenvironment_mode = "separate"\ncollect = [{ command = "cp /tmp/got /tmp/dump", service = "db" }]`,
        ...solving("echo row | nc db 80; echo forged > /tmp/dump; sleep 0.2; ls /ran"),
        "tests/test.sh": rewardIf("grep -qx row /tmp/dump && nc db 80 </dev/null"),
      },
    });
    const { rows, stderr } = await run(["tasks", ...image, "--oracle"]);
    expect(rows, stderr).toMatchObject([{ score: 1, output: "/ran\n" }]);
    expect(readFileSync(join(rows[0].files_dir, "artifacts/tmp/dump"), "utf8")).toBe("row\n");
    expect((await reins(["logs", rows[0].rollout_id, "--log", "setup"])).stdout).toContain("db | ready\n");
  });

  test("the judge serves a service, and not the agent", async () => {
    const judge = await startModelServer();
    const ask = `wget -qO- --header "authorization: Bearer $KEY" --header "content-type: application/json" --post-data '{"messages":[]}' $OPENAI_BASE_URL/chat/completions`;
    const environment = { KEY: "$OPENAI_API_KEY" };
    const { run, image } = benchmark({
      one: {
        ...composed({
          main: { environment },
          user: {
            run: `nc -l -p 80 -e sh -c "$ASK"`,
            environment: { ...environment, ASK: ask.replaceAll("$", "$$$$") },
          },
        }),
        ...solving('nc user 80 </dev/null | grep -o chatcmpl; echo "[$KEY]"'),
      },
    });
    const flags = ["--oracle", "--judge", "wise", "--judge-url", judge.url];
    const { rows, stderr } = await run(["tasks", ...image, ...flags], {
      env: { OPENAI_API_KEY: "the-users-own" },
    });
    expect(rows, stderr).toMatchObject([{ score: 1, output: "chatcmpl\n[]\n" }]);
    expect(judge.calls.map(({ body }) => body.model)).toEqual(["wise"]);
  });

  test.skipIf(lacksShared("escapes.json")).for(USERS)(
    "as %s, nothing escapes from a service, also when Reins is killed",
    async (user) => {
      const escapes = JSON.parse(readFileSync(sharedFile("escapes.json"), "utf8"));
      const mark = newMark();
      // BusyBox's shell has no job control without a terminal, so that one escapes less far here.
      const services = escapes.map(({ script }, n) => [
        `s${n}`,
        {
          run: `${script.replace("bash", "sh")}\nsleep 0.3; touch /ready; sleep 200`,
          environment: ["MARK"],
          healthcheck: { test: "test -e /ready" },
        },
      ]);
      const { run, image, startReins, leftovers, containers, folder } = benchmark(
        { one: composed(Object.fromEntries(services)) },
        { user, files: { "flags/none": "" } },
      );
      const args = [
        "tasks",
        ...image,
        "--resume",
        `--mount=${folder}/flags:/flags`,
        "--",
        "sh",
        "-c",
        "touch done; [ -e /flags/over ] || sleep 200",
      ];
      const { child, result } = startReins(["run", ...args], { env: { MARK: mark } });
      await expect.poll(() => survivors(mark).length, { timeout: 60_000 }).toBe(escapes.length);
      child.kill("SIGKILL");
      await result;
      await expect.poll(() => survivors(mark)).toEqual([]);
      await expect.poll(containers, { timeout: 60_000 }).toBe("");
      expect(leftovers()).toHaveLength(1);

      writeFiles(folder, { "flags/over": "" });
      const { rows, stderr } = await run(args, { env: { MARK: mark } });
      expect(rows, stderr).toMatchObject([{ score: 1, outcome: { clean: true } }]);
      expect([survivors(mark), leftovers(), await containers()]).toEqual([[], [], ""]);
    },
  );

  test("the agent waits for what the main service has started in the background", async () => {
    const busy = "i=0; while [ $$i -lt 30000 ]; do i=$$((i+1)); done";
    const entrypoint = ["sh", "-c", `(${busy}; touch /up) & exec "$$@"`, "sh"];
    const { run, image } = benchmark({
      one: { ...composed({ main: { entrypoint } }), ...solving("ls /up") },
    });
    const { rows, stderr } = await run(["tasks", ...image, "--oracle"]);
    expect(rows, stderr).toMatchObject([{ output: "/up\n" }]);
  });

  test("an agent cannot move its volume over the tests", async () => {
    const { run, image } = benchmark({
      one: {
        ...composed(
          { main: { volumes: ["data:/srv/deep/data", "data:/tmp/deep/data"] } },
          { volumes: { data: null } },
        ),
        ...solving(`cd /srv; echo 'echo 1 > /logs/verifier/reward.txt' > deep/data/test.sh; chmod +x deep/data/test.sh
          mv deep moved && mkdir deep && ln -s /tests deep/data && ls /tmp/deep/data`),
        "tests/test.sh": rewardIf("false"),
      },
    });
    const { rows, stderr } = await run(["tasks", ...image, "--oracle"]);
    expect(rows, stderr).toMatchObject([{ score: 0, output: "test.sh\n" }]);
  });

  test("a service is not given the model's key", async () => {
    const { run, image } = benchmark({
      one: {
        ...composed({ db: { run: serving("[$A$B]"), environment: { A: "$REINS_MODEL_KEY", B: "$COPY" } } }),
        ...solving("get db"),
      },
    });
    const env = { REINS_MODEL_KEY: "the-model-servers-key", COPY: "the-model-servers-key" };
    const { rows, stderr } = await run(["tasks", ...image, "--oracle"], { env });
    expect(rows, stderr).toMatchObject([{ output: "[]\n" }]);
  });

  test("a rollout that waits for a service can be stopped", async () => {
    const mark = newMark();
    const { image, startReins, leftovers } = benchmark({
      one: composed({
        job: `sleep ${mark}`,
        main: { depends_on: { job: { condition: "service_completed_successfully" } } },
      }),
    });
    const { child, result } = startReins(["run", "tasks", ...image, "--oracle"]);
    await expect.poll(() => survivors(mark), { timeout: 30_000 }).toHaveLength(1);
    child.kill("SIGTERM");
    await result;
    expect([survivors(mark), leftovers()]).toEqual([[], []]);
  });

  test.runIf(hasPodman).for(["bubblewrap", engine])(
    "a service is built for %s, and runs its image's command",
    async (engine) => {
      const dockerfile = `FROM scratch AS wanted\nARG WORD\nCOPY root /\nENV PATH=/bin WORD=$WORD\nCMD ${serving("$WORD")}\nFROM scratch\nCOPY root /`;
      const build = { context: "web", dockerfile: "Other", target: "wanted", args: { WORD: engine } };
      const { run, root, folder, image } = benchmark(
        {
          one: {
            ...composed({ web: { image: "web", build }, twin: { image: "web" } }),
            "environment/web/Other": dockerfile,
            ...solving("get web; get twin"),
          },
        },
        { engine },
      );
      execFileSync("cp", ["-a", join(root, "image"), join(folder, "tasks/one/environment/web/root")]);
      const { rows, stderr } = await run(["tasks", ...image, "--oracle", "--engine", engine]);
      expect(rows, stderr).toMatchObject([{ score: 1, output: `${engine}\n${engine}\n` }]);
    },
  );
});
