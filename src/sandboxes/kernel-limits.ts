import { availableParallelism } from "node:os";
import type { EngineRequest } from "./engine.js";
import { SHARED_MEMORY_BYTES } from "./steps.js";

/** For the keepers and the relay, beside what the stages may have. */
const OWN_BYTES = 64 * 1024 * 1024;
const OWN_PROCESSES = 300;
/** The kernel counts threads. */
const THREADS_PER_PROCESS = 64;

/** Beyond a container's usual ones. They are for the first process, which makes each stage's namespaces, and a stage keeps none. */
export const capabilitiesFor = (sharesNetwork: boolean): string[] => [
  ...["SYS_ADMIN", "SYS_PTRACE", "AUDIT_WRITE", "SYS_CHROOT"],
  ...(sharesNetwork ? [] : ["NET_ADMIN", "NET_RAW"]),
];

/** What the kernel is to allow a whole sandbox. A full /dev/shm must not leave its keepers short of memory. */
export function kernelLimits(
  { cpus, memoryBytesMax, processesMax }: EngineRequest["limits"],
  processors = availableParallelism(),
): Partial<Record<"cpus" | "bytes" | "threads", number>> {
  return {
    cpus: cpus && Math.min(cpus, processors),
    bytes: memoryBytesMax && memoryBytesMax + SHARED_MEMORY_BYTES + OWN_BYTES,
    threads: processesMax && processesMax * THREADS_PER_PROCESS + OWN_PROCESSES,
  };
}
