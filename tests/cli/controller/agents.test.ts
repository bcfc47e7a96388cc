import { describe, expect, test } from "vitest";
import { parseNamedCommand } from "../../../src/recipe/named-commands.js";
import { reins } from "../../support/cli.js";
import { clientsOf, startTestGateway } from "../../support/gateway.js";
import { lacksTool } from "../../support/requires.js";
import { rig } from "./rig.js";

const AGENTS = `
import asyncio, json, os, sys

class Plain:
    def run(self):
        seen = {name: os.environ.get(name) for name in ("Q", "ALL", "FIRST", "WORD", "AGL_EVENT_URL", "AGL_OPENAI_BASE_URL")}
        print(json.dumps({**seen, "stdin": sys.stdin.read(), "argv": sys.argv[1:]}))

class Later:
    async def run(self):
        await asyncio.sleep(0)
        raise ValueError("it went wrong")

not_a_class = Plain()
`;

describe.skipIf(lacksTool("python3"))("a Python agent class", () => {
  test("gets its variables as Agent Lightning gives them, and an empty stdin", async () => {
    const { enqueue, startController, ending, write, store, relay } = await rig();
    write("agents.py", AGENTS);
    const env_map = { Q: "input.q", ALL: "input", FIRST: "input.items.0", WORD: "inputs" };
    await enqueue("a b", { q: "é?", items: [true] }, { agent_class: "agents.Plain", env_map });
    startController();
    expect(await ending("a b")).toBe("succeeded");
    expect(JSON.parse(store.endings.reportOf("a b").stdout_tail)).toEqual({
      Q: "é?",
      ALL: '{"q": "é?", "items": [true]}',
      FIRST: "true",
      WORD: "inputs",
      AGL_EVENT_URL: `${relay.url}/api/rollouts/a%20b/attempt/0/events`,
      AGL_OPENAI_BASE_URL: `${relay.url}/proxy/rollout/a%20b/attempt/0/mode/train/openai/v1`,
      stdin: "",
      argv: [],
    });
  });

  test("fails with Agent Lightning's words, and its stderr is logged", async () => {
    const { enqueue, startController, ending, write } = await rig();
    write("agents.py", AGENTS);
    await enqueue("raises", 1, { agent_class: "agents:Later" });
    await enqueue("instance", 1, { agent_class: "agents:not_a_class" });
    await enqueue("path", {}, { agent_class: "agents:Plain", env_map: { Q: "input.q" } });
    await enqueue("nameless", "exit 7", { agent_class: null });
    await enqueue("command", 1, { agent_class: "touch hacked.txt" });
    await enqueue("misspelt", 1, { agent_class: "hs" });
    const { output } = startController();
    const ids = ["raises", "instance", "path", "nameless", "command", "misspelt"];
    expect(await Promise.all(ids.map(ending))).toEqual([
      "subprocess exited with code 1",
      "subprocess exited with code 1",
      "local subprocess spawn failed: local.env_map path not found: input.q",
      "subprocess exited with code 7",
      expect.stringMatching(/^local subprocess spawn failed: .*not of the form module:Class/),
      'local subprocess spawn failed: no agent is named "hs"; this controller has sh',
    ]);
    await expect.poll(() => output.stderr).toMatch(/"rollout_id":"raises".*ValueError: it went wrong/);
  });
});

test.each([
  [[], false],
  [["--shared-key"], true],
])("with %j, an agent having the master key is %s", async (flags, hasMasterKey) => {
  const key = "the-master-key-0123";
  const { gateway, store } = await startTestGateway({ key });
  const { enqueue, startController, ending, read } = await rig("pushing", clientsOf(gateway.url, key));
  await enqueue("a", "env > env");
  const env = { AGL_KEY: key, HEADER: `Bearer ${key}`, REINS_MODEL_KEY: "model-key", OTHER: "model-key" };
  startController([`agl_server.key=${key}`, ...flags], env);
  await ending("a");
  expect(store.rollouts.head("a").state).toBe("succeeded");
  expect(read("env").includes(key)).toBe(hasMasterKey);
  expect(read("env")).not.toContain("model-key");
  expect(read("env")).toContain(`OPENAI_API_KEY=${hasMasterKey ? key : gateway.agentKey("a")}`);
});

test("without a working keeper, the controller exits before its first request", async () => {
  const { startController, relay, path } = await rig();
  const { status } = await startController([], { REINS_KEEPER: path("absent") }).result;
  expect([status, relay.requests]).toEqual([125, []]);
});

test("a poll interval is a duration like any other", async () => {
  const { output } = (await rig("polled")).startController(["local_runner.poll_interval=2m"]);
  await expect.poll(() => output.stderr).toContain("polling every 120 s");
});

test("a check is refused where it would never run", async () => {
  expect(await reins(["controller", "runner_type=k8s", "--check", "true"])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("need runner_type=local"),
  });
});

test("a controller waits for a server that is not there yet, and can be stopped meanwhile", async () => {
  const { startController, relay, enqueue, ending } = await rig();
  relay.fault = () => "refuse";
  const [patient, stopped] = [startController(), startController()];
  for (const { output } of [patient, stopped])
    await expect.poll(() => output.stderr).toContain("Could not reach");
  stopped.child.kill("SIGINT");
  expect((await stopped.result).status).toBe(130);
  relay.fault = () => undefined;
  await enqueue("a", "true");
  expect(await ending("a")).toBe("succeeded");
});

test.each([
  [`node "my agent.js" --x='a b' {{q}} ''`, ["node", "my agent.js", "--x=a b", "{{q}}", ""]],
  [`sh -c 'sleep 1 & echo "$X"'`, ["sh", "-c", 'sleep 1 & echo "$X"']],
  ['echo "$HOME"', ["sh", "-c", 'echo "$HOME"']],
  ["A=1 ./agent | tee log", ["sh", "-c", "A=1 ./agent | tee log"]],
])("the named command %s is %j", (line, command) => {
  expect(parseNamedCommand(`name=${line}`).get("name")).toEqual(command);
});
