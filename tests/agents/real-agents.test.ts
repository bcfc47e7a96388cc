import { existsSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { reins, start } from "../support/cli.js";
import { startModelServer } from "../support/model-server.js";
import { chatEvents, messageEvents, responseEvents } from "../support/model-streams.js";
import { lacks } from "../support/requires.js";
import { project } from "../support/run.js";
import { lacksBubblewrap } from "../support/sandbox.js";
import { scratchFolder } from "../support/scratch.js";
import { newMark, survivors } from "../support/survivors.js";

/** A folder of the agents' commands, at the versions that the manual names. */
const BIN = process.env.REINS_TEST_AGENTS ?? "";
const MCP_SERVER = fileURLToPath(new URL("mcp-server.mjs", import.meta.url));
const DEBIAN = process.env.REINS_TEST_DEBIAN;
const lacksDebian = lacks("a Debian image (REINS_TEST_DEBIAN)", DEBIAN);
const isInstalled = (command) => BIN !== "" && existsSync(join(BIN, command));

const AGENTS = {
  opencode: {
    isMissing: lacks("opencode in REINS_TEST_AGENTS", isInstalled("opencode")),
    eventsOf: chatEvents,
    shell: "bash",
  },
  claude: { isMissing: !isInstalled("claude-agent-acp"), eventsOf: messageEvents, shell: "Bash" },
  codex: { isMissing: !isInstalled("codex-acp"), eventsOf: responseEvents, shell: "exec_command" },
};

/** Has the agent run one shell line, and then says that it is done. Side calls, which offer no tools, get text. */
function scriptedModel({ eventsOf, shell }, line, isDown) {
  return startModelServer(({ body, raw }) => {
    const hasShell = body.tools?.some((tool) => (tool.function ?? tool).name === shell);
    if (isDown(hasShell)) return { status: 503, body: { error: { message: "Service unavailable" } } };
    const hasRun = /"tool_result"|"tool_call_id"|"function_call_output"/.test(raw);
    const input =
      shell === "exec_command"
        ? { cmd: line, sandbox_permissions: "require_escalated", justification: "Solve" }
        : { command: line, description: "Solve" };
    return { events: eventsOf(hasShell && !hasRun ? { tool: { name: shell, input } } : { text: "Done." }) };
  });
}

for (const [profile, traits] of Object.entries(AGENTS)) {
  const rollOut = (...flags) => rollOutWhile(() => false, ...flags);

  async function rollOutWhile(isDown, ...flags) {
    const [childMark, serverMark] = [newMark(), newMark()];
    const model = await scriptedModel(
      traits,
      `setsid sleep ${childMark} >/dev/null 2>&1 </dev/null & sleep 0.3; echo 42 > answer.txt`,
      isDown,
    );
    const { run, write } = project([{ question: "six times seven" }]);
    const server = {
      name: "stubborn",
      command: process.execPath,
      args: [MCP_SERVER, "/tmp/mcp-started", serverMark],
    };
    write("profile.json", JSON.stringify({ extends: profile, mcp_servers: [server] }));
    const { rows, stderr } = await run(
      [
        ...["--acp", "--profile", "profile.json", "--prompt", "Write {{question}} to answer.txt", ...flags],
        ...[
          "--model",
          "scripted",
          "--model-url",
          model.url,
          "--check",
          'ls /tmp; grep -qx 42 "$REINS_WORKDIR/answer.txt"',
        ],
      ],
      {
        env: {
          PATH: BIN + delimiter + process.env.PATH,
          REINS_IMAGES: scratchFolder(),
          REINS_MODEL_KEY: "the-model-servers-own-key",
        },
      },
    );
    expect([survivors(childMark), survivors(serverMark)]).toEqual([[], []]);
    return { row: rows[0], stderr, model, hasStartedServer: rows[0]?.check_tail?.includes("mcp-started") };
  }

  const options = { skip: traits.isMissing || lacksBubblewrap, timeout: 180_000 };

  test(`${profile} uses a tool through the proxy, is graded, and leaves nothing`, options, async () => {
    const { row, stderr, model, hasStartedServer } = await rollOut("--permissions", "allow");
    expect(row, stderr).toMatchObject({
      state: "succeeded",
      reward: 1,
      stop_reason: "end_turn",
      outcome: { cause: "completed", clean: true },
      sandbox: { network: "none" },
    });
    expect(row.output).toContain("Done.");
    expect([row.calls >= 2, row.calls, hasStartedServer]).toEqual([true, model.calls.length, true]);
    expect(row.outcome.leftovers).toBeGreaterThan(0);
    expect(readFileSync(row.transcript_file, "utf8")).toContain('"tool_call"');
  });

  test(`${profile} works mounted in an image that has no Node`, {
    ...options,
    skip: options.skip || lacksDebian,
  }, async () => {
    const { row, stderr } = await rollOut("--permissions", "allow", "--image", DEBIAN);
    expect(row, stderr).toMatchObject({ state: "succeeded", reward: 1 });
  });

  test(`${profile} has no score after an outage on its first turn`, options, async () => {
    const { row, stderr } = await rollOutWhile(
      (isTask) => isTask,
      "--permissions",
      "allow",
      "--timeout",
      "20s",
    );
    expect(row, stderr).toMatchObject({ reason: "model_error", score: null });
  });

  test(`${profile} keeps its score when only its side calls fail`, options, async () => {
    const { row, stderr } = await rollOutWhile((isTask) => !isTask, "--permissions", "allow");
    expect(row, stderr).toMatchObject({ state: "succeeded", score: 1 });
  });

  test(`${profile} runs no command unless that is allowed`, options, async () => {
    const { row, stderr } = await rollOut();
    expect(row.reward, stderr).toBe(0);
    expect(stderr).toContain("had a request for permission denied");
  });
}

test("the coding-agent example scores two of three", {
  skip: AGENTS.opencode.isMissing || lacksBubblewrap,
  timeout: 180_000,
}, async () => {
  const cwd = fileURLToPath(new URL("../../examples/coding-agent", import.meta.url));
  const { output } = start(process.execPath, ["scripted-model.js", "0"], { cwd });
  await expect.poll(() => output.stdout).toContain("/v1");
  const { stdout, stderr } = await reins(
    [
      ...[
        "run",
        "tasks.jsonl",
        "--acp",
        "--profile",
        "opencode",
        "--permissions",
        "allow",
        "--prompt",
        "{{issue}}",
      ],
      ...["--model", "scripted", "--model-url", /http\S+/.exec(output.stdout)[0]],
      ...["--setup", "node setup.js", "--check", "node check.js", "--hide", "tests"],
    ],
    { cwd, env: { PATH: BIN + delimiter + process.env.PATH, REINS_STATE: scratchFolder() } },
  );
  expect(
    stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line).reward),
    stderr,
  ).toEqual([1, 1, 0]);
});
