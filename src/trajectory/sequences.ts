import { hash } from "node:crypto";
import { isConstrained } from "../apis/chat/constraints.js";
import { logProbsOf, tokenIdsOf } from "../apis/chat/tokens.js";
import { messagesOf } from "../apis/neutral.js";
import type { RawJson } from "../json/raw-json.js";
import { REWARD, rewardOf, type StoredEvent } from "../schemas/event.js";
import { type ConversationSize, Conversations, mainFirst } from "./same-conversation.js";
import { callOf, isSampled, policyVersionOf } from "./stored-call.js";

export interface SequenceCall {
  /** Its sampled tokens are those from `start` up to, and without, `end`. */
  start: number;
  end: number;
  policy_version: number;
  finish_reason: string | null;
  /** The server was told to force its tokens, as to fit a schema. */
  is_constrained: boolean;
  reward?: number;
  /** Those that its prompt added, in order. */
  images?: string[];
}

export interface Sequence {
  /** Exactly one of a rollout's is, and it comes first. */
  is_main: boolean;
  token_ids: number[];
  loss_mask: number[];
  /** Null unless the server gave one for every token that is trained. */
  log_probs: number[] | null;
  calls: SequenceCall[];
}

/** One sampled answer, with the part of its prompt that its parent does not have. */
interface Sample extends Omit<SequenceCall, "images"> {
  order: number;
  conversation: ConversationSize;
  /** How many answers its sequence has up to here. */
  depth: number;
  parent: Sample | undefined;
  children: Sample[];
  /** From its parent's `end` to its own. */
  tokens: Uint32Array;
  logProbs: number[] | null;
  addedImages: string[];
  /** Every image has the same placeholder tokens, so equal tokens are the same prompt only if these are too. */
  imageDigests: string[];
}

/**
 * Merges a rollout's calls into sequences. A call continues another only if that one's prompt and answer are
 * exactly how its own prompt starts, so nothing is ever spliced or tokenised again. An answer that several
 * sequences share is trained in the first.
 */
export function* sequencesOf(events: Iterable<StoredEvent>): Generator<Sequence> {
  const samples = samplesOf(events);
  const trained = new Set<Sample>();
  const main = mainOf(samples);
  const others = samples.filter((sample) => sample.children.length === 0 && sample !== main);
  for (const leaf of main ? [main, ...others] : []) {
    const path: Sample[] = [];
    for (let sample: Sample | undefined = leaf; sample; sample = sample.parent) path.push(sample);
    const tokens = new Uint32Array(leaf.end);
    const loss_mask: number[] = Array(leaf.end).fill(0);
    let log_probs: number[] | null = Array(leaf.end).fill(0);
    const calls: SequenceCall[] = [];
    const images: string[] = [];
    for (const sample of path.reverse()) {
      const { start, end, policy_version, finish_reason, is_constrained, reward, logProbs } = sample;
      tokens.set(sample.tokens, end - sample.tokens.length);
      images.push(...sample.addedImages);
      if (trained.has(sample)) continue;
      trained.add(sample);
      loss_mask.fill(1, start, end);
      if (!logProbs) log_probs = null;
      for (let at = start; log_probs && at < end; at++) log_probs[at] = logProbs?.[at - start] ?? 0;
      calls.push({
        start,
        end,
        policy_version,
        finish_reason,
        is_constrained,
        reward,
        images: images.length > 0 ? images.splice(0) : undefined,
      });
    }
    yield { is_main: leaf === main, token_ids: Array.from(tokens), loss_mask, log_probs, calls };
  }
}

/** The last answer of the main conversation's first sequence with the most answers. */
const mainOf = (samples: readonly Sample[]): Sample | undefined =>
  samples
    .filter(({ children }) => children.length === 0)
    .sort((a, b) => mainFirst(a.conversation, b.conversation) || b.depth - a.depth)[0];

function samplesOf(events: Iterable<StoredEvent>): Sample[] {
  const samples: Sample[] = [];
  const roots: Sample[] = [];
  const conversations = new Conversations();
  let latest: Sample[] = [];
  for (const event of events) {
    const reward = event.event_type === REWARD ? rewardOf(event.data) : null;
    if (reward !== null) for (const sample of latest) sample.reward = reward;
    if (!isSampled(event)) continue;
    const call = callOf(event);
    const { api, request, response } = call;
    const messages = /image/.test(request.text) ? [...messagesOf(api.read(request).items())] : [];
    const images = messages.flatMap((message) => message.images ?? []);
    const imageDigests = images.map((image) => hash("sha1", image));
    const about = { conversation: conversations.add(call), is_constrained: isConstrained(request) };
    latest = api.finishReasonsOf(response).flatMap((reason, choice) => {
      const ids = tokenIdsOf(response, choice);
      const [prompt, answer] = [idsIn(ids.prompt), idsIn(ids.response)];
      if (!prompt || !answer) return [];
      const parent = longestStartOf(prompt, imageDigests, roots);
      const tokens = new Uint32Array(prompt.length - (parent?.end ?? 0) + answer.length);
      tokens.set(prompt.subarray(parent?.end));
      tokens.set(answer, tokens.length - answer.length);
      const logProbs = logProbsOf(response.get("choices", choice))?.map(({ text }) => Number(text));
      const sample: Sample = {
        ...{ order: samples.length, parent, children: [], tokens, imageDigests },
        ...about,
        depth: (parent?.depth ?? 0) + 1,
        start: prompt.length,
        end: prompt.length + answer.length,
        policy_version: policyVersionOf(event),
        // Copies, since a slice of a call's text would keep all of that text in memory.
        finish_reason: structuredClone(reason) || null,
        addedImages: structuredClone(images.slice(parent?.imageDigests.length)),
        logProbs: logProbs?.length === answer.length ? logProbs : null,
      };
      (parent?.children ?? roots).push(sample);
      samples.push(sample);
      return sample;
    });
  }
  return samples;
}

function idsIn(list: RawJson | undefined): Uint32Array | undefined {
  const ids = list?.value() as unknown[] | undefined;
  return ids?.every((id): id is number => id === (id as number) >>> 0) ? Uint32Array.from(ids) : undefined;
}

const bytesOf = ({ buffer, byteOffset, byteLength }: Uint32Array): Buffer =>
  Buffer.from(buffer, byteOffset, byteLength);

/** Of two that are equally long, the later, since an agent that asks again goes on with the second answer. */
function longestStartOf(
  prompt: Uint32Array,
  imageDigests: readonly string[],
  roots: readonly Sample[],
): Sample | undefined {
  let best: Sample | undefined;
  for (const lists = [roots]; lists.length > 0; ) {
    for (const sample of lists.pop() ?? []) {
      const { end, tokens, order } = sample;
      if (end > prompt.length || !bytesOf(tokens).equals(bytesOf(prompt.subarray(end - tokens.length, end))))
        continue;
      if (sample.imageDigests.some((digest, at) => digest !== imageDigests[at])) continue;
      if (!best || end > best.end || (end === best.end && order > best.order)) best = sample;
      lists.push(sample.children);
    }
  }
  return best;
}
