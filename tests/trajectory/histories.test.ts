import fc from "fast-check";
import { expect, test } from "vitest";
import { RawJson } from "../../src/json/raw-json.js";
import { atifOf } from "../../src/trajectory/atif.js";
import { Conversation } from "../../src/trajectory/conversation.js";
import { stepsOfTranscript } from "../../src/trajectory/transcript.js";

/** How each API writes an answer, a result and a user's message, and wraps them. */
const APIS = {
  chat: {
    answer: ({ text, calls }) => [
      {
        role: "assistant",
        content: text,
        tool_calls: calls.map(({ id, input }) => ({
          id,
          function: { name: "f", arguments: JSON.stringify(input) },
        })),
      },
    ],
    result: ({ id, text }) => ({ role: "tool", tool_call_id: id, content: text }),
    user: (content) => ({ role: "user", content }),
    request: (system, items) => ({ messages: [{ role: "system", content: system }, ...items] }),
    response: ([message]) => ({ choices: [{ message }] }),
  },
  messages: {
    answer: ({ text, calls }) => [
      {
        role: "assistant",
        content: [{ type: "text", text }, ...calls.map((call) => ({ type: "tool_use", name: "f", ...call }))],
      },
    ],
    result: ({ id, text }) => ({
      role: "user",
      content: [{ type: "tool_result", tool_use_id: id, content: text }],
    }),
    user: (content) => ({ role: "user", content }),
    request: (system, messages) => ({ system, messages }),
    response: ([message]) => message,
  },
  responses: {
    answer: ({ text, calls }) => [
      { type: "message", role: "assistant", content: [{ type: "output_text", text }] },
      ...calls.map(({ id, input }) => ({
        type: "function_call",
        call_id: id,
        name: "f",
        arguments: JSON.stringify(input),
      })),
    ],
    result: ({ id, text }) => ({ type: "function_call_output", call_id: id, output: text }),
    user: (content) => ({ role: "user", content }),
    request: (instructions, input) => ({ instructions, input }),
    response: (output) => ({ output }),
  },
  gemini: {
    answer: ({ text, calls }) => [
      {
        role: "model",
        parts: [{ text }, ...calls.map(({ input }) => ({ functionCall: { name: "f", args: input } }))],
      },
    ],
    result: ({ text }) => ({
      role: "user",
      parts: [{ functionResponse: { name: "f", response: { output: text } } }],
    }),
    user: (text) => ({ role: "user", parts: [{ text }] }),
    request: (text, contents) => ({ systemInstruction: { parts: [{ text }] }, contents }),
    response: ([content]) => ({ candidates: [{ content }] }),
  },
};

const stepsOf = (api, calls, conversation = new Conversation()) =>
  calls.map(([request, response]) =>
    conversation.add({
      event_type: "model_request",
      timestamp: 1,
      origin: { by: "proxy", api },
      data: RawJson.of({ request, response, http_status: 200 }),
    }),
  );
const shownIn = (steps) => steps.flatMap(({ messages, answer }) => [...messages, ...answer]);

const turns = fc.array(
  fc.record({
    calls: fc.nat(3),
    isRepeated: fc.boolean(),
    change: fc.constantFrom(
      "none",
      "clear",
      "shorten",
      "forget arguments",
      "time",
      "trim",
      "compact",
      "start afresh",
    ),
    kept: fc.integer({ min: 1, max: 3 }),
  }),
  { minLength: 2, maxLength: 14, size: "max" },
);

