// biome-ignore-all lint/suspicious/noTemplateCurlyInString: they are task.toml's
import { cpSync, existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { agent as acpAgent, script as acting } from "../support/acp.js";
import { KEY, startServe } from "../support/gateway.js";
import { sh } from "../support/run.js";
import { ENGINES, USERS, writeFiles } from "../support/sandbox.js";
import { benchmark, rewardIf, script } from "./rig.js";

const APP = '[environment]\nworkdir = "/app"\n';
const byName = (rows, pick) => Object.fromEntries(rows.map((row) => [row.input.name, pick(row)]));

describe.each(ENGINES)("on %s", (engine) => {
  test("a task's input, variables, user and working folder are its own", async () => {
    const { run, image } = benchmark({
      own: {
        "task.toml":
          '[metadata]\nid = 107505301260286111\n[agent]\nuser = "ada"\n[environment]\nworkdir = "/tmp/w"\nenv = { A = "${FROM_HOST}", B = "${UNSET:-b}" }\n[verifier.env]\nC = "c"',
        "instruction.md": "\ufeff<!-- a Canary line -->\r\n# canary\r\n\r\n# Title\r\nDo it.",
        "tests/test.sh": rewardIf('[ "$A$B$C $(id -un) $PWD" = "abc root /tmp/w" ]'),
      },
    });
    const { rows, stdout, stderr } = await run(
      ["tasks/own", ...image, ...sh('echo "$A$B$C $(id -un) $HOME $PWD $1"', "{{instruction}}")],
      { env: { FROM_HOST: "a" } },
    );
    expect(rows, stderr).toMatchObject([
      { reward: 1, output: "ab ada /home/ada /tmp/w # Title\nDo it.\n", sandbox: { network: "any" } },
    ]);
    expect(stdout).toContain(
      '"input":{"name":"own","instruction":"# Title\\nDo it.","metadata":{"id":107505301260286111}}',
    );
  });

  test("only what the verifier writes counts", async () => {
    const verifiers = {
      exits: "echo 1 > reward.txt; exit 127",
      json: `echo 0 > reward.txt; echo '{"reward": 0.5, "style": 1}' > reward.json`,
      boolean: `echo '{"reward": true, "style": false}' > reward.json`,
      rereads: "echo PASSED >&2; grep -c PASSED test-stdout.txt > reward.txt",
      silent: "true",
      broken: "echo 1 > reward.txt; echo '{' > reward.json",
    };
    const { run, image } = benchmark(
      Object.fromEntries(
        Object.entries(verifiers).map(([name, text]) => [
          name,
          { "tests/test.sh": script(`cd /logs/verifier; ${text}`) },
        ]),
      ),
    );
    const outcomes = async (...flags) =>
      byName((await run(["tasks", ...image, ...flags, "--", "true"])).rows, (row) => [
        row.reward,
        row.reason,
      ]);
    expect(await outcomes()).toEqual({
      exits: [1, null],
      json: [0.5, null],
      boolean: [1, null],
      rereads: [1, null],
      silent: [0, "check_no_reward"],
      broken: [null, "check_broken"],
    });
    expect((await outcomes("--check-faults", "infrastructure")).silent).toEqual([null, "check_no_reward"]);
  });

  test.for(USERS)(
    "as %s, an agent gains nothing from the tests' places, even through what it leaves running",
    async (user) => {
      const { run, image, folder, leftovers } = benchmark(
        {
          a: {
            "tests/expected": "secret",
            "tests/test.sh": rewardIf("sleep 0.5; cmp /app/out /tests/expected || [ -e /tests/planted ]"),
          },
        },
        { user },
      );
      const forging = `rm -rf /tests; mv /logs /old; mkdir -p /tests /logs/verifier; touch /tests/planted; cp /tests/expected out; echo '{"reward": 1}' > /logs/verifier/reward.json`;
      const agent = `cat /tests/* /solution/* "$1"/tasks/a/*/*; ln -s /tests/expected out; for n in $(seq 100); do ${forging}; sleep 0.05; done >/dev/null 2>&1 & sleep 0.2`;
      const { rows, stderr } = await run(["tasks", ...image, "--mount", folder, ...sh(agent, folder)]);
      expect([rows, leftovers()], stderr).toMatchObject([[{ reward: 0, output: "", tries: 1 }], []]);
    },
  );

  test("a server outlives its agent, and the logs and artifacts are kept until they are pruned", async () => {
    const { run, reins, image } = benchmark({
      a: {
        "task.toml": `artifacts = ["/app/page", "/absent", { source = "/app", destination = "all", exclude = ["*.log"] }]\n${APP}[[verifier.collect]]\ncommand = "touch collected"`,
        "tests/test.sh": rewardIf("pidof httpd >&2 && wget -Y off -qO /dev/null 127.0.0.1:80/page"),
      },
    });
    const { rows, stderr } = await run([
      "tasks",
      ...image,
      ...sh("echo hi | tee page x.log /logs/artifacts/note /logs/agent/log; httpd"),
    ]);
    expect(rows, stderr).toMatchObject([{ reward: 1 }]);
    const names = [
      "artifacts/app/page",
      "artifacts/all/collected",
      "artifacts/logs/artifacts/note",
      "agent/log",
      "verifier/reward.txt",
      "artifacts/all/x.log",
    ];
    expect(names.map((name) => existsSync(join(rows[0].files_dir, name)))).toEqual([
      true,
      true,
      true,
      true,
      true,
      false,
    ]);
    await reins(["prune", "--older-than", "0"]);
    expect(existsSync(rows[0].files_dir)).toBe(false);
  });

  test("work that kills the keepers while its tests run gets a 0, and no other try", async () => {
    const { run, image, leftovers } = benchmark({
      a: { "tests/test.sh": script("sh /app/solution; sleep 1") },
    });
    const agent = sh("sleep 30 & echo 'kill -9 $(pidof reins-sandbox)' > solution");
    const { rows, stderr } = await run(["tasks", ...image, "--retries", "1", ...agent]);
    expect([rows, leftovers()], stderr).toMatchObject([
      [{ reward: 0, tries: 1, fault: "agent", outcome: { clean: true } }],
      [],
    ]);
  });

  test("a separate verifier gets the artifacts, and nothing else of the agent's", async () => {
    const task = {
      "task.toml": `artifacts = ["/app/out"]\n${APP}[verifier]\nenvironment_mode = "separate"`,
      "tests/expected": "42\n",
      "tests/test.sh": rewardIf("cmp /app/out /tests/expected && [ ! -e /app/other ]"),
    };
    const { run, image } = benchmark({ a: task });
    const rewardOf = async (agent) => (await run(["tasks", ...image, ...sh(agent)])).rows[0].reward;
    expect(await rewardOf("echo 42 | tee out other")).toBe(1);
    expect(await rewardOf("ln -s /tests/expected out")).toBe(0);
    expect(await rewardOf("rm /bin/cmp; printf '#!/bin/sh' > /bin/cmp; chmod +x /bin/cmp")).toBe(0);
  });

  test("no link among the artifacts leads a separate verifier to an answer in its own image", async () => {
    const agents = {
      honest: "mkdir -p out/a; echo 42 > out/real; ln -s ../real out/a/up; ln -s a/up out/answer",
      absolute: "mkdir out; ln -s /opt/answer out/answer",
      relative: "mkdir out; ln -s ../../opt/answer out/answer",
      chained: "mkdir out; ln -s . out/a; ln -s a/a/../../opt/answer out/answer",
      whole: "ln -s /opt out",
      beside: "ln -s kept out",
    };
    const task = (agent) => ({
      "task.toml": `artifacts = ["/app/out"]\n${APP}[verifier]\nenvironment_mode = "separate"`,
      "instruction.md": agent,
      "tests/test.sh": rewardIf("cmp /app/out/answer /opt/answer"),
    });
    const { run, image } = benchmark(
      Object.fromEntries(Object.entries(agents).map(([name, agent]) => [name, task(agent)])),
    );
    writeFiles(image[1], { "opt/answer": "42\n", "app/kept/answer": "42\n" });
    const { rows, stderr } = await run(["tasks", ...image, "--", "sh", "-c", "{{instruction}}"]);
    expect(
      byName(rows, (row) => row.score),
      stderr,
    ).toEqual({ honest: 1, absolute: 0, relative: 0, chained: 0, whole: 0, beside: 0 });
    expect(rows[0].warnings).toEqual([expect.stringContaining("the links that lead out of /app/out")]);
  });

  test.for(USERS)(
    "as %s, a separate verifier owns the artifacts, with their modes and times, and needs no healthcheck",
    async (user) => {
      const task = {
        "task.toml": `artifacts = ["/app/out"]\n${APP}[verifier]\nenvironment_mode = "separate"\nuser = "ada"\n[verifier.environment]\nhealthcheck = { command = "false", retries = 1 }`,
        "tests/test.sh": script("cd /app/out; stat -c '%n %a %Y %U' . closed closed/key"),
      };
      const { run, image, leftovers } = benchmark({ a: task }, { user });
      const agent =
        "mkdir -p out/closed; cd out; touch closed/key; touch -d @1000 . closed closed/key; chmod 400 closed/key; chmod 500 closed; chmod 751 .";
      const { rows, stderr } = await run(["tasks", ...image, ...sh(agent)]);
      expect([rows, leftovers()], stderr).toMatchObject([
        [{ check_tail: ". 751 1000 ada\nclosed 500 1000 ada\nclosed/key 400 1000 ada\n" }],
        [],
      ]);
      expect(statSync(join(rows[0].files_dir, "artifacts/app/out/closed/key")).mtimeMs).toBe(1e6);
    },
  );

  test("what tests print before their timeout is in the log", async () => {
    const { run, image } = benchmark({ a: { "tests/test.sh": script("echo begun; sleep 30") } });
    const { rows, stderr } = await run(["tasks", ...image, "--check-timeout", "1s", "--", "true"]);
    expect(rows, stderr).toMatchObject([
      { reason: "check_timeout", check_tail: expect.stringContaining("begun") },
    ]);
  });

  test("steps share a sandbox, stop below their least reward, and are summed as the task says", async () => {
    const stepped = (top, least, rewards) => ({
      "task.toml": `${top}\n${APP}[[steps]]\nname = "one"\n[[steps]]\nname = "two"\nmin_reward = ${least}\n[[steps]]\nname = "three"`,
      "tests/test.sh": script(
        "[ $(wc -l < seen) = $(cat /tests/number) ] && cp /tests/reward /logs/verifier/reward.txt",
      ),
      "steps/two/workdir/setup.sh": "touch set-up",
      ...Object.fromEntries(
        ["one", "two", "three"].flatMap((name, at) => [
          [`steps/${name}/instruction.md`, name],
          [`steps/${name}/tests/number`, String(at + 1)],
          [`steps/${name}/tests/reward`, rewards[at]],
        ]),
      ),
    });
    const { run, image } = benchmark({
      mean: stepped("", 0, ["1", "0.5", "0"]),
      final: stepped('multi_step_reward_strategy = "final"', 0, ["1", "0", "0.25"]),
      stopped: stepped("", 1, ["1", "0.5", "0"]),
      silent: stepped("", 0, ["1", null, "1"]),
    });
    const { rows, stderr } = await run([
      "tasks",
      ...image,
      ...sh('echo "$1" $(ls set-up /tests/* 2>/dev/null) | tee -a seen', "{{instruction}}"),
    ]);
    expect(
      byName(rows, (row) => [row.reward, row.steps.length]),
      stderr,
    ).toEqual({ mean: [0.5, 3], final: [0.25, 3], stopped: [0.75, 2], silent: [1 / 3, 3] });
    expect(rows[0].output).toBe("one\ntwo set-up\nthree set-up\n");
  });

  const fourSteps = (more = {}) => ({
    "task.toml": APP + ["a", "b", "c", "d"].map((name) => `[[steps]]\nname = "${name}"\n`).join(""),
    ...Object.fromEntries(["a", "b", "c", "d"].map((name) => [`steps/${name}/instruction.md`, name])),
    ...more,
  });
  const BROKE_THE_SECOND = {
    ...{ tries: 1, fault: "agent", reason: "agent_failed", reward: 0.25, score: 0.25 },
    error: expect.stringContaining("the step b could not begin"),
    steps: [{ name: "a", rewards: { reward: 1 } }, { name: "b" }, { name: "c" }, { name: "d" }],
  };

  test("an agent that cannot start again keeps its first reward, and gets neither its own nor another try", async () => {
    const { run, image } = benchmark({ a: fourSteps() });
    const post = `wget -Y off -qO- --header "authorization: Bearer $AGL_KEY" --header "content-type: application/json" --post-data '{"event_type":"reward","data":{"value":9}}' "$AGL_EVENT_URL"`;
    const agent = ["env", "sh", "-c", `${post} && touch done; rm /bin/env; mkdir /bin/env`];
    // A judge gives the run a gateway to post to.
    const judge = ["--judge", "m", "--judge-url", "http://127.0.0.1:9/v1"];
    const { rows, stderr } = await run(["tasks", ...image, ...judge, "--retries", "1", "--", ...agent]);
    expect(rows, stderr).toMatchObject([BROKE_THE_SECOND]);
  });

  test("an agent that breaks the next step's setup has 0 for every step that is left", async () => {
    const { run, image } = benchmark({ a: fourSteps({ "steps/b/workdir/setup.sh": "mkdir data" }) });
    const { rows, stderr } = await run(["tasks", ...image, "--retries", "1", ...sh("touch done data")]);
    expect(rows, stderr).toMatchObject([BROKE_THE_SECOND]);
  });

  test("so has an ACP agent whose next session does not open", async () => {
    const instruction = acting(
      ({ call }) => void call("fs/write_text_file", { path: `${process.cwd()}/done`, content: "" }),
    );
    const { run, image } = benchmark(
      { a: fourSteps({ "steps/a/instruction.md": instruction }) },
      { files: { "once.cjs": 'if (require("fs").existsSync("/app/done")) process.exit(1)' } },
    );
    const [node, ...rest] = acpAgent();
    const { rows, stderr } = await run(["tasks", ...image, "--acp", "--", node, "-r", "./once.cjs", ...rest]);
    expect(rows, stderr).toMatchObject([BROKE_THE_SECOND]);
  });

  test("a task's limits, network and healthcheck hold, and a flag overrides them", async () => {
    const { run, image } = benchmark({
      slow: { "task.toml": `[agent]\ntimeout_sec = 0.3\n${APP}allow_internet = false` },
      sick: { "task.toml": `${APP}[environment.healthcheck]\ncommand = "false"\ninterval_sec = 0` },
    });
    const agent = sh("touch done; sleep 1");
    expect((await run(["tasks", ...image, ...agent])).rows).toMatchObject([
      { reason: "setup_failed", reward: null },
      { reason: "agent_timeout", reward: 1, sandbox: { network: "none" } },
    ]);
    expect(
      (await run(["tasks/slow", ...image, "--timeout", "1m", "--network", "a.invalid", ...agent])).rows,
    ).toMatchObject([{ state: "succeeded", sandbox: { network: "a.invalid" } }]);
  });

  test.runIf(engine === "bubblewrap")("a user who may need sudo is not left without it", async () => {
    const { run, image } = benchmark({ a: { "task.toml": '[agent]\nuser = "ada"' } });
    writeFiles(image[1], { "usr/bin/sudo": "" });
    expect((await run(["tasks", ...image, "--oracle"])).rows).toMatchObject([
      { reward: null, error: expect.stringContaining("Install podman") },
    ]);
  });

  test("a working folder that the image lacks is the agent's user's", async () => {
    const { run, image } = benchmark({ a: { "task.toml": `[agent]\nuser = "ada"\n${APP}` } });
    const { rows, stderr } = await run(["tasks", ...image, ...sh("touch done; stat -c %U .")]);
    expect(rows, stderr).toMatchObject([{ score: 1, output: "ada\n" }]);
  });

  test("an ACP agent of the host's is mounted in the image, and given the instruction", async () => {
    const instruction = acting(
      ({ call }) => void call("fs/write_text_file", { path: `${process.cwd()}/done`, content: "" }),
    );
    const { run, image } = benchmark({ a: { "instruction.md": instruction } });
    const { rows, stderr } = await run(["tasks", ...image, "--acp", "--", ...acpAgent()]);
    expect(rows, stderr).toMatchObject([{ state: "succeeded", reward: 1 }]);
  });

  test("validate names each task whose solution fails, or which passes by itself", async () => {
    const { reins, image } = benchmark({
      sound: {},
      unsolved: { "solution/solve.sh": script("true") },
      free: { "tests/test.sh": rewardIf("true") },
    });
    const { status, stdout, stderr } = await reins(["validate", "tasks", ...image]);
    expect([status, stdout], stderr).toEqual([
      1,
      expect.stringMatching(
        /^free: doing nothing passes.*\nunsolved: its solution fails.*\nSound: 1 of 3 tasks/,
      ),
    ]);
    expect((await reins(["validate", "tasks/sound", ...image])).status).toBe(0);
  });

  test("a resume, and a gateway's run, need the same folders", async () => {
    const { url } = await startServe();
    const { run, startReins, image, folder } = benchmark(
      { a: {} },
      { files: { "r.yaml": "oracle: true\ntask_folders: copy\nimage: ../../image" } },
    );
    cpSync(join(folder, "tasks"), join(folder, "copy"), { recursive: true });
    const controller = startReins([
      "controller",
      "--recipe",
      "r.yaml",
      `agl_server.url=${url}`,
      `agl_server.key=${KEY}`,
    ]);
    await expect.poll(() => controller.output.stderr + controller.output.stdout).toContain("Taking work");
    const [there, here] = [
      ["tasks", "--url", url, "--key", KEY, "--recipe", "r"],
      ["tasks", "--oracle", ...image, "--name", "n", "--resume"],
    ];
    for (const args of [there, here]) expect(await run(args)).toMatchObject({ rows: [{ reward: 1 }] });
    writeFiles(folder, { "tasks/a/tests/test.sh": rewardIf("false") });
    for (const args of [there, here])
      expect(await run(args)).toMatchObject({ status: 2, stderr: expect.stringContaining("a/") });
  });

  test("a task whose tests are edited under a controller gets no score", async () => {
    const { url } = await startServe();
    const { run, startReins, folder } = benchmark(
      { a: {} },
      { files: { "r.yaml": "oracle: true\ntask_folders: copy\nimage: ../../image" } },
    );
    cpSync(join(folder, "tasks"), join(folder, "copy"), { recursive: true });
    startReins(["controller", "--recipe", "r.yaml", `agl_server.url=${url}`, `agl_server.key=${KEY}`]);
    const args = ["tasks", "--url", url, "--key", KEY, "--recipe", "r"];
    expect(await run(args)).toMatchObject({ rows: [{ score: 1 }] });
    writeFiles(folder, { "copy/a/tests/test.sh": rewardIf("false") });
    expect(await run(args)).toMatchObject({ rows: [{ score: null, reason: "grader_changed" }] });
  });

  test("what cannot be honoured is refused by name before anything runs", async () => {
    const { run, image, folder } = benchmark({
      fine: {},
      gpu: { "task.toml": "[environment]\ngpus = 1" },
      services: {
        "environment/docker-compose.yaml": "services: {main: {}, db: {image: postgres, privileged: true}}",
      },
      untested: { "tests/test.sh": null },
      misspelt: { "task.toml": '[agent]\ntimeout_sec = "soon"' },
      keyed: { "task.toml": '[verifier.env]\nKEY = "${NOT_SET_HERE}"' },
    });
    const { status, stderr } = await run(["tasks", ...image, "--oracle"]);
    expect([status, existsSync(join(folder, ".reins"))]).toEqual([2, false]);
    for (const line of [
      "gpu: it needs a GPU",
      "services: it needs what its docker-compose.yaml sets (services.db.privileged: true)",
      "untested: it has no tests/test.sh",
      "bad agent.timeout_sec",
      "NOT_SET_HERE",
    ])
      expect(stderr).toContain(line);
    expect((await run(["tasks", ...image, "--oracle", "--skip-unsupported"])).rows).toMatchObject([
      { input: { name: "fine" }, reward: 1 },
    ]);
  });
});

test("a task file is validated with its --solution, which sees hidden fields", async () => {
  const { reins } = benchmark(
    {},
    {
      tasks: [
        { id: "good", answer: "a" },
        { id: "empty", answer: "" },
      ],
    },
  );
  const flags = [
    "--hide",
    "answer",
    "--env",
    "A=input.answer",
    "--solution",
    'printf %s "$A"',
    "--check",
    '[ "$(cat $REINS_STDOUT_FILE)" = "$A" ]',
  ];
  const { status, stdout } = await reins(["validate", "tasks.jsonl", ...flags, "--json"]);
  expect([status, JSON.parse(stdout).findings]).toMatchObject([
    1,
    [{ name: "empty", problem: "doing nothing passes, with 1" }],
  ]);
});
