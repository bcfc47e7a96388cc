import { expect, test } from "vitest";
import { RawJson } from "../../src/json/raw-json.js";
import { stepsOf } from "../../src/trajectory/conversation.js";

const event = ([request, response]) => ({
  event_type: "model_request",
  timestamp: 1,
  data: RawJson.of({ request, response }),
});
const lines = (calls) =>
  [...stepsOf(calls.map(event), 3)]
    .flatMap(({ messages, answer }) => [...messages, ...answer])
    .map(
      ({ role, text, tool_calls }) =>
        `${role}: ${text}${tool_calls.map((call) => `${call.name}(${call.arguments})`)}`,
    );
const EXPECTED = ["system: Be brief", "user: Add", 'assistant: sum({"a":1})', "tool: 3", "assistant: Three"];
const user = { role: "user", content: "Add" };

test("Chat Completions reads as one conversation, through a side call", () => {
  const start = [{ role: "system", content: "Be brief" }, user];
  const call = {
    role: "assistant",
    content: null,
    tool_calls: [{ function: { name: "sum", arguments: '{"a":1}' } }],
  };
  const answer = (message) => ({ choices: [{ message }] });
  const shown = lines([
    [{ messages: start }, answer(call)],
    [{ prompt: "Title?" }, { choices: [{ text: "Sums" }] }],
    [
      { messages: [...start, call, { role: "tool", content: "3" }] },
      answer({ role: "assistant", content: "Three" }),
    ],
  ]);
  expect(shown).toEqual(EXPECTED.toSpliced(3, 0, "user: Title?", "assistant: Sums"));
});

test("Anthropic Messages reads the same", () => {
  const system = [{ type: "text", text: "Be brief" }];
  const call = { role: "assistant", content: [{ type: "tool_use", name: "sum", input: { a: 1 } }] };
  const result = { role: "user", content: [{ type: "tool_result", content: [{ type: "text", text: "3" }] }] };
  const answer = { role: "assistant", content: [{ type: "text", text: "Three" }] };
  expect(
    lines([
      [{ system, messages: [user] }, call],
      [{ system, messages: [user, call, result] }, answer],
    ]),
  ).toEqual(EXPECTED);
});

test("Responses reads the same", () => {
  const instructions = "Be brief";
  const call = { type: "function_call", name: "sum", arguments: '{"a":1}' };
  const answer = { type: "message", role: "assistant", content: [{ type: "output_text", text: "Three" }] };
  const shown = lines([
    [{ instructions, input: "Add" }, { output: [call] }],
    [
      { instructions, input: [user, call, { type: "function_call_output", output: "3" }] },
      { output: [answer] },
    ],
  ]);
  expect(shown).toEqual(EXPECTED);
});

test("an image is named and not sent, and a call of no known shape is still a step", () => {
  const image = { role: "user", content: [{ type: "image_url", image_url: { url: "data:…" } }] };
  expect(
    lines([
      [{ messages: [image] }, 7],
      [null, [1]],
    ]),
  ).toEqual(["user: [image_url]"]);
});