/** Plays an agent that changes its history before each call. Gives the calls, and what was really said. */
function play(api, script) {
  const [calls, said] = [[], ["Task"]];
  let [system, head, history] = ["System", ["Task"], []];
  for (const [n, { calls: count, isRepeated, change, kept }] of script.entries()) {
    const old = history.slice(0, -kept);
    if (change === "time") system = `System at ${n}`;
    for (const { answer, replies } of old) {
      for (const reply of replies) {
        if (change === "clear" && reply.id) reply.text = "[cleared]";
        if (change === "shorten" && reply.id) reply.text = `${reply.text.slice(0, 3)} and ${n} more`;
      }
      if (change === "forget arguments") for (const call of answer.calls) call.input = {};
    }
    if (change === "trim" || change === "compact") history = history.slice(-kept);
    if (change === "start afresh") history = [];
    if (change === "compact" || change === "start afresh") {
      head = [...(kept > 1 && head[0] === "Task" ? ["Task"] : []), `Summary ${n}`];
      // It stands before the newest results in the request, and so among a step's messages.
      if (n > 0 && change === "start afresh") said.length -= Math.max(script[n - 1].calls, 1);
      if (n === 0) said.splice(0, 1, ...head);
      else said.splice(said.length - (history.at(-1)?.replies.length ?? 0), 0, head.at(-1));
    }
    const items = history.flatMap(({ answer, replies }) => [
      ...api.answer(answer),
      ...replies.map((reply) => (reply.id ? api.result(reply) : api.user(reply.text))),
    ]);
    const ids = Array.from({ length: count }, (_, at) => `call_${n}_${at}`);
    const answer = {
      text: isRepeated ? "Let me look at that again" : `This is what I say in turn ${n}`,
      calls: ids.map((id) => ({ id, input: { path: isRepeated ? "." : id } })),
    };
    calls.push(
      structuredClone([
        api.request(system, [...head.map(api.user), ...items]),
        api.response(api.answer(answer)),
      ]),
    );
    const replies = count > 0 ? ids.map((id) => ({ id, text: `Result of ${id}` })) : [{ text: `Go on ${n}` }];
    history.push({ answer, replies });
    said.push(answer.text, ...(n < script.length - 1 ? replies.map(({ text }) => text) : []));
  }
  return { calls, said };
}

test.each(Object.keys(APIS))(
  "however an agent changes its history in %s, each message is shown once and in order",
  (name) => {
    fc.assert(
      fc.property(turns, (script) => {
        const { calls, said } = play(APIS[name], script);
        const steps = stepsOf(name, calls);
        const shown = shownIn(steps).filter(({ role }) => role !== "system");
        expect(shown.map(({ text }) => text)).toEqual(said);
        const atif = atifOf({ id: "a", agent: {}, extra: {} }, steps);
        expect(atif.steps.filter(({ source }) => source === "agent")).toHaveLength(script.length);
      }),
      { seed: 31, numRuns: Number(process.env.REINS_FUZZ_SCALE ?? 1) * 200 },
    );
  },
);

test("observations that a user's messages carry can be edited in their places too", () => {
  const { user, answer, request, response } = APIS.chat;
  const calls = Array.from({ length: 6 }, (_, n) => {
    const turn = (at) => [
      ...answer({ text: `A${at}`, calls: [] }),
      user(at < n - 2 ? `Old output: ${at} lines omitted` : `O${at}`),
    ];
    const items = Array.from({ length: n }, (_, at) => turn(at)).flat();
    return [request("S", [user("T"), ...items]), response(answer({ text: `A${n}`, calls: [] }))];
  });
  expect(
    shownIn(stepsOf("chat", calls))
      .map(({ text }) => text)
      .join(" "),
  ).toBe("S T A0 O0 A1 O1 A2 O2 A3 O3 A4 O4 A5");
});

test.each(Object.keys(APIS))("in %s, each of several results names its own call", (name) => {
  const { user, answer, result, request, response } = APIS[name];
  const calls = ["a", "b"].map((id) => ({ id, input: { path: id } }));
  const results = (name === "gemini" ? calls : calls.toReversed()).map(({ id }) => result({ id, text: id }));
  const first = answer({ text: "Both", calls });
  const steps = stepsOf(name, [
    [request("S", [user("T")]), response(first)],
    [request("S", [user("T"), ...first, ...results]), response(answer({ text: "Done", calls: [] }))],
  ]);
  for (const { text, tool_call } of steps[1].messages) expect(tool_call).toBe(`f {"path":"${text}"}`);
  const { tool_calls, observation } = atifOf({ id: "a", agent: {}, extra: {} }, steps).steps[2];
  for (const { source_call_id, content } of observation.results)
    expect(tool_calls.find((call) => call.tool_call_id === source_call_id).arguments.text).toContain(
      `"${content}"`,
    );
  expect(observation.results).toHaveLength(2);
});

