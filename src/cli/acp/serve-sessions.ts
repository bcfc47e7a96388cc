import { totalmem } from "node:os";
import type { Command } from "commander";
import type { Logger } from "pino";
import { SessionRegistry } from "../../gateway/sessions/registry.js";
import { LIMIT_OPTIONS, limitsOf } from "../../recipe/limits.js";
import { type NamedCommands, parseNamedCommand } from "../../recipe/named-commands.js";
import { parseDuration, parseSize } from "../../recipe/quantities.js";
import { inheritedEnvironment } from "../../sandboxes/variables.js";
import { fromCallersFolder } from "../../sessions/command.js";
import { SessionHost } from "../../sessions/index.js";
import { requireKeeper } from "../../tree/keeper.js";
import { addOptions, optionsGiven } from "../option-flags.js";

const IDLE_MS_DEFAULT = 20 * 60_000;
const AVAILABLE_SHARE_MIN = 0.05;
const SAMPLE_MS_MAX = 5000;

export interface SessionFlags {
  acpAgent?: NamedCommands;
  evictAfter?: number;
  evictAbove?: number;
}

export function addSessionFlags(command: Command): Command {
  return addOptions(
    command
      .optionsGroup("ACP sessions (the limits hold for each one's agent):")
      .option(
        "--acp-agent <NAME=COMMAND>",
        "an agent that `reins session new NAME` may start",
        parseNamedCommand,
      )
      .option(
        "--evict-after <duration>",
        "stop an agent that has been idle this long (default: 20m; 0 for never)",
        parseDuration,
      )
      .option("--evict-above <size>", "stop the longest idle while all together use more memory", parseSize),
    LIMIT_OPTIONS,
  );
}

export async function hostSessions(
  flags: SessionFlags,
  key: string,
  log: Logger,
): Promise<{ host: SessionHost; registry: SessionRegistry }> {
  const {
    acpAgent = new Map<string, string[]>(),
    evictAfter = IDLE_MS_DEFAULT,
    evictAbove = Number.POSITIVE_INFINITY,
  } = flags;
  if (acpAgent.size > 0) await requireKeeper();
  const host = new SessionHost({
    sampleMs: Math.min(evictAfter || SAMPLE_MS_MAX, SAMPLE_MS_MAX),
    eviction: {
      idleMs: evictAfter || undefined,
      isUnderPressure: (memoryBytes) => memoryBytes > evictAbove || isMachineShortOfMemory(),
    },
  });
  const shared = { ...limitsOf(optionsGiven(flags, LIMIT_OPTIONS)), env: inheritedEnvironment([key]) };
  const agents = new Map(
    Array.from(acpAgent, ([name, command]) => [name, { ...shared, command: fromCallersFolder(command) }]),
  );
  return { host, registry: new SessionRegistry(host, agents, log) };
}

function isMachineShortOfMemory(): boolean {
  // macOS counts its file cache as used, so it always looks short.
  if (process.platform === "darwin") return false;
  return (
    process.availableMemory() <
    AVAILABLE_SHARE_MIN * Math.min(process.constrainedMemory() || Infinity, totalmem())
  );
}
