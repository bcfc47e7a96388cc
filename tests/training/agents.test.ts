import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { startChatModel, textOfTokens, toolCall } from "../support/chat-model.js";
import { startModelServer } from "../support/model-server.js";
import { lacks } from "../support/requires.js";
import { AGENTS, BIN, nextOf, rollOut } from "./real-agents.js";

/** Each thing that was said in the main conversation, once and in order. */
async function expectOneConversation(read) {
  const [{ conversation }] = await read("show", "0", "--json");
  const said = conversation
    .flatMap(({ messages, answer }) => [...messages, ...answer])
    .filter(({ role }) => role === "assistant" || role === "tool");
  const landmarks = said
    .map((message) => /first-..|second-..|All done/.exec(JSON.stringify(message))?.[0])
    .filter(Boolean);
  expect(landmarks).toEqual(["first-$(", "first-42", "second-$(", "second-42", "All done"]);
  const asked = conversation
    .flatMap(({ messages }) => messages)
    .filter(({ text }) => /six times seven/.test(text) && !/title/i.test(text));
  expect(asked).toHaveLength(1);
}

for (const [profile, { command, shell, eventsOf }] of Object.entries(AGENTS)) {
  describe.skipIf(lacks(`${command} in REINS_TEST_AGENTS`, BIN && existsSync(join(BIN, command))))(
    profile,
    { timeout: 180_000 },
    () => {
      test("trains on a server that speaks only chat completions, as one sequence", async () => {
        // Each turn's call has the same id, and the second a signature as long as Gemini's.
        const extra_content = { google: { thought_signature: "c2ln".repeat(1000) } };
        const model = await startChatModel((body) => {
          const { text, tool } = nextOf(shell, JSON.stringify(body));
          const signed = JSON.stringify(tool ?? {}).includes("second") && { extra_content };
          return {
            reasoning_content: "Let me see.",
            content: text ?? "Running it.",
            tool_calls: tool && [{ ...toolCall("call_0", tool.name, tool.input), ...signed }],
          };
        });
        const { row, read } = await rollOut(profile, model, "--model-api", "chat", "--train");
        const last = model.calls.findLast(({ raw }) => raw.includes("second-42")).body;
        expect(last.messages.flatMap(({ tool_calls = [] }) => tool_calls)).toMatchObject([
          { id: "call_0" },
          // opencode speaks chat completions itself, so what it sends back is its own affair.
          { id: "call_0", ...(profile !== "opencode" && { extra_content }) },
        ]);
        const lines = await read("export", "--format", "trajectories");
        expect(lines).toMatchObject([{ is_main: true }]);
        const [main] = lines;
        expect(await read("export", "--format", "triplets")).toHaveLength(3);
        expect(await read("export", "--format", "messages")).toHaveLength(1);
        expect(main.calls.map(({ start, end }) => textOfTokens(main.token_ids.slice(start, end)))).toEqual(
          [/^<think>Let me see.*first-/, /^<think>.*second-/, /All done/].map((pattern) =>
            expect.stringMatching(pattern),
          ),
        );
        expect(row.merging).toMatchObject({
          merged: 2,
          broke_in_answer: 0,
          broke_in_history: 0,
        });
        await expectOneConversation(read);
      });

      test("in its own API gives the conversation that it sent", async () => {
        const model = await startModelServer(({ raw, number }) => {
          const events = JSON.stringify(eventsOf(nextOf(shell, raw))).replace(
            /"(msg|toolu|call|fc|resp)_1"/g,
            `"$1_${number}"`,
          );
          return { events: JSON.parse(events) };
        });
        await expectOneConversation((await rollOut(profile, model)).read);
      });
    },
  );
}