const brief = ({ role, text, tool_calls }) =>
  `${role}: ${text}${tool_calls.map(({ name }) => `<${name}>`).join("")}`;

test.each([
  [
    "messages",
    {
      content: [
        { type: "text", text: "Before" },
        { type: "server_tool_use", id: "s", name: "code", input: {} },
        { type: "code_execution_tool_result", tool_use_id: "s", content: "7" },
        { type: "text", text: "After" },
      ],
    },
    "code",
  ],
  [
    "responses",
    {
      output: [
        { role: "assistant", content: "Before" },
        { type: "mcp_call", id: "s", name: "code", arguments: "{}", output: "7" },
        { role: "assistant", content: "After" },
      ],
    },
    "code",
  ],
  [
    "gemini",
    {
      candidates: [
        {
          content: {
            parts: [
              { text: "Before" },
              { executableCode: { code: "print(7)" } },
              { codeExecutionResult: { output: "7" } },
              { text: "After" },
            ],
          },
        },
      ],
    },
    "code_execution",
  ],
])("in %s, a tool that the server ran stands where it was run, with its result", (api, response, tool) => {
  const [{ answer }] = stepsOf(api, [[{}, response]]);
  expect(answer.map(brief)).toEqual([`assistant: Before<${tool}>`, "tool: 7", "assistant: After"]);
  expect(answer[1].tool_call).toContain(tool);
});

const line = (from, message) => JSON.stringify({ at: 1, from, message });
const update = (sessionUpdate, more) =>
  line("agent", { method: "session/update", params: { update: { sessionUpdate, ...more } } });
const says = (text) => update("agent_message_chunk", { content: { type: "text", text } });
const printed = (text) => [{ type: "content", content: { type: "text", text } }];
const TURN = [
  line("client", { id: 1, method: "session/prompt", params: { prompt: [{ type: "text", text: "Fix it" }] } }),
  update("plan", { entries: [{ content: "Look", status: "completed" }, { content: "Edit" }] }),
  says("First"),
  update("tool_call", { toolCallId: "slow", title: "watch" }),
  says("Meanwhile"),
  update("tool_call_update", { toolCallId: "slow", status: "in_progress", content: printed("so far") }),
  line("agent", {
    id: 1,
    method: "session/request_permission",
    params: {
      toolCall: { toolCallId: "rm", title: "remove" },
      options: [{ optionId: "no", kind: "reject_once" }],
    },
  }),
  line("client", { id: 1, result: { outcome: { outcome: "selected", optionId: "no" } } }),
  update("tool_call_update", { toolCallId: "rm", status: "failed" }),
  update("tool_call", {
    toolCallId: "e",
    title: "edit",
    content: [{ type: "diff", path: "/a", oldText: "x\nold\ny\n", newText: "x\nnew\ny\n" }],
  }),
  update("tool_call_update", { toolCallId: "e", status: "failed", content: printed("read-only") }),
  line("agent", { id: 1, error: { message: "Out of ideas" } }),
];

test("an ACP turn keeps its order, its plan, a denial, a failed edit's diff and what a running tool printed", () => {
  const steps = stepsOfTranscript(TURN);
  expect(shownIn(steps).map(brief)).toEqual([
    "user: Fix it",
    "plan: [x] Look\n[ ] Edit",
    "assistant: First<watch>",
    "assistant: Meanwhile<remove>",
    "tool: [permission denied]",
    "assistant: <edit>",
    "tool: [failed]\n/a\n-old\n+new\nread-only",
    "tool: [did not finish]\nso far",
  ]);
  expect(steps.at(-1).error).toBe("Out of ideas");
});

test("a call for a title does not stand for an ACP turn, but the turn's own call does", () => {
  const { user, answer, request, response } = APIS.chat;
  const accounts = (text, turn) => {
    const conversation = new Conversation();
    stepsOf("chat", [[request("S", [user("Fix it")]), response(answer({ text, calls: [] }))]], conversation);
    return conversation.accountsFor(stepsOfTranscript(turn));
  };
  const plain = [TURN[0], says("The fix is "), says("in place now")];
  expect([
    accounts("First", TURN),
    accounts("fix", plain),
    accounts("The fix is in place now", plain),
  ]).toEqual([false, false, true]);
});
