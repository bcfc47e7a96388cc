import { startModelServer } from "./model-server.js";

const textOf = (content) =>
  Array.isArray(content) ? content.map((part) => part.text ?? "<image>").join("\n") : (content ?? "");

/** As vLLM does, it parses a call's arguments before its template writes them. */
const said = ({ reasoning_content, content, tool_calls = [] }) =>
  [
    reasoning_content ? `<think>${reasoning_content}</think>` : "",
    textOf(content),
    ...tool_calls.map(
      ({ function: call }) => `<call>${call.name} ${JSON.stringify(JSON.parse(call.arguments))}`,
    ),
    "<end>",
  ].join("");

const tokensOf = (text) => [...Buffer.from(text)];

export const textOfTokens = (ids) => Buffer.from(ids).toString();

export const toolCall = (id, name, input) => ({
  id,
  type: "function",
  function: { name, arguments: JSON.stringify(input, null, 1) },
});

/** A server that speaks only chat completions, with a chat template and a token for each byte. `answer` gives a message. */
export const startChatModel = (answer) =>
  startModelServer(({ path, body, number }) => {
    if (path !== "/v1/chat/completions") return { status: 404, body: { detail: "Not Found" } };
    const prompt_token_ids = tokensOf(
      `${JSON.stringify(body.tools ?? [])}${body.messages.map((each) => `<${each.role}>${said(each)}`).join("")}<assistant>`,
    );
    const choices = Array.from({ length: body.n ?? 1 }, (_, index) => {
      const message = { role: "assistant", ...answer(body, index) };
      const token_ids = tokensOf(said(message));
      const logprobs = { content: token_ids.map((id) => ({ logprob: -id / 1000 })) };
      return {
        index,
        message,
        token_ids,
        logprobs,
        finish_reason: message.tool_calls ? "tool_calls" : "stop",
      };
    });
    const usage = { prompt_tokens: prompt_token_ids.length, completion_tokens: choices[0].token_ids.length };
    return { body: { id: `chat-${number}`, object: "chat.completion", prompt_token_ids, choices, usage } };
  });
