import { MODEL } from "./servers.js";

export interface ApiRequest {
  vendor: "openai" | "anthropic" | "gemini";
  path: string;
  body: object;
}

/** The same request in each API: a question, and then `turns` calls to a tool, with their results. */
export function requestsOf(
  turns: number,
  tokens: number,
): Record<"chat" | "messages" | "responses" | "gemini", ApiRequest> {
  const text = " word".repeat(tokens / (turns + 1));
  const [name, input, parameters] = ["shell", { command: "ls" }, { type: "object" }];
  const history = (first: object, turn: (id: string) => object[]): object[] => [
    first,
    ...Array.from({ length: turns }, (_, n) => turn(`call_${n}`)).flat(),
  ];
  const tools = (tool: object): object[] | undefined => (turns > 0 ? [tool] : undefined);
  const question = { role: "user", content: text };
  const called = { name, arguments: JSON.stringify(input) };
  return {
    chat: {
      vendor: "openai",
      path: "/chat/completions",
      body: {
        model: MODEL,
        tools: tools({ type: "function", function: { name, parameters } }),
        messages: history(question, (id) => [
          { role: "assistant", tool_calls: [{ id, type: "function", function: called }] },
          { role: "tool", tool_call_id: id, content: text },
        ]),
      },
    },
    messages: {
      vendor: "anthropic",
      path: "/v1/messages",
      body: {
        model: MODEL,
        tools: tools({ name, input_schema: parameters }),
        messages: history(question, (id) => [
          { role: "assistant", content: [{ type: "tool_use", id, name, input }] },
          { role: "user", content: [{ type: "tool_result", tool_use_id: id, content: text }] },
        ]),
      },
    },
    responses: {
      vendor: "openai",
      path: "/responses",
      body: {
        model: MODEL,
        tools: tools({ type: "function", name, parameters }),
        input: history(question, (call_id) => [
          { type: "function_call", call_id, ...called },
          { type: "function_call_output", call_id, output: text },
        ]),
      },
    },
    gemini: {
      vendor: "gemini",
      path: `/v1beta/models/${MODEL}:generateContent`,
      body: {
        tools: tools({ functionDeclarations: [{ name, parametersJsonSchema: parameters }] }),
        contents: history({ role: "user", parts: [{ text }] }, (id) => [
          { role: "model", parts: [{ functionCall: { id, name, args: input } }] },
          { role: "user", parts: [{ functionResponse: { id, name, response: { output: text } } }] },
        ]),
      },
    },
  };
}
