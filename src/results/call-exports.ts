// The exports that are made from a rollout's model calls.

import { isConstrained } from "../apis/chat/constraints.js";
import { type Temperature, temperatureOf } from "../apis/chat/temperature.js";
import { RawJson } from "../json/raw-json.js";
import { isFilledList } from "../json/values.js";
import { agentOf } from "../recipe/description.js";
import { MODEL_REQUEST } from "../schemas/event.js";
import type { ResultRow } from "../schemas/row.js";
import type { CallStep, Step } from "../schemas/steps.js";
import { eachInTurn, inTurn } from "../scope/in-turn.js";
import type { Run } from "../store/runs.js";
import type { Store } from "../store/store.js";
import { atifOf } from "../trajectory/atif.js";
import { inChatFormat } from "../trajectory/chat-format.js";
import { blankStep, Conversation } from "../trajectory/conversation.js";
import { type Sequence, sequencesOf } from "../trajectory/sequences.js";
import { callOf, isSampled, isSideCall, versionsOf } from "../trajectory/stored-call.js";
import { serverOf, tripletOf } from "../trajectory/triplets.js";
import { transcriptSteps } from "./steps.js";

export const CALL_FORMATS = { triplets, trajectories, messages, atif };

/** What every line says of its rollout, so that a trainer needs no second file. */
function commonFieldsOf(store: Store, run: Run, row: ResultRow): object {
  const { rollout_id, index, sample, score, rewards, state, fault, reason, input } = row;
  const rollout = store.rollouts.get(rollout_id);
  // A trainer that reads `reward` gets the score, but for a success in a run that has no rewards at all.
  const isUnrewarded =
    row.reward === null &&
    state === "succeeded" &&
    !store.sums.tallies(run.id).some((tally) => tally.rewards > 0);
  return {
    rollout_id,
    index,
    sample,
    score,
    reward: isUnrewarded ? null : score,
    rewards,
    state,
    fault,
    reason,
    last_answer_lost: row.last_answer_lost === true,
    is_train: rollout?.is_train,
    input,
    metadata: rollout?.metadata,
  };
}

/** One for each choice of each call that has token ids. */
async function* triplets(store: Store, run: Run, row: ResultRow): AsyncGenerator<object> {
  const head = commonFieldsOf(store, run, row);
  for await (const event of inTurn(store.events.of(row.rollout_id, MODEL_REQUEST))) {
    const { api, request, response } = callOf(event);
    for (const [choice, finish_reason] of isSampled(event) ? api.finishReasonsOf(response).entries() : []) {
      const triplet = tripletOf(response, choice);
      if (!isFilledList(triplet.prompt_token_ids) || !isFilledList(triplet.response_token_ids)) continue;
      const about = {
        choice,
        finish_reason: finish_reason || null,
        is_constrained: isConstrained(request),
        ...versionsOf(event),
        ...withGivenSide(run, temperatureOf(request, response)),
        server: serverOf(event.data),
      };
      yield { ...head, ...triplet, ...about };
    }
  }
}

/** What the user has said of the server stands above what its answers suggest. */
const withGivenSide = <Line extends Temperature>({ rules: { model } }: Run, line: Line): Line =>
  model?.log_probs ? { ...line, log_probs_are: `${model.log_probs}_temperature` } : line;

export async function* sequencesIn(store: Store, run: Run, id: string): AsyncGenerator<Sequence> {
  for await (const sequence of sequencesOf(() => store.events.of(id))) yield withGivenSide(run, sequence);
}

async function* trajectories(store: Store, run: Run, row: ResultRow): AsyncGenerator<object> {
  const head = commonFieldsOf(store, run, row);
  for await (const sequence of sequencesIn(store, run, row.rollout_id)) yield { ...head, ...sequence };
}

async function* messages(store: Store, run: Run, row: ResultRow): AsyncGenerator<object> {
  const head = commonFieldsOf(store, run, row);
  const conversation = new Conversation();
  await eachInTurn(
    store.events.of(row.rollout_id, MODEL_REQUEST),
    (event) => isSideCall(event) || conversation.add(event),
  );
  for (const [at, history] of conversation.histories().entries())
    yield { ...head, is_main: at === 0, ...inChatFormat(history) };
}

async function* atif(store: Store, run: Run, row: ResultRow): AsyncGenerator<object> {
  const id = row.rollout_id;
  const conversation = new Conversation();
  const steps: Step[] = [];
  await eachInTurn(store.events.of(id), (event) => steps.push(conversation.add(event)));
  const seen = steps.filter((step): step is CallStep => step.type === "call" && step.source === "agent");
  const turn = transcriptSteps(store, id);
  const calls = [conversation.accountsFor(turn) ? [] : turn, seen].find((list) =>
    list.some((call) => call.messages.length + call.answer.length > 0),
  );
  const agent = {
    name: agentOf(run.recipe) ?? run.recipe.name ?? "unknown",
    version: run.recipe.digest ?? "unknown",
  };
  const head = {
    id,
    agent,
    tools: conversation.histories()[0]?.tools,
    extra: commonFieldsOf(store, run, row),
  };
  yield atifOf(head, calls ?? [taskAndOutput(row, store.rollouts.get(id)?.status.updated_at ?? 0)]);
}

/** For an agent that spoke to no model through Reins. */
const taskAndOutput = ({ input, output }: ResultRow, timestamp: number): CallStep => ({
  ...blankStep(1, timestamp),
  messages: [{ role: "user", text: input.asText(), tool_calls: [] }],
  answer: [{ role: "assistant", text: output, tool_calls: [] }],
});

export const lineOf = (value: object): string => `${RawJson.of(value).finite().oneLine().text}\n`;
