/** A keeper's channel, two pipes and two logs for setup and the agent, and both sides of a model call or two. */
const FILES_A_ROLLOUT = 12;
const FILES_OF_REINS = 64;
/** So few fit under any system's limit, and asking for it takes longer than a short run. */
const SLOTS_ALWAYS_SAFE = 12;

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
