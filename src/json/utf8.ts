/** The parts as one run of bytes, with no copy in between. Text that is all ASCII need not be encoded. */
export function utf8Of(parts: readonly (string | Buffer)[]): Buffer {
  const lengths = parts.map((part) => Buffer.byteLength(part));
  const bytes = Buffer.allocUnsafe(lengths.reduce((sum, length) => sum + length, 0));
  let at = 0;
  parts.forEach((part, index) => {
    const encoding = lengths[index] === part.length ? "latin1" : "utf8";
    at += typeof part === "string" ? bytes.write(part, at, encoding) : part.copy(bytes, at);
  });
  return bytes;
}
