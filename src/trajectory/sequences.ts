import { hash } from "node:crypto";
import { isConstrained } from "../apis/chat/constraints.js";
import { type Temperature, temperatureOf } from "../apis/chat/temperature.js";
import { listText, logProbsText, tokenIdsOf } from "../apis/chat/tokens.js";
import { messagesOf } from "../apis/neutral.js";
import { RawJson } from "../json/raw-json.js";
import { REWARD, rewardOf, type StoredEvent } from "../schemas/event.js";
import { eachInTurn } from "../scope/in-turn.js";
import { grownCall } from "./growth.js";
import { type ConversationSize, Conversations, mainFirst } from "./same-conversation.js";
import { type CallVersions, callOf, isSampled, versionsOf } from "./stored-call.js";

export interface SequenceCall extends CallVersions {
  /** Its sampled tokens are those from `start` up to, and without, `end`. */
  start: number;
  end: number;
  finish_reason: string | null;
  /** The server was told to force its tokens, as to fit a schema. */
  is_constrained: boolean;
  reward?: number;
  /** Those that its prompt added, in order. */
  images?: string[];
}

/** Its lists of numbers stay the text that the server sent, since parsing them would cost more than all the rest. */
export interface Sequence extends Temperature {
  /** Exactly one of a rollout's is, and it comes first. */
  is_main: boolean;
  token_ids: RawJson;
  loss_mask: RawJson;
  /** Null unless the server gave one for every token that is trained. */
  log_probs: RawJson | null;
  calls: SequenceCall[];
}

/** One sampled answer, with the part of its prompt that its parent does not have. Lists are as `listText` has them. */
interface Sample {
  call: SequenceCall;
  temperature: Temperature;
  order: number;
  /** Its call's place among those that were sampled. */
  callNumber: number;
  /** How many answers its sequence has up to here. */
  depth: number;
  parent: Sample | undefined;
  children: Sample[];
  /** From its parent's end to its own. */
  tokens: string;
  /** The length of the text of all its sequence's tokens up to here. */
  textEnd: number;
  /** Of the text of its answer, with which `tokens` ends. */
  answerLength: number;
  logProbs: string | null;
  addedImages: string[];
  /** Every image has the same placeholder tokens, so equal tokens are the same prompt only if these are too. */
  imageDigests: string[];
}

const listOf = (text: string): RawJson => new RawJson(`[${text.slice(0, -1)}]`);

/**
 * Merges a rollout's calls into sequences. A call continues another only if that one's prompt and answer are
 * exactly how its own prompt starts, so nothing is ever spliced or tokenised again. An answer that several
 * sequences share is trained in the first.
 */
export async function* sequencesOf(readEvents: () => Iterable<StoredEvent>): AsyncGenerator<Sequence> {
  const leaves = (await samplesOf(readEvents())).filter(({ children }) => children.length === 0);
  const main = leaves.length > 1 ? await mainAmong(leaves, readEvents()) : leaves[0];
  const trained = new Set<Sample>();
  for (const leaf of main ? [main, ...leaves.filter((other) => other !== main)] : []) {
    const path: Sample[] = [];
    for (let sample: Sample | undefined = leaf; sample; sample = sample.parent) path.push(sample);
    let [tokens, mask, logProbs, hasLogProbs] = ["", "", "", true];
    const calls: SequenceCall[] = [];
    const images: string[] = [];
    for (const sample of path.reverse()) {
      tokens += sample.tokens;
      images.push(...sample.addedImages);
      if (trained.has(sample)) continue;
      trained.add(sample);
      const { start, end } = sample.call;
      const untrained = "0,".repeat(start - (calls.at(-1)?.end ?? 0));
      mask += untrained + "1,".repeat(end - start);
      logProbs += untrained + sample.logProbs;
      hasLogProbs &&= sample.logProbs !== null;
      calls.push({ ...sample.call, images: images.length > 0 ? images.splice(0) : undefined });
    }
    yield {
      is_main: leaf === main,
      token_ids: listOf(tokens),
      loss_mask: listOf(mask),
      log_probs: hasLogProbs ? listOf(logProbs) : null,
      ...leaf.temperature,
      calls,
    };
  }
}

/** The last answer of the main conversation's first sequence with the most answers. */
async function mainAmong(
  leaves: readonly Sample[],
  events: Iterable<StoredEvent>,
): Promise<Sample | undefined> {
  const conversations = new Conversations();
  const ofCalls: ConversationSize[] = [];
  await eachInTurn(events, (event) => isSampled(event) && ofCalls.push(conversations.add(event)));
  return leaves
    .flatMap((leaf) => {
      const conversation = ofCalls[leaf.callNumber];
      return conversation ? { leaf, conversation } : [];
    })
    .sort((a, b) => mainFirst(a.conversation, b.conversation) || b.leaf.depth - a.leaf.depth)[0]?.leaf;
}

