/** The events by which each API streams an answer of `{ text }` or `{ tool: { name, input } }`. */

const halves = (text) => [text.slice(0, text.length >> 1), text.slice(text.length >> 1)];

export function chatEvents({ text, tool }) {
  const chunk = (delta, finish_reason = null) => ({
    id: "chatcmpl-1",
    object: "chat.completion.chunk",
    created: 1,
    model: "scripted",
    choices: [{ index: 0, delta, finish_reason }],
  });
  const deltas = tool
    ? [
        {
          tool_calls: [
            { index: 0, id: "call_1", type: "function", function: { name: tool.name, arguments: "" } },
          ],
        },
        ...halves(JSON.stringify(tool.input)).map((piece) => ({
          tool_calls: [{ index: 0, function: { arguments: piece } }],
        })),
      ]
    : halves(text).map((content) => ({ content }));
  return [
    chunk({ role: "assistant" }),
    ...deltas.map((delta) => chunk(delta)),
    chunk({}, tool ? "tool_calls" : "stop"),
    { ...chunk(), choices: [], usage: { prompt_tokens: 2, completion_tokens: 3, total_tokens: 5 } },
    "[DONE]",
  ];
}

export function messageEvents({ text, tool }) {
  const usage = { input_tokens: 2, cache_read_input_tokens: 10, output_tokens: 1 };
  const message = {
    id: "msg_1",
    type: "message",
    role: "assistant",
    model: "scripted",
    content: [],
    stop_reason: null,
    usage,
  };
  const block = tool
    ? { type: "tool_use", id: "toolu_1", name: tool.name, input: {} }
    : { type: "text", text: "" };
  const deltas = tool
    ? halves(JSON.stringify(tool.input)).map((partial_json) => ({ type: "input_json_delta", partial_json }))
    : halves(text).map((piece) => ({ type: "text_delta", text: piece }));
  return [
    { type: "message_start", message },
    { type: "content_block_start", index: 0, content_block: block },
    { type: "ping" },
    ...deltas.map((delta) => ({ type: "content_block_delta", index: 0, delta })),
    { type: "content_block_stop", index: 0 },
    {
      type: "message_delta",
      delta: { stop_reason: tool ? "tool_use" : "end_turn", stop_sequence: null },
      usage: { output_tokens: 3 },
    },
    { type: "message_stop" },
  ];
}

export function responseEvents({ text, tool }) {
  const item = tool
    ? {
        type: "function_call",
        id: "fc_1",
        call_id: "call_1",
        name: tool.name,
        arguments: JSON.stringify(tool.input),
      }
    : {
        type: "message",
        id: "msg_1",
        role: "assistant",
        content: [{ type: "output_text", text, annotations: [] }],
      };
  const response = { id: "resp_1", object: "response", model: "scripted", status: "in_progress", output: [] };
  const usage = { input_tokens: 2, output_tokens: 3, total_tokens: 5 };
  return [
    { type: "response.created", response },
    { type: "response.output_item.added", output_index: 0, item },
    { type: "response.output_item.done", output_index: 0, item },
    { type: "response.completed", response: { ...response, status: "completed", output: [item], usage } },
  ];
}

export function geminiEvents({ text, tool }) {
  const parts = tool
    ? [{ functionCall: { name: tool.name, args: tool.input } }]
    : halves(text).map((piece) => ({ text: piece }));
  return parts.map((part, at) => ({
    candidates: [
      {
        content: { role: "model", parts: [part] },
        finishReason: at === parts.length - 1 ? "STOP" : undefined,
      },
    ],
    usageMetadata: { promptTokenCount: 2, candidatesTokenCount: 3 },
  }));
}
