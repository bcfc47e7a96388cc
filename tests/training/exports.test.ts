import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { AGENT_SCRIPT, script } from "../support/acp.js";
import { startChatModel, textOfTokens, toolCall } from "../support/chat-model.js";
import { reins, start } from "../support/cli.js";
import { startServe } from "../support/gateway.js";
import { lacks } from "../support/requires.js";
import { project } from "../support/run.js";

const HARBOR = join(process.env.REINS_TEST_HARBOR ?? "", "python");
const TOOLS = [{ type: "function", function: { name: "add", parameters: { type: "object" } } }];

/** Calls a tool, is told its result, and ends. A task may have it rewrite the answer, or ask for a title. */
const AGENT = `
  const task = JSON.parse(process.argv[2]);
  const ask = async (body) => {
    const headers = { authorization: "Bearer " + process.env.OPENAI_API_KEY };
    const response = await fetch(process.env.OPENAI_BASE_URL + "/chat/completions", { method: "POST", headers, body: JSON.stringify(body) });
    return (await response.json()).choices[0].message;
  };
  const [tools, messages] = [${JSON.stringify(TOOLS)}, [{ role: "user", content: "Add " + "it ".repeat(task.length ?? 1) }]];
  const answer = await ask({ tools, messages });
  if (task.titles) await ask({ messages: [{ role: "user", content: "Title?" }] });
  messages.push({ ...answer, content: task.rewrites ? "Else" : answer.content }, { role: "tool", tool_call_id: "c1", content: "3" });
  console.log((await ask({ tools, messages })).content);`;

const adder = ({ tools, messages }) =>
  tools && messages.length === 1
    ? { content: "So", tool_calls: [toolCall("c1", "add", { a: 1 })] }
    : { content: "Three" };

const linesOf = ({ stdout }) =>
  stdout
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));

async function ran(tasks, ...flags) {
  const [model, here] = [await startChatModel(adder), project(tasks)];
  here.write("agent.mjs", AGENT);
  const result = await here.run([
    ...flags,
    "--model",
    "m",
    "--model-url",
    model.url,
    "--",
    "node",
    "agent.mjs",
    "{{.}}",
  ]);
  const command = (...args) => reins(args, { cwd: here.folder });
  return {
    ...here,
    ...result,
    command,
    exported: async (format, ...more) => linesOf(await command("export", "--format", format, ...more)),
  };
}

test("a training run says how much merged and which tasks gave no signal, and each export stands by itself", async () => {
  const tasks = [{ score: "1", titles: true }, { score: "toggle", rewrites: true }, { score: "broken" }];
  const check =
    's=$SCORE; [ $s != toggle ] || { s=0; mkdir toggled || s=0.5; }; echo $s > "$REINS_REWARD_FILE"';
  const { stderr, exported, command } = await ran(
    tasks,
    "--train",
    "--samples",
    "2",
    "--env",
    "SCORE=input.score",
    "--check",
    check,
  );
  expect(stderr).toMatch(
    /10 calls merged into 8 sequences\n.*Prefix broke +2 in an answer.*\n.*No signal +1 of 2 tasks/,
  );

  const trajectories = await exported("trajectories");
  expect(trajectories.map(({ index, calls }) => [index, calls.length])).toEqual([
    [0, 2],
    [0, 1],
    [0, 2],
    [0, 1],
    ...Array(4).fill([1, 1]),
  ]);
  expect(trajectories[0]).toMatchObject({
    is_main: true,
    last_answer_lost: false,
    score: 1,
    reward: 1,
    reason: null,
    input: tasks[0],
    metadata: {},
    sample: 0,
  });
  const { token_ids, loss_mask } = trajectories[0];
  expect(textOfTokens(token_ids.filter((_, at) => loss_mask[at]))).toBe('So<call>add {"a":1}<end>Three<end>');
  expect(await exported("triplets")).toHaveLength(10);
  expect(await exported("trajectories", "--where", "fault=infrastructure")).toMatchObject(
    Array(2).fill({ reward: null, reason: "check_broken" }),
  );

  expect(await exported("messages", "--where", "reward=1", "--where", "sample=0")).toMatchObject([
    {
      is_main: true,
      tools: TOOLS,
      messages: [
        { role: "user" },
        {
          role: "assistant",
          content: "So",
          tool_calls: [{ type: "function", function: { name: "add", arguments: { a: 1 } } }],
        },
        { role: "tool", name: "add", content: "3" },
        { role: "assistant", content: "Three" },
      ],
    },
    { is_main: false, messages: [{ content: "Title?" }, { content: "Three" }] },
  ]);
  expect((await command("show", "0")).stdout).toMatch(
    /Conversation\nuser +Add it\nassistant +So\ntool call +add.*A new conversation.*Goes on from call 1.*\nresult of +add.*\n +3\n/s,
  );
});

