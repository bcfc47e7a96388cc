import { closeSync, constants, lstatSync, openSync, readSync, statSync } from "node:fs";
import * as z from "zod";
import type { RewardFile } from "../scoring/evidence.js";
import { type Archive, contentOf } from "./archive.js";

const REWARD_BYTES_MAX = 64 * 1024;
const NOT_SMALL = { problem: "its reward file is not a small file of text" };
const DECIMAL = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
/** Python writes `true` for a comparison, and Harbor counts that as 1. */
const numberSchema = z.union([z.number(), z.boolean().transform(Number)]);
const namedSchema = z.record(z.string(), numberSchema).refine((named) => Object.keys(named).length > 0);

/** A reward file holds a number, or a JSON object of numbers. */
export function readReward(file: string, links: "follow" | "refuse" = "follow"): RewardFile {
  const stats = (links === "follow" ? statSync : lstatSync)(file, { throwIfNoEntry: false });
  if (!stats) return null;
  // Reading a named pipe would never end.
  if (!stats.isFile() || stats.size > REWARD_BYTES_MAX) return NOT_SMALL;
  // What a sandbox left running may have swapped the file since.
  const guards = (constants.O_NONBLOCK ?? 0) | (links === "refuse" ? constants.O_NOFOLLOW : 0);
  const [fd, bytes] = [openSync(file, constants.O_RDONLY | guards), Buffer.alloc(stats.size)];
  try {
    readSync(fd, bytes);
  } finally {
    closeSync(fd);
  }
  return rewardIn(bytes);
}

/** The same for a file that is not on this machine. */
export async function receiveReward(file: Archive): Promise<RewardFile> {
  for await (const entry of file)
    return entry.kind === "file" && entry.size <= REWARD_BYTES_MAX
      ? rewardIn(await contentOf(entry))
      : NOT_SMALL;
  return null;
}

function rewardIn(bytes: Buffer): RewardFile {
  const text = bytes.toString().trim();
  if (DECIMAL.test(text) && Number.isFinite(Number(text))) return { reward: Number(text) };
  try {
    return { rewards: namedSchema.parse(JSON.parse(text)) };
  } catch {
    const content = text === "" ? "is blank" : `holds ${JSON.stringify(text.slice(0, 40))}`;
    return {
      problem: `its reward file ${content}, which is not a number such as 0.5, or a JSON object of numbers`,
    };
  }
}
