import { existsSync } from "node:fs";
import { join } from "node:path";
import { type Command, Option } from "commander";
import { BadInputError } from "../../errors/bad-input.js";
import type { Inspection } from "../../schemas/inspection.js";
import { DATABASE_FILE, Store } from "../../store/store.js";
import { endQuietlyOnClosedPipe } from "../output.js";
import { type GatewayFlags, keyOption, stateOption, urlOption } from "../shared-flags.js";

export const addSourceOptions = (command: Command): Command =>
  command.addOption(stateOption()).addOption(urlOption()).addOption(keyOption());

export const ROLLOUT_ARGUMENT =
  "its id, a unique start of that, or its task's name or number: 19, or 19.2 for sample 2";
export const runOption = (): Option =>
  new Option("--run <name>", "the run that a task is of (default: the current one)");

/** Looking must not create what it looks for. */
export function openExistingStore(folder: string): Store {
  if (existsSync(join(folder, DATABASE_FILE))) return new Store(folder);
  throw new BadInputError(
    `There is no Reins state in ${folder}. Start a run here, or name another folder with --state.`,
  );
}

/** The gateway or the state folder that the flags name. A typed `--state` outranks `REINS_URL`. */
export function sourceOf(command: Command): GatewayFlags & { state: string } {
  const { state, url, key } = command.opts<GatewayFlags & { state: string }>();
  const isTyped = (flag: string): boolean => command.getOptionValueSource(flag) === "cli";
  if (isTyped("state") && isTyped("url")) throw new BadInputError("Give --state or --url, not both.");
  return { state, key, url: url && !isTyped("state") ? url : undefined };
}

export async function openInspection({
  state,
  url,
  key,
}: ReturnType<typeof sourceOf>): Promise<{ inspection: Inspection; close(): unknown }> {
  if (url) {
    const { Connection } = await import("../../client/connection.js");
    const { inspectionThrough } = await import("../../client/inspection-client.js");
    const connection = new Connection({ url, key });
    return { inspection: inspectionThrough(connection), close: () => connection.close() };
  }
  const { Inspector } = await import("../../results/inspector.js");
  const store = openExistingStore(state);
  return { inspection: new Inspector(store), close: () => store.close() };
}

/** For a command that owns nothing, and only looks. */
export async function withInspection(
  command: Command,
  work: (inspection: Inspection) => Promise<void>,
): Promise<void> {
  const { inspection, close } = await openInspection(sourceOf(command));
  endQuietlyOnClosedPipe();
  await work(inspection).finally(close);
}
