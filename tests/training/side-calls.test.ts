import { expect, test } from "vitest";
import { callIn } from "../../src/apis/index.js";
import { openingOf } from "../../src/apis/neutral.js";
import { RawJson } from "../../src/json/raw-json.js";
import { labelsOf } from "../../src/proxy/call-labels.js";
import { agent, script } from "../support/acp.js";
import { ask, BACKENDS } from "../support/backends.js";
import { startChatModel, textOfTokens } from "../support/chat-model.js";
import { startServe } from "../support/gateway.js";
import { startModelServer } from "../support/model-server.js";
import { numbered, project, sh } from "../support/run.js";

const said = (role, content) => ({ role, content });
const linesOf = ({ stdout }) => stdout.trim().split("\n").map(JSON.parse);

test.each([
  ["its instructions", { messages: [said("system", "Name it."), said("user", "Hi")] }, true],
  [
    "a later part of its instructions",
    { system: ["Header", "Name it."].map((text) => ({ type: "text", text })) },
    true,
  ],
  ["its second message", { input: [said("user", "<context>"), said("user", "Name it: Hi")] }, true],
  ["a quotation in the task", { messages: [said("user", "Mend this prompt:\nName it.")] }, false],
  ["a message after an answer", { messages: [said("assistant", "Hi"), said("user", "Name it.")] }, false],
])("whether a call with the words in %s is a side call", (_, request, expected) => {
  const call = callIn(RawJson.of({ request }));
  expect(labelsOf(openingOf(call.api.read(call.request)), { sideCalls: ["Name it"] }).isSide ?? false).toBe(
    expected,
  );
});

async function titleAndWork() {
  for (const content of ["Name it", "Work"])
    await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
      method: "POST",
      headers: { authorization: `Bearer ${process.env.OPENAI_API_KEY}` },
      body: JSON.stringify({ messages: [{ role: "user", content }] }),
    }).then((response) => response.text());
}

test.each(BACKENDS)(
  "%s, the side calls that a profile file names are in no training data",
  async (_, backend) => {
    const model = await startChatModel(() => ({ content: "Yes" }));
    const here = await backend([{ prompt: script(titleAndWork) }], {}, { controllers: 0 });
    here.write("profile.json", JSON.stringify({ command: agent(), side_calls: ["Name it"] }));
    const recipe = {
      acp: true,
      profile: "profile.json",
      prompt: "{{prompt}}",
      sandbox: false,
      check: "true",
    };
    here.write("coder.yaml", JSON.stringify(recipe));
    await here.startController?.(["--recipe", "coder=coder.yaml"]);
    const { rows, stderr } = await here.run("coder", ["--train", "--model", "m", "--model-url", model.url]);
    expect(rows, stderr).toMatchObject([{ score: 1, calls: 2, merging: { samples: 1 } }]);
    const exported = async (format) => linesOf(await here.ask("export", "--format", format));
    expect((await exported("trajectories")).map(({ token_ids }) => textOfTokens(token_ids))).toEqual([
      expect.stringContaining("Work"),
    ]);
    expect([(await exported("triplets")).length, (await exported("messages")).length]).toEqual([1, 1]);
  },
);

test("a trainer of the queue gets no triplet for a built-in profile's title call", async () => {
  const model = await startChatModel(() => ({ content: "Yes" }));
  const { send } = await startServe({ args: ["default_proxy.model_name=m"] });
  await send("POST", "/api/models", { body: [{ model: "m", endpoint: model.url }] });
  await send("POST", "/api/rollouts", { body: [{ rollout_id: "a", input: {} }] });
  for (const content of ["You are naming a coding session so the user can pick it out of a list", "Work"])
    await send("POST", "/proxy/rollout/a/attempt/0/mode/train/openai/v1/chat/completions", {
      body: { messages: [said("user", content)] },
    });
  const events = (await send("GET", "/api/rollouts/a/events?format=triplet")).json();
  expect(events.map(({ data }) => textOfTokens(data.prompt_token_ids))).toEqual([
    expect.stringContaining("Work"),
  ]);
});

test("the data says when the last answer was lost to the timeout", async () => {
  const answer = { prompt_token_ids: [1], choices: [{ message: {}, token_ids: [2], finish_reason: "stop" }] };
  const model = await startModelServer(({ raw }) =>
    raw.includes("endless") ? new Promise(() => {}) : { body: answer },
  );
  const { rows } = await project(numbered(2)).run([
    ...["--train", "--model", "m", "--model-url", model.url, "--timeout", "2s", "-j", "2"],
    ...sh(`${ask()}; sleep 1.4; [ $1 = 0 ] && sleep 9 || ${ask("endless")}`, "{{n}}"),
  ]);
  expect(rows.map(({ reason, last_answer_lost }) => [reason, last_answer_lost])).toEqual([
    ["agent_timeout", undefined],
    ["agent_timeout", true],
  ]);
});
