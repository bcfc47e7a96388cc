import { expect, test } from "vitest";
import { asTriplets } from "../../src/agent-lightning/triplets.js";
import { RawJson } from "../../src/json/raw-json.js";

async function tripletsOf(...responses) {
  const events = responses.map((response) => ({
    event_type: "model_request",
    origin: { by: "proxy" },
    data: RawJson.parse(`{"response":${response}}`),
  }));
  const triplets = [];
  for await (const { data } of asTriplets(() => events)) triplets.push(data.value());
  return triplets;
}

test("only the last call of a prompt is kept, however its ids were spaced", async () => {
  const call = (prompt, id) =>
    `{"prompt_token_ids":${prompt},"choices":[{"token_ids":[${id}]},{"token_ids":[0]}]}`;
  const kept = await tripletsOf(call("[1,2]", 5), call("[3]", 6), call("[1, 2]", 7));
  expect(kept.map((triplet) => triplet.response_token_ids)).toEqual([[6], [7]]);
});

test.each(["[]", "null", '["a"]', "[1.5]", "[[1]]"])(
  "calls whose prompt ids are %s are all kept",
  async (ids) => {
    expect(await tripletsOf(`{"prompt_token_ids":${ids}}`, `{"prompt_token_ids":${ids}}`)).toHaveLength(2);
  },
);

test("a list of stream chunks has its ids joined", async () => {
  const chunks =
    '[{"prompt_token_ids":[1],"choices":[{"token_ids":[2]}]},{"choices":[]},{"choices":[{"token_ids":[3]}]}]';
  expect((await tripletsOf(chunks))[0]).toMatchObject({ prompt_token_ids: [1], response_token_ids: [2, 3] });
});

test.each(["NaN", "-Infinity", "null"])("a log probability of %s voids the list", async (bad) => {
  const response = `{"choices":[{"logprobs":{"content":[{"logprob":-1},{"logprob":${bad}}]}}]}`;
  expect((await tripletsOf(response))[0].response_log_probs).toBeNull();
});

test.each(["null", '"text"', '{"choices":7}', '{"choices":[null]}', "[1]"])(
  "the response %s gives no ids",
  async (response) => {
    expect((await tripletsOf(response))[0]).toMatchObject({ prompt_token_ids: [], response_token_ids: [] });
  },
);
