import { availableParallelism } from "node:os";
import type { EngineRequest } from "./engine.js";
import { SHARED_MEMORY_BYTES } from "./steps.js";

/** For the keepers and the relay, beside what the stages may have. */
const OWN_BYTES = 64 * 1024 * 1024;
const OWN_PROCESSES = 300;
/** The kernel counts threads. */
const THREADS_PER_PROCESS = 64;

/** What the kernel is to allow a whole sandbox. A full /dev/shm must not leave its keepers short of memory. */
export function kernelLimits({
  cpus,
  memoryBytesMax,
  processesMax,
}: EngineRequest["limits"]): Partial<Record<"cpus" | "bytes" | "threads", number>> {
  return {
    cpus: cpus && Math.min(cpus, availableParallelism()),
    bytes: memoryBytesMax && memoryBytesMax + SHARED_MEMORY_BYTES + OWN_BYTES,
    threads: processesMax && processesMax * THREADS_PER_PROCESS + OWN_PROCESSES,
  };
}
