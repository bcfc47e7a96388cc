import { expect, test } from "vitest";
import { RawJson } from "../../src/json/raw-json.js";
import { Conversation } from "../../src/trajectory/conversation.js";

const event = ([request, response, http_status = 200]) => ({
  event_type: "model_request",
  timestamp: 1,
  origin: { by: "proxy" },
  data: RawJson.of({ request, response, http_status }),
});
const stepsOf = (calls, conversation = new Conversation()) =>
  calls.map((call) => conversation.add(event(call)));
const lines = (calls) =>
  stepsOf(calls)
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
  ).toEqual(["user: [image]"]);
});

test("Gemini's API reads the same", () => {
  const systemInstruction = { parts: [{ text: "Be brief" }] };
  const [ask, call] = [
    { role: "user", parts: [{ text: "Add" }] },
    { role: "model", parts: [{ functionCall: { name: "sum", args: { a: 1 } } }] },
  ];
  const result = { role: "user", parts: [{ functionResponse: { name: "sum", response: { output: "3" } } }] };
  const shown = lines([
    [{ systemInstruction, contents: [ask] }, { candidates: [{ content: call }] }],
    [
      { systemInstruction, contents: [ask, call, result] },
      { candidates: [{ content: { parts: [{ text: "Three" }] } }] },
    ],
  ]);
  expect(shown).toEqual(EXPECTED);
});

const [system, asks, says] = ["system", "user", "assistant"].map((role) => (content) => ({ role, content }));
const chat = (messages, ...answers) => [
  { messages },
  { choices: answers.map((answer) => ({ message: answer.role ? answer : says(answer) })) },
];
const texts = (calls) => lines(calls).map((line) => line.replace(/^\w+: /, ""));

test("an answer that comes back spaced otherwise, with new ids and without its reasoning, is not repeated", () => {
  const answer = (id, text, content) => ({
    role: "assistant",
    content,
    tool_calls: [{ id, function: { name: "f", arguments: text } }],
  });
  const first = answer("a", '{"d": 1.0, "c": "\\u00e9"}', "<think>Hm</think>\n\nSo. ");
  const steps = stepsOf([
    chat([user], first),
    chat([user, answer("b", '{"c":"é","d":1}', "So."), asks("On")], "Ok"),
  ]);
  expect(steps[1]).toMatchObject({ branch: null, messages: [{ text: "On" }] });
});

test("a question that is asked again stands above its answer again", () => {
  const calls = [..."ABA"].map((question, n) => chat([system("S"), asks(question)], `${n}`));
  expect(texts(calls)).toEqual([..."SA0B1A2"]);
  expect(stepsOf(calls)[2].branch).toEqual({ call: 1, messages: 1 });
});

test.each([
  ["nothing", (history) => history],
  ["the time in its instructions", (history, turn) => history.with(0, system(`It is ${turn}`))],
  ["its oldest turns out", (history) => [history[0], ...history.slice(1).slice(-5)]],
  [
    "a note in place of its first message",
    (history, turn) => (turn > 3 ? history.with(1, asks("It is gone")) : history),
  ],
])("an agent that puts %s has each message shown once, through any number of side calls", (_, edit) => {
  const [history, calls, expected] = [[system("It is 0")], [], []];
  for (let turn = 0; turn < 8; turn++) {
    history.push(asks(`Q${turn}`));
    calls.push(chat(edit([...history], turn), turn % 2 ? "Same" : `A${turn}`));
    history.push(says(turn % 2 ? "Same" : `A${turn}`));
    expected.push(`Q${turn}`, history.at(-1).content);
    for (let side = 0; side < 70 * (turn % 2); side++)
      calls.push(chat([asks(`It is side ${side}`)], "It is so"));
  }
  expect(texts(calls).filter((text) => !text.startsWith("It is"))).toEqual(expected);
});

test("nothing is cut from a long text or a long request", () => {
  const messages = Array.from({ length: 222 }, (_, n) => asks(String(n).repeat(30_000)));
  expect(texts([chat(messages, "Ok")])).toEqual([...messages.map(({ content }) => content), "Ok"]);
});

test.each([
  [404, { detail: "Not Found" }, "Not Found"],
  [400, { object: "error", message: "Too long" }, "Too long"],
  [401, { message: "Who?" }, "Who?"],
  [400, [{ error: { message: "Bad key" } }], "Bad key"],
  [400, {}, "{}"],
])("a %i of %j is a failure", (status, body, error) => {
  expect(stepsOf([[{}, body, status]])).toMatchObject([{ error, answer: [] }]);
});

test("reasoning, refusals, further choices and cached tokens are kept", () => {
  const [request, response] = chat(
    [user],
    { ...says("A"), reasoning_content: "Hm" },
    { ...says(null), refusal: "No" },
  );
  const usage = { prompt_tokens: 9, prompt_tokens_details: { cached_tokens: 4 } };
  expect(stepsOf([[request, { ...response, usage }]])).toMatchObject([
    { answer: [{ reasoning: "Hm" }], other_choices: [[{ refusal: "No" }]], cached_tokens: 4 },
  ]);
});

test("Responses' own tools are calls too, and a history that the server keeps is one conversation", () => {
  const output = [
    { type: "web_search_call", action: { query: "q" } },
    { type: "shell_call", call_id: "s", action: { commands: ["ls"] } },
    { type: "apply_patch_call", operation: { diff: "+" } },
  ];
  const input = [{ type: "shell_call_output", call_id: "s", output: [{ stdout: "a" }] }];
  const calls = [
    [
      { instructions: "S", input: "Q" },
      { id: "r1", output },
    ],
    [{ instructions: "S", previous_response_id: "r1", input }, { output: [says("Ok")] }],
  ];
  expect(texts(calls)).toEqual([
    "S",
    "Q",
    'web_search({"query":"q"})',
    'shell({"commands":["ls"]}),apply_patch({"diff":"+"})',
    '[{"stdout":"a"}]',
    "Ok",
  ]);
});

test("the histories are those that end in an answer and go no further, whatever failed on the way", () => {
  const conversation = new Conversation();
  const failed = (messages) => [{ messages }, {}, 503];
  const second = [asks("Q"), says("A"), asks("R")];
  const calls = [
    chat([asks("Q")], "A"),
    failed(second),
    failed(second),
    chat(second, "B"),
    chat([asks("T")], "t"),
    failed([...second, says("B"), asks("S")]),
  ];
  expect(texts(calls)).toEqual([..."QARBTtS"]);
  stepsOf(calls, conversation);
  expect(conversation.histories().map(({ messages }) => messages.map(({ text }) => text).join(""))).toEqual([
    "QARB",
    "Tt",
  ]);
});
