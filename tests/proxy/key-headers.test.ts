import { expect, test } from "vitest";
import { startProxy } from "./rig.js";

const NAMES = ["authorization", "x-api-key", "api-key"];
const PATHS = { anthropic: "/v1/messages", openai: "/chat/completions" };

test.each([
  ["Bedrock", "anthropic", "x-api-key", ["x-api-key", "x-api-key"]],
  ["vLLM", "anthropic", "authorization", ["x-api-key", "authorization", "authorization"]],
  ["OpenAI", "openai", "authorization", ["authorization", "authorization"]],
  ["Azure under another name", "openai", "api-key", ["authorization", "api-key", "api-key"]],
])("%s gets its key in the one header that it reads", async (_, vendor, wanted, tried) => {
  const namesIn = ({ headers }) => NAMES.filter((name) => name in headers).join();
  const body = { type: "message", content: [], choices: [{ message: {} }] };
  const rig = await startProxy((call) => (namesIn(call) === wanted ? { body } : { status: 401, body: {} }), {
    key: "paid",
  });
  for (const _ of [1, 2])
    expect((await rig.send("POST", rig.urls[vendor] + PATHS[vendor], { body: {} })).status).toBe(200);
  expect(rig.model.calls.map(namesIn)).toEqual(tried);
});
