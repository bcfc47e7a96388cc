import { availableParallelism } from "node:os";
import { isPromptAlone, SCRIPT_NAMES } from "../recipe/recipe.js";
import type { Options } from "./options.js";

/** A keeper's channel, two pipes and two logs for setup and the agent, and both sides of a model call or two. */
const FILES_A_ROLLOUT = 12;
const FILES_OF_REINS = 64;
/** So few fit under any system's limit, and asking for it takes longer than a short run. */
const SLOTS_ALWAYS_SAFE = 12;

/** For rollouts that start no program, and only wait for a model. */
const CALLS_AT_ONCE = 32;
const WAITING_AGENTS_MIN = 8;

export const slotsFor = (options: Options, onFewer: (message: string) => void): number =>
  affordableSlots(options.jobs ?? usualSlots(options), onFewer);

/** An agent that waits for a model leaves its core idle. Its tools and its check do not, so the rise is modest. */
function usualSlots(options: Options): number {
  const cores = availableParallelism();
  if (!options.model && !options.judge) return cores;
  const startsNothing = isPromptAlone(options) && SCRIPT_NAMES.every((name) => options[name] === undefined);
  return Math.max(2 * cores, startsNothing ? CALLS_AT_ONCE : WAITING_AGENTS_MIN);
}

/** As many of the wanted slots as the limit on open files allows. Past it, agents' calls would be dropped. */
export function affordableSlots(wanted: number, onFewer: (message: string) => void): number {
  if (wanted <= SLOTS_ALWAYS_SAFE) return wanted;
  Object.assign(process.report, { excludeNetwork: true });
  const { userLimits } = process.report.getReport() as {
    userLimits?: { open_files?: { soft: number | string } };
  };
  const limit = Number(userLimits?.open_files?.soft) || Infinity;
  const slots = Math.min(wanted, Math.max(1, Math.floor((limit - FILES_OF_REINS) / FILES_A_ROLLOUT)));
  if (slots < wanted) {
    const needed = FILES_OF_REINS + wanted * FILES_A_ROLLOUT;
    onFewer(
      `${wanted} at a time would be too many open files (the limit is ${limit}), so it is ${slots}. For more: ulimit -n ${needed}`,
    );
  }
  return slots;
}
