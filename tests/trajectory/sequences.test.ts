import fc from "fast-check";
import { expect, test } from "vitest";
import { RawJson } from "../../src/json/raw-json.js";
import { newActivity } from "../../src/scoring/activity.js";
import { withSamples } from "../../src/scoring/merging.js";
import { allSequences } from "../support/calls.js";

function call(
  prompt,
  answers,
  { ending = "whole", by = "proxy", type = "model_request", version = 0, request, logProb = () => -1 } = {},
) {
  const choices = answers.map((token_ids, choice) => ({
    token_ids,
    finish_reason: "stop",
    logprobs: { content: token_ids.map((_, at) => ({ logprob: logProb(choice, at) })) },
  }));
  const data = RawJson.of({ request, response: { prompt_token_ids: prompt, choices } });
  return { event_type: type, origin: { by, ending, policyVersion: version }, data };
}
const reward = (value) => ({ event_type: "reward", origin: { by: "agent" }, data: RawJson.of({ value }) });
const merged = (...events) => allSequences(() => events);

test("calls that continue each other are one sequence, with each turn's version and reward", async () => {
  const events = [call([1, 2], [[7, 8]]), reward(0.5), call([1, 2, 7, 8, 3], [[9]], { version: 1 })];
  expect(await merged(...events)).toEqual([
    {
      is_main: true,
      token_ids: [1, 2, 7, 8, 3, 9],
      loss_mask: [0, 0, 1, 1, 0, 1],
      log_probs: [0, 0, -1, -1, 0, -1],
      temperature: null,
      log_probs_are: null,
      calls: [
        { start: 2, end: 4, policy_version: 0, finish_reason: "stop", is_constrained: false, reward: 0.5 },
        { start: 5, end: 6, policy_version: 1, finish_reason: "stop", is_constrained: false },
      ],
    },
  ]);
});

const asking = (...texts) => ({
  request: { messages: texts.map((content, at) => ({ role: at % 2 ? "assistant" : "user", content })) },
});

test.each([
  ["merge", [1, 7, 3]],
  ["break", [1, 6, 3]],
])(
  "the task's calls come first when they %s, though a larger call was made before them, twice",
  async (_, second) => {
    const title = call(Array(50).fill(5), [[4, 4, 4]], asking("Title?"));
    const [main] = await merged(
      title,
      title,
      call([1], [[7]], asking("Do")),
      call(second, [[8]], asking("Do", "So", "On")),
    );
    expect([main.is_main, ...main.token_ids.slice(0, 2)]).toEqual([true, 1, 7]);
  },
);

test.each([
  [{ response_format: { type: "json_schema" } }, true],
  [{ response_format: { type: "json_object" } }, true],
  [{ response_format: { type: "text" } }, false],
  [{ tool_choice: "required" }, true],
  [{ tool_choice: { type: "function", function: { name: "add" } } }, true],
  [{ tool_choice: { type: "allowed_tools", allowed_tools: { mode: "auto" } } }, false],
  [{ tool_choice: "auto", tools: [{ function: { name: "add" } }] }, false],
  [{ tools: [{ function: { name: "add", strict: true } }] }, true],
  [{ structured_outputs: { choice: ["a"] } }, true],
  [{ guided_regex: "a+" }, true],
  [{ grammar: "root ::= [a]" }, true],
  [{ grammar: "", min_tokens: 0, bad_words: [], tool_choice: null }, false],
])("a call with %j is constrained: %s", async (request, expected) => {
  expect((await merged(call([1], [[2]], { request })))[0].calls[0].is_constrained).toBe(expected);
});

test("one missing log probability voids the list", async () => {
  const events = [call([1], [[2]], { logProb: () => null }), call([1, 2], [[3]])];
  expect(await merged(...events)).toMatchObject([{ loss_mask: [0, 1, 1], log_probs: null }]);
});

