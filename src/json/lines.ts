const LINE_FEED = 0x0a;

/** Splits bytes into lines of text, a chunk's worth at a time. Throws before a line can outgrow the limit. */
export async function* linesOf(
  chunks: AsyncIterable<Buffer>,
  limit?: { bytesMax: number; error(): Error },
): AsyncGenerator<string[]> {
  let partial: Buffer[] = [];
  let partialBytes = 0;
  for await (const chunk of chunks) {
    const end = chunk.lastIndexOf(LINE_FEED);
    if (limit && partialBytes + (end < 0 ? chunk.length : chunk.indexOf(LINE_FEED)) > limit.bytesMax)
      throw limit.error();
    if (end >= 0) {
      yield Buffer.concat([...partial, chunk.subarray(0, end)])
        .toString()
        .split("\n");
      partial = [];
      partialBytes = 0;
    }
    partial.push(chunk.subarray(end + 1));
    partialBytes += chunk.length - (end + 1);
  }
  if (partialBytes > 0) yield [Buffer.concat(partial).toString()];
}
