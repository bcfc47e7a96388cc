import { describe, expect, test } from "vitest";
import { AGENT_SCRIPT } from "../support/acp.js";
import { useChromium } from "../support/browser.js";
import { startServe } from "../support/gateway.js";
import { completion, startModelServer } from "../support/model-server.js";
import { messageEvents } from "../support/model-streams.js";
import { lacksTool } from "../support/requires.js";
import { project } from "../support/run.js";

const user = (content) => ({ role: "user", content });

describe.skipIf(lacksTool("chromium"))("in Chromium", { timeout: 120_000 }, () => {
  const { signedIn, viewing } = useChromium();

  /** A rollout's page, open while the test calls its model. A request says in `answer` what it is to get. */
  async function watched() {
    const model = await startModelServer(({ body }) => body.answer);
    const { url, client, send } = await startServe({ args: ["--model", "m"] });
    await client.registerModels([{ model: "m", endpoint: model.url }]);
    await client.createRollouts([{ rollout_id: "a", input: 0 }]);
    const opened = await signedIn(`${url}/#/rollouts/a`);
    const post = (path, body) => send("POST", `/proxy/rollout/a/attempt/0/mode/val/${path}`, { body });
    const ask = (messages, answer) =>
      post("openai/v1/chat/completions", {
        messages,
        answer: typeof answer === "string" ? { body: completion({ content: answer }) } : answer,
      });
    const shown = () => opened.region("Conversation").locator(".message .body").allTextContents();
    return { ...opened, client, post, ask, shown };
  }

  test("a long request and a long text are all there", async () => {
    const { ask, shown } = await watched();
    const texts = Array.from({ length: 222 }, (_, n) => `Message ${n}`);
    await ask(texts.map(user), `${"x".repeat(30_000)}END`);
    await expect.poll(shown).toEqual([...texts, expect.stringMatching(/30,003 charactersx{30000}END$/)]);
  });

  test("each message shows once, through events and over pages, and a repeated question above its answer", async () => {
    const { client, post, ask, shown, see } = await watched();
    const events = messageEvents({ tool: { name: "dig", input: {} } });
    [events[3].delta.partial_json, events[4].delta.partial_json] = ['{"d": ', "1}"];
    await post("anthropic/v1/messages", { stream: true, messages: [user("Dig")], answer: { events } });
    for (let notes = 0; notes < 25; notes++) await client.postEvent("a", "note", {});
    const call = {
      role: "assistant",
      content: [{ type: "tool_use", id: "toolu_1", name: "dig", input: { d: 1 } }],
    };
    const result = user([{ type: "tool_result", tool_use_id: "toolu_1", content: "Gold" }]);
    await post("anthropic/v1/messages", {
      stream: true,
      messages: [user("Dig"), call, result],
      answer: { events: messageEvents({ text: "Rich" }) },
    });
    for (const [n, question] of [..."ABA"].entries()) await ask([user(question)], `${n}`);
    await expect.poll(shown).toEqual(["Dig", 'dig{"d": 1}', "Gold", "Rich", ..."A0B1A2"]);
    await see("Conversation", /12 tokens in \(10 cached\).*A new conversation/);
  });

  test("a failure is a failure whatever its body, and reasoning, refusals, choices and shell calls show", async () => {
    const { post, ask, region, see } = await watched();
    await ask([user("Q")], { status: 404, body: { detail: "Nowhere" } });
    await see("Timeline", /Call failed 404: Nowhere/);
    expect(await region("Timeline").textContent()).not.toContain("answered");
    const choices = [
      { message: { reasoning_content: "Hm", content: "Yes" } },
      { message: { refusal: "No" } },
    ];
    await ask([user("Q")], { body: { choices } });
    await post("openai/v1/responses", {
      input: "List",
      answer: { body: { output: [{ type: "shell_call", action: { commands: ["ls"] } }] } },
    });
    await see(
      "Conversation",
      /userQerror404: Nowhere.*reasoningHmassistantYesrefusalNo.*shell\{"commands":\["ls"\]\}/,
    );
  });

  test("an ACP turn that made no call has its conversation", async () => {
    const { run, folder } = project([{ prompt: "Echo me" }]);
    await run(["--acp", "--no-sandbox", "--prompt", "{{prompt}}", "--", "node", AGENT_SCRIPT]);
    const { tab, region, see } = await viewing(folder);
    await tab("Rollouts");
    await region("Rollouts").getByRole("link").last().click();
    await see("Conversation", /userEcho meassistant.*Echo me/);
  });
});