async function samplesOf(events: Iterable<StoredEvent>): Promise<Sample[]> {
  const samples: Sample[] = [];
  const roots: Sample[] = [];
  /** By each call's `seq`. */
  const byCall = new Map<number, Sample[]>();
  let latest: Sample[] = [];
  let callNumber = -1;
  await eachInTurn(events, (event) => {
    const reward = event.event_type === REWARD ? rewardOf(event.data) : null;
    if (reward !== null) for (const { call } of latest) call.reward = reward;
    if (!isSampled(event)) return;
    callNumber++;
    const { call, images, promptOf } = growingFrom(event, byCall, samples) ?? readWhole(event, roots);
    const { api, request, response } = call;
    latest = api.finishReasonsOf(response).flatMap((reason, choice) => {
      const ids = tokenIdsOf(response, choice);
      if (!ids.prompt || !ids.response) return [];
      const [{ parent, added, imageDigests }, answer] = [
        promptOf(listText(ids.prompt)),
        listText(ids.response),
      ];
      if (NOT_AN_ID.test(added) || NOT_AN_ID.test(answer)) return [];
      const [start, length] = [(parent?.call.end ?? 0) + countOf(added), countOf(answer)];
      const addedImages = imageDigests.length - (parent?.imageDigests.length ?? 0);
      // Copies, since a slice of a call's text would keep all of that text in memory.
      const sample: Sample = {
        call: {
          start,
          end: start + length,
          ...versionsOf(event),
          finish_reason: structuredClone(reason) || null,
          is_constrained: isConstrained(request),
        },
        temperature: temperatureOf(request, response),
        order: samples.length,
        callNumber,
        depth: (parent?.depth ?? 0) + 1,
        parent,
        children: [],
        tokens: [added, answer].join(""),
        textEnd: (parent?.textEnd ?? 0) + added.length + answer.length,
        answerLength: answer.length,
        logProbs: logProbsText(response.get("choices", choice), length),
        addedImages: addedImages > 0 ? structuredClone(images.slice(-addedImages)) : [],
        imageDigests,
      };
      (parent?.children ?? roots).push(sample);
      samples.push(sample);
      return sample;
    });
    byCall.set(event.seq, latest);
  });
  return samples;
}

interface Reading {
  call: ReturnType<typeof callOf>;
  /** The last of its request's. */
  images: string[];
  /** Which sample a prompt goes on from, and what it adds to that. */
  promptOf(text: string): Pick<Sample, "parent" | "imageDigests"> & { added: string };
}

const digestsOf = (images: readonly string[]): string[] => images.map((image) => hash("sha1", image));

function readWhole(event: StoredEvent, roots: readonly Sample[]): Reading {
  const call = callOf(event);
  const messages = call.request.text.includes("image")
    ? [...messagesOf(call.api.read(call.request).items())]
    : [];
  const images = messages.flatMap((message) => message.images ?? []);
  const imageDigests = digestsOf(images);
  return {
    call,
    images,
    promptOf(prompt) {
      const parent = longestStartOf(prompt, imageDigests, roots);
      return { parent, imageDigests, added: prompt.slice(parent?.textEnd) };
    },
  };
}

/** The usual case, which needs only the end of the prompt: it goes on from the one answer of the call that it grew from. */
function growingFrom(
  event: StoredEvent,
  byCall: ReadonlyMap<number, Sample[]>,
  samples: readonly Sample[],
): Reading | undefined {
  const grown = grownCall(event);
  const [parent, other] = (grown && byCall.get(grown.after)) ?? [];
  if (!grown || !parent || other || grown.call.response.get("choices", 1)) return undefined;
  const [before, now] = [grown.before, grown.call].map(({ response }) => tokenIdsOf(response).prompt);
  if (!before || !now) return undefined;
  const [shared, end] = [listText(before) + parent.tokens.slice(-parent.answerLength), listText(now)];
  if (!end.startsWith(shared)) return undefined;
  const offset = parent.textEnd - shared.length;
  const mayAlsoBeParent = (sample: Sample): boolean =>
    sample.textEnd >= parent.textEnd &&
    sample !== parent &&
    end.endsWith(
      sample.tokens.slice(-Math.min(sample.answerLength, shared.length)),
      sample.textEnd - offset,
    ) &&
    sample.textEnd - offset <= end.length;
  if (samples.some(mayAlsoBeParent)) return undefined;
  const images = grown.added.flatMap((message) => message.images ?? []);
  const imageDigests = [...parent.imageDigests, ...digestsOf(images)];
  return {
    call: grown.call,
    images,
    promptOf: () => ({ parent, imageDigests, added: end.slice(shared.length) }),
  };
}

const NOT_AN_ID = /[^\d,]/;
const COMMA = 0x2c;

function countOf(list: string): number {
  let count = 0;
  const bytes = Buffer.from(list, "latin1");
  for (let at = 0; at < bytes.length; at++) count += Number(bytes[at] === COMMA);
  return count;
}

/** Of two that are equally long, the later, since an agent that asks again goes on with the second answer. */
function longestStartOf(
  prompt: string,
  imageDigests: readonly string[],
  roots: readonly Sample[],
): Sample | undefined {
  let best: Sample | undefined;
  for (const lists = [roots]; lists.length > 0; ) {
    for (const sample of lists.pop() ?? []) {
      const { textEnd, tokens, order } = sample;
      if (prompt.slice(textEnd - tokens.length, textEnd) !== tokens) continue;
      if (sample.imageDigests.some((digest, at) => digest !== imageDigests[at])) continue;
      if (!best || textEnd > best.textEnd || (textEnd === best.textEnd && order > best.order)) best = sample;
      lists.push(sample.children);
    }
  }
  return best;
}
