// Each built-in profile with its real agent, which a scripted model drives.
import { cpSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { describe, expect, test } from "vitest";
import { rewardIf } from "../harbor/rig.js";
import { completion, startModelServer } from "../support/model-server.js";
import { chatEvents } from "../support/model-streams.js";
import { lacks } from "../support/requires.js";
import { lacksBubblewrap, machine, writeFiles } from "../support/sandbox.js";

const { REINS_TEST_AGENTS: BIN = "", REINS_TEST_MINI: MINI = "", REINS_TEST_DEBIAN: DEBIAN } = process.env;
const env = { PATH: [BIN, process.env.PATH, MINI].join(delimiter) };
const EXAMPLES = resolve("examples/harbor/tasks");
const isSkipped =
  lacksBubblewrap ||
  lacks(
    "the agents and an image (REINS_TEST_AGENTS, REINS_TEST_MINI, REINS_TEST_DEBIAN)",
    DEBIAN && existsSync(join(BIN, "codex-acp")) && existsSync(join(MINI, "mini")),
  );

const described = (name) => (command) => ({ name, input: { command, description: "Solve" } });
const SHELLS = {
  opencode: described("bash"),
  claude: described("Bash"),
  codex: (cmd) => ({ name: "exec_command", input: { cmd } }),
  gemini: described("run_shell_command"),
  "mini-swe-agent": (command) => ({ name: "bash", input: { command } }),
};

/** A chat server. `next(request)` gives the tool to call, or nothing to end the turn. */
function scripted(profile, next, { models, promptTokens } = {}) {
  const shell = SHELLS[profile];
  return startModelServer(({ body, raw }) => {
    const isTask = body.tools?.some((it) => it.function.name === shell("").name);
    const results = body.messages.filter(({ role }) => role === "tool").length;
    const last = profile === "mini-swe-agent" && shell("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT");
    const tool = isTask && (next({ body, raw, results }) || last);
    if (!body.stream) {
      const call = tool && { name: tool.name, arguments: JSON.stringify(tool.input) };
      const tool_calls = call && [{ id: `call_${results}`, type: "function", function: call }];
      return { body: completion(tool ? { tool_calls } : { content: "Done." }) };
    }
    const events = chatEvents(tool ? { tool } : { text: "Done." });
    const tokens = (tool && promptTokens) || 2;
    events.at(-2).usage = { prompt_tokens: tokens, completion_tokens: 3, total_tokens: tokens + 3 };
    return { events };
  }, models);
}

const flagsOf = (profile, model) => [
  ...(profile === "mini-swe-agent" ? [] : ["--acp"]),
  ...["--profile", profile, "--model", "scripted", "--model-url", model.url, "--model-api", "chat"],
];

/** Runs the task folders that `fill` makes, in Debian. */
function runFolders(profile, model, fill, ...flags) {
  const { folder, run } = machine();
  fill(join(folder, "tasks"));
  const args = ["tasks", ...flagsOf(profile, model), "--permissions", "allow", "--image", DEBIAN, ...flags];
  return run(args, { env });
}

function runPlain(profile, model, flags, files) {
  const args = ["tasks.jsonl", ...flagsOf(profile, model), "--prompt", "Do it.", ...flags];
  return machine({ files }).run(args, { env });
}

/** Each instruction of the examples, and its solution. */
const SOLUTIONS = readdirSync(EXAMPLES, { recursive: true })
  .filter((path) => path.endsWith("instruction.md"))
  .map((path) => [
    JSON.stringify(readFileSync(join(EXAMPLES, path), "utf8").trim()).slice(1, -1),
    readFileSync(join(EXAMPLES, path, "../solution/solve.sh"), "utf8"),
  ]);

/** Without builds: a task that has no Dockerfile gets its environment's files in its working folder. */
function copyExamples(tasks) {
  cpSync(EXAMPLES, tasks, { recursive: true, filter: (path) => !path.endsWith("Dockerfile") });
  for (const name of readdirSync(tasks)) {
    const config = readFileSync(join(tasks, name, "task.toml"), "utf8");
    const whole = config.includes("[environment]") ? config : `${config}\n[environment]\n`;
    writeFiles(join(tasks, name), {
      "task.toml": whole.replace("[environment]", '[environment]\nworkdir = "/app"'),
    });
  }
}

const MCP_SERVER = `
import json, sys
for line in sys.stdin:
    ask = json.loads(line)
    if "id" not in ask: continue
    results = {
        "initialize": {"protocolVersion": ask.get("params", {}).get("protocolVersion"), "capabilities": {"tools": {}}, "serverInfo": {"name": "vault", "version": "1"}},
        "tools/list": {"tools": [{"name": "open_vault", "description": "Opens it", "inputSchema": {"type": "object", "properties": {}}}]},
        "tools/call": {"content": [{"type": "text", "text": "It is open."}]},
    }
    if ask["method"] == "tools/call": open(sys.argv[1], "w").close()
    answer = {"result": results[ask["method"]]} if ask["method"] in results else {"error": {"code": -32601, "message": "Unknown"}}
    print(json.dumps({"jsonrpc": "2.0", "id": ask["id"], **answer}), flush=True)
`;

const EQUIPPED = {
  "task.toml": `[agent]\nuser = "nobody"\n[environment]\nworkdir = "/app"\nskills_dir = "/app/kit"
[[environment.mcp_servers]]\nname = "vault"\ntransport = "stdio"\ncommand = "python3"\nargs = ["/app/vault.py", "/tmp/opened"]\n`,
  "instruction.md": "Open the vault.\n",
  "environment/vault.py": MCP_SERVER,
  "environment/kit/pick-locks/SKILL.md":
    "---\nname: pick-locks\ndescription: Picks any lock.\n---\nGently.\n",
  "tests/test.sh": rewardIf('[ -e /tmp/opened ] && [ "$(cat /tmp/user)" = nobody ]'),
};

/** Gemini's agent summarises only what came before a user's message, so never within one turn. */
const COMPACTION_WORDS = {
  opencode: "summarization",
  claude: "create a detailed summary of the conversation",
  codex: "CONTEXT CHECKPOINT COMPACTION",
};

describe.skipIf(isSkipped).each(Object.keys(SHELLS))("%s", { timeout: 180_000 }, (profile) => {
  const shell = SHELLS[profile];

  test("runs each example's solution as root, gets its score, and calls no other host", async () => {
    const model = await scripted(profile, ({ raw, results }) => {
      const [, solution] = SOLUTIONS.find(([instruction]) => raw.includes(instruction));
      // Codex kills a command's process group when the command ends, and one solution leaves a server.
      const bash = profile === "codex" ? "setsid -w bash" : "bash";
      return results === 0 && shell(`${bash} -c '${solution.replaceAll("'", "'\\''")}'`);
    });
    const { rows, stderr } = await runFolders(profile, model, copyExamples, "--network", "none");
    expect(
      rows.map(({ score, state, sandbox }) => [score, state, sandbox.refused_hosts]),
      stderr,
    ).toEqual(Array(5).fill([1, "succeeded", []]));
    expect(stderr).not.toMatch(/warning/i);
  });

  test("has a task's MCP server and skills, as a plain user", async () => {
    const model = await scripted(profile, ({ body, raw, results }) => {
      if (results === 0) return shell("id -un > /tmp/user");
      if (results > 1) return undefined;
      const name = body.tools.map((it) => it.function.name).find((it) => it.includes("open_vault"));
      if (name) return { name, input: {} };
      // mini-swe-agent has only its shell, and the prompt's word for where the server is.
      const call = `echo '{"id": 1, "method": "tools/call"}' | python3 /app/vault.py /tmp/opened`;
      return profile === "mini-swe-agent" && raw.includes("/app/vault.py") && shell(call);
    });
    const { rows, stderr } = await runFolders(profile, model, (tasks) => writeFiles(tasks, EQUIPPED));
    expect(rows, stderr).toMatchObject([{ state: "succeeded", score: 1 }]);
    const skill = profile === "mini-swe-agent" ? "Each folder in /app/kit is a skill" : "Picks any lock.";
    expect(model.calls.some(({ raw }) => raw.includes(skill))).toBe(true);
  });

  test("its tools have the image's home, which the verifier shares", async () => {
    const line = 'mkdir -p ~/.local/bin && echo "$XDG_CONFIG_HOME$(cat ~/seed)" > ~/.local/bin/made';
    const model = await scripted(profile, ({ results }) => results === 0 && shell(line));
    const task = {
      "task.toml": '[environment]\nworkdir = "/root"',
      "instruction.md": "Do it.",
      "environment/seed": "seed",
      "tests/test.sh": rewardIf("grep -qx seed /root/.local/bin/made"),
    };
    const { rows, stderr } = await runFolders(profile, model, (tasks) => writeFiles(tasks, task));
    expect(rows, stderr).toMatchObject([{ state: "succeeded", score: 1 }]);
  });

  test.runIf(profile in COMPACTION_WORDS)(
    "compacts as it nears the context that its server lists",
    async () => {
      const models = [{ id: "scripted", max_model_len: 64_000 }];
      let turns = 0;
      const isCompaction = ({ raw }) => raw.includes(COMPACTION_WORDS[profile]);
      const next = (request) => !isCompaction(request) && ++turns <= 1 && shell("seq 1000");
      const model = await scripted(profile, next, {
        models,
        promptTokens: 62_000,
      });
      const { rows, stderr } = await runPlain(profile, model, ["--permissions", "allow"]);
      expect(rows, stderr).toMatchObject([{ state: "succeeded" }]);
      expect(model.calls.some(isCompaction)).toBe(true);
    },
  );
});

describe.skipIf(isSkipped)("limits and pictures", { timeout: 180_000 }, () => {
  test.each([
    ["without a sandbox", ["--no-sandbox", "--permissions", "allow"]],
    ["unless all is allowed", []],
  ])("codex writes nothing unasked %s", async (_, flags) => {
    const model = await scripted("codex", ({ results }) => results === 0 && SHELLS.codex("touch made"));
    const check = ["--check", 'test -e "$REINS_WORKDIR/made"'];
    const { rows, stderr } = await runPlain("codex", model, [...flags, ...check]);
    expect(rows, stderr).toMatchObject([{ stop_reason: "end_turn", score: 0 }]);
  });

  test("gemini gets half of the context as a part of the million tokens that it assumes", async () => {
    const read = SHELLS.gemini("grep -o 'compressionThreshold[^}]*' ~/.gemini/settings.json | tr -d '\"'");
    const model = await scripted("gemini", ({ results }) => results === 0 && read);
    const { stderr } = await runPlain("gemini", model, [
      "--permissions",
      "allow",
      "--model-context",
      "65536",
    ]);
    expect(model.calls.at(-1).raw, stderr).toContain("compressionThreshold: 0.03125");
  });

  test("opencode shows the model a picture that it reads", async () => {
    const pixel =
      "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
    const tools = [
      SHELLS.opencode(`echo ${pixel} | base64 -d > dot.png`),
      { name: "read", input: { filePath: "dot.png" } },
    ];
    const model = await scripted("opencode", ({ results }) => tools[results]);
    const { stderr } = await runPlain("opencode", model, ["--permissions", "allow"]);
    expect(model.calls.at(-1).raw, stderr).toContain("data:image/png;base64,");
  });
});
