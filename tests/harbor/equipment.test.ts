import { describe, expect, test } from "vitest";
import { startModelServer } from "../support/model-server.js";
import { lacksBubblewrap } from "../support/sandbox.js";
import { benchmark, rewardIf } from "./rig.js";

const MODEL = ["--model", "m", "--model-url", "http://127.0.0.1:9/v1"];
const server = (more) => `[[environment.mcp_servers]]\nname = "docs"\nurl = "http://localhost/mcp"\n${more}`;
const reference = (name) => `\${${name}}`;

describe.skipIf(lacksBubblewrap)("what a task gives its agent and its verifier", { timeout: 60_000 }, () => {
  test.each([
    [
      server(""),
      ["--acp", "--profile", "codex", ...MODEL, "--", "cat"],
      "the MCP server docs over sse, which",
    ],
    [server(""), ["--", "cat"], "the MCP server docs, which this agent cannot take"],
    [server('headers = { a = "b" }'), ["--profile", "mini-swe-agent", ...MODEL], "docs with its headers"],
    [server(`headers = { a = "Bearer ${reference("UNSET_TOKEN")}" }`), ["--oracle"], "variable UNSET_TOKEN"],
    ['[environment]\nskills_dir = "/skills"', ["--acp", "--", "cat"], "it needs skills, which"],
    ["", ["--profile", "mini-swe-agent", "--permissions", "deny"], "deny cannot hold"],
  ])("%j with %j is refused", async (config, flags, message) => {
    const { run, image } = benchmark({ one: { "task.toml": config } });
    const { status, stderr } = await run(["tasks", ...image, ...flags]);
    expect([status, stderr]).toEqual([2, expect.stringContaining(message)]);
  });

  test("a task with skills can be validated", async () => {
    const config = '[environment]\nworkdir = "/app"\nskills_dir = "/skills"';
    const { reins, image } = benchmark({ one: { "task.toml": config } });
    const { stdout, stderr } = await reins(["validate", "tasks", ...image]);
    expect(stdout, stderr).toBe("Sound: 1 of 1 task.\n");
  });

  test("the judge serves a provider's variables to the verifier, and not to the agent", async () => {
    const judge = await startModelServer();
    const ask = `printf 'POST /%s/chat/completions HTTP/1.0\\r\\nHost: %s\\r\\nAuthorization: Bearer %s\\r\\nContent-Type: application/json\\r\\nContent-Length: 15\\r\\n\\r\\n{"messages":[]}' "$(echo $AT | cut -d/ -f4-)" $host "$KEY"`;
    const { run, image } = benchmark({
      one: {
        "task.toml": `[environment]\nworkdir = "/app"\nenv = { KEY = "${reference("OPENAI_API_KEY")}" }
[verifier]\nenv = { AT = "${reference("OPENAI_BASE_URL")}" }`,
        "tests/test.sh": rewardIf(
          `host=$(echo $AT | cut -d/ -f3); { ${ask}; sleep 2; } | nc $(echo $host | tr : ' ') | grep -q chatcmpl`,
        ),
      },
    });
    const env = { OPENAI_API_KEY: undefined, OPENAI_BASE_URL: undefined };
    const agent = ["--", "sh", "-c", 'echo "[$KEY]"'];
    expect((await run(["tasks", ...image, ...agent], { env })).stderr).toContain("variable OPENAI_API_KEY");
    const flags = ["--judge", "wise", "--judge-url", judge.url];
    const { rows, stderr } = await run(["tasks", ...image, ...flags, ...agent], { env });
    expect(rows, stderr).toMatchObject([{ score: 1, output: "[]\n" }]);
    expect(judge.calls.map(({ body }) => body.model)).toEqual(["wise"]);
  });
});