test("images go with the call that added them, and equal tokens with another image do not merge", async () => {
  const seeing = (...urls) => ({
    request: { messages: urls.map((url) => ({ content: [{ type: "image_url", image_url: { url } }] })) },
  });
  const first = call([0], [[1]], seeing("a"));
  const imagesOf = async (...events) =>
    (await merged(...events)).map(({ calls }) => calls.map(({ images }) => images));
  expect(
    await imagesOf(first, call([0, 1, 0], [[2]], seeing("a", "b")), call([0, 1, 0], [[3]], seeing("a", "c"))),
  ).toEqual([[["a"], ["b"]], [["a", "c"]]]);
  expect(await imagesOf(first, call([0, 1], [[2]], seeing("z")))).toEqual([[["a"]], [["z"]]]);
});

/** So few kinds of token that prompts often coincide. */
const tokens = fc.array(fc.nat(2), { minLength: 1, maxLength: 3 });
const move = fc.record({
  kind: fc.constantFrom(
    "continue",
    "continue",
    "retry",
    "compact",
    "retokenise",
    "side",
    "fail",
    "post",
    "judge",
  ),
  from: fc.nat(),
  added: tokens,
  answers: fc.array(tokens, { minLength: 1, maxLength: 2 }),
});

/** What an agent might do, and the samples that the model then really gave. Each token's log probability names it. */
function play(moves) {
  const [events, samples] = [[], []];
  for (const { kind, from, added, answers } of moves) {
    const earlier = samples[from % samples.length] ?? { prompt: [0], answer: [] };
    const whole = [...earlier.prompt, ...earlier.answer];
    const prompt = {
      retry: earlier.prompt,
      compact: [whole[0], ...added],
      retokenise: [...whole.slice(0, -1), 9, ...added],
      side: added,
    }[kind] ?? [...whole, ...added];
    const unsampled = {
      fail: { ending: "model_cut_short" },
      post: { by: "agent" },
      judge: { type: "judge_request" },
    }[kind];
    const first = samples.length;
    events.push(
      call(prompt, answers, { ...unsampled, logProb: (choice, at) => -((first + choice) * 10 + at + 1) }),
    );
    if (!unsampled) samples.push(...answers.map((answer) => ({ prompt, answer })));
  }
  return { events, samples };
}

test("no false token: each one that is trained was sampled after exactly what precedes it, and each is trained once", async () => {
  await fc.assert(
    fc.asyncProperty(fc.array(move, { maxLength: 14, size: "max" }), async (moves) => {
      const { events, samples } = play(moves);
      const trained = [];
      const marks = (await merged(...events)).map(({ is_main }) => is_main);
      expect(marks).toEqual(marks.map((_, at) => at === 0));
      for (const { token_ids, loss_mask, log_probs, calls } of await merged(...events)) {
        expect(loss_mask).toEqual(
          token_ids.map((_, at) => Number(calls.some(({ start, end }) => start <= at && at < end))),
        );
        expect(loss_mask.at(-1)).toBe(1);
        for (const [at, name] of log_probs.entries()) {
          if (!loss_mask[at]) continue;
          const { prompt, answer } = samples[Math.floor(-name / 10)];
          expect(token_ids.slice(0, at + 1)).toEqual([...prompt, ...answer.slice(0, -name % 10)]);
          trained.push(-name);
        }
      }
      expect(trained.sort((a, b) => a - b)).toEqual(
        samples.flatMap(({ answer }, n) => answer.map((_, at) => n * 10 + at + 1)),
      );
    }),
    { seed: 18, numRuns: 500 },
  );
});

test("a summary counts as many sequences as are exported", async () => {
  await fc.assert(
    fc.asyncProperty(fc.array(move, { maxLength: 8, size: "max" }), async (moves) => {
      const { events, samples } = play(moves);
      const { merging } = samples.reduce(
        (sum, { prompt, answer }) =>
          withSamples(sum, { prompt: Buffer.from(prompt.join()), answers: [answer.join()] }),
        newActivity(),
      );
      expect(merging.samples - merging.merged).toBe((await merged(...events)).length);
    }),
    { seed: 18, numRuns: 2000 },
  );
});