test("a run that was not sampled for training is exported only when asked for, and show says what it leaves out", async () => {
  const { command, exported } = await ran([{ length: 5000 }]);
  expect(await command("export", "--format", "messages")).toMatchObject({
    stdout: "",
    stderr: expect.stringContaining("--where is_train=false"),
  });
  expect(await exported("messages", "--where", "is_train=false")).toMatchObject([
    { is_train: false, reward: null },
  ]);
  expect((await command("show", "0")).stdout).toContain("13,004 characters left out");
  expect((await command("show", "0", "--full")).stdout).toContain("it ".repeat(4999));
});

test("on a gateway, every choice and every repeat is a sample, numbered by the resumes until a version is given", async () => {
  const [model, { client, send, state }] = await Promise.all([
    startChatModel((_, index) => ({ content: `${index}` })),
    startServe({ args: ["--model", "m"] }),
  ]);
  await client.registerModels([{ model: "m", endpoint: model.url }]);
  await client.createRollouts([{ rollout_id: "a", input: 0 }]);
  const ask = (n) =>
    send("POST", "/proxy/rollout/a/attempt/0/mode/train/openai/v1/chat/completions", {
      body: { n, messages: [] },
    });
  await ask(3);
  await client.pauseProxy();
  await client.resumeProxy();
  await ask(1);
  await client.registerModels([{ model: "m", endpoint: model.url, version: 7 }]);
  await ask(1);
  await client.postEvent("a", "model_request", {
    response: { prompt_token_ids: [1], choices: [{ token_ids: [666] }] },
  });
  await client.postEvent("a", "reward", { value: 1 });
  for (const state of ["running", "succeeded"])
    await send("PATCH", "/api/rollouts/a", { body: { status: { state } } });

  const exported = async (format) => linesOf(await reins(["export", "--format", format, "--state", state]));
  const listed = (await send("GET", "/api/reins/rollouts/a/trajectories")).json();
  expect(listed.map(({ calls }) => calls[0].policy_version)).toEqual([0, 0, 0, 1, 7]);
  expect(await exported("trajectories")).toEqual(listed);
  expect(
    (await exported("triplets"))
      .map(({ response_token_ids }) => textOfTokens(response_token_ids)[0])
      .join(""),
  ).toBe("01200");
});

describe.skipIf(lacks("Harbor in REINS_TEST_HARBOR", process.env.REINS_TEST_HARBOR && existsSync(HARBOR)))(
  "ATIF",
  () => {
    async function validated({ folder: cwd, write }) {
      const [trajectory] = linesOf(await reins(["export", "--format", "atif"], { cwd }));
      write("trajectory.json", JSON.stringify(trajectory));
      const { status, stderr } = await start(
        HARBOR,
        ["-m", "harbor.utils.trajectory_validator", "trajectory.json"],
        { cwd },
      ).result;
      expect(status, stderr).toBe(0);
      return trajectory;
    }
    const observed = (id, content) => ({ observation: { results: [{ source_call_id: id, content }] } });

    test("of model calls is accepted by Harbor's validator", async () => {
      const here = await ran([{}]);
      expect(await validated(here)).toMatchObject({
        agent: { model_name: "m", tool_definitions: TOOLS },
        steps: [
          { source: "user" },
          { source: "agent", tool_calls: [{ arguments: { a: 1 } }], ...observed("c1", "3") },
          { message: "Three" },
        ],
        final_metrics: { total_prompt_tokens: here.rows[0].prompt_tokens },
      });
    });

    test("of an ACP turn that made no call comes from its transcript", async () => {
      const prompt = script(async ({ update, say }) => {
        await update({ sessionUpdate: "agent_thought_chunk", content: { type: "text", text: "Hm" } });
        await update({ sessionUpdate: "tool_call", toolCallId: "t", title: "Read", rawInput: { path: "a" } });
        await update({
          sessionUpdate: "tool_call_update",
          toolCallId: "t",
          status: "completed",
          content: [{ type: "content", content: { type: "text", text: "A" } }],
        });
        await say("Do");
        await say("ne");
      });
      const here = project([{ prompt }]);
      await here.run(["--acp", "--no-sandbox", "--prompt", "{{prompt}}", "--", "node", AGENT_SCRIPT]);
      expect((await validated(here)).steps).toMatchObject([
        { message: prompt },
        { reasoning_content: "Hm", ...observed("t", "A") },
        { message: "Done" },
      ]);
    });

    test("of an agent with no model has its task and its output", async () => {
      const here = project([{ n: 1 }]);
      await here.run(["--", "echo", "one"]);
      expect((await validated(here)).steps).toMatchObject([
        { message: '{"n":1}' },
        { source: "agent", message: "one\n" },
      ]);
    });
  },
);
