/** Bytes in parts, so that what is long need not be copied. */
export type Rope = readonly Buffer[];

const APART_BYTES_MIN = 8 * 1024;

export const byteLengthOf = (parts: readonly (string | Buffer)[]): number =>
  parts.reduce((sum: number, part) => sum + Buffer.byteLength(part), 0);

/** Text in parts, some of which are in UTF-8 already. Long bytes stay as they are, and all between them is joined. */
export function ropeOf(parts: readonly (string | Buffer)[]): Buffer[] {
  const [rope, short]: [Buffer[], (string | Buffer)[]] = [[], []];
  function flush(): void {
    if (short.length === 0) return;
    const bytes = Buffer.allocUnsafe(byteLengthOf(short));
    let at = 0;
    for (const part of short.splice(0))
      at += typeof part === "string" ? bytes.write(part, at) : part.copy(bytes, at);
    rope.push(bytes);
  }
  for (const part of parts) {
    if (typeof part === "string" || part.length < APART_BYTES_MIN) short.push(part);
    else {
      flush();
      rope.push(part);
    }
  }
  flush();
  return rope;
}

/** Copies nothing if there is only one. */
export const joined = (parts: Rope): Buffer => (parts.length === 1 && parts[0]) || Buffer.concat(parts);
