import { randomUUID } from "node:crypto";
import { createWriteStream } from "node:fs";
import { rename, rm } from "node:fs/promises";
import { pipeline } from "node:stream/promises";
import { type Command, Option } from "commander";
import { BadInputError } from "../../errors/bad-input.js";
import { redactor } from "../../results/redaction.js";
import { savedPage } from "../../results/saved-page.js";
import type { Inspection } from "../../schemas/inspection.js";
import type { SavedParts } from "../../schemas/saved-page.js";
import { print } from "../output.js";
import { sourceOf } from "./source.js";

const BUFFERED_BYTES = 2 ** 20;

export const htmlOption = (): Option =>
  new Option("--html <file>", "also write one page that opens with no server, with conversations and diffs");

/** An earlier file of that name stays until the new one is whole. */
export async function saveHtml(
  command: Command,
  inspection: Inspection,
  path: string,
  runs: readonly string[],
  comparison?: SavedParts["head"]["comparison"],
): Promise<void> {
  const draft = `${path}.${randomUUID().slice(0, 8)}.tmp`;
  try {
    const page = savedPage(inspection, runs, comparison, redactor(process.env, sourceOf(command).key));
    // A stream joins the many small parts into few writes.
    await pipeline(page, createWriteStream(draft, { highWaterMark: BUFFERED_BYTES }));
    await rename(draft, path);
  } catch (error) {
    await rm(draft, { force: true });
    const { syscall, code } = error as NodeJS.ErrnoException;
    throw syscall ? new BadInputError(`Cannot write ${path}: ${code}.`, { cause: error }) : error;
  }
  await print(`Wrote ${path}\n`, process.stderr);
}
