/** Text in parts, some of which are in UTF-8 already. */
export type Parts = readonly (string | Buffer)[];

/** Longer than most model calls. */
const SCRATCH_BYTES = 4 * 1024 * 1024;

export const byteLengthOf = (parts: Parts): number =>
  parts.reduce((sum: number, part) => sum + Buffer.byteLength(part), 0);

/** The parts as one run of bytes, with no copy in between. */
export function utf8Of(parts: Parts, allocate: (length: number) => Buffer = Buffer.allocUnsafe): Buffer {
  const bytes = allocate(byteLengthOf(parts));
  let at = 0;
  for (const part of parts) at += typeof part === "string" ? bytes.write(part, at) : part.copy(bytes, at);
  return bytes;
}

/**
 * Makes a function that hands out the same memory each time, so that each call overwrites the bytes of the one before.
 * Every new buffer brings V8's next full collection nearer.
 */
export function scratch(): (length: number) => Buffer {
  let memory: Buffer | undefined;
  return (length) => {
    if (length > SCRATCH_BYTES) return Buffer.allocUnsafe(length);
    memory ??= Buffer.allocUnsafeSlow(SCRATCH_BYTES);
    return memory.subarray(0, length);
  };
}

/** Copies nothing if there is only one. */
export const joined = (parts: readonly Buffer[]): Buffer =>
  (parts.length === 1 && parts[0]) || Buffer.concat(parts);
