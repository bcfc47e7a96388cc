import type { Readable } from "node:stream";

/** The end of some output, up to a number of bytes, always made of whole characters. */
export class TextTail {
  /** May hold up to twice the limit, so that trimming is rare. */
  #text = "";
  #isTruncated = false;

  constructor(private readonly bytesMax: number) {}

  /** Each stream is decoded apart, so a character that arrives in pieces is not split by the other's output. */
  take(stream: Readable | null): void {
    const decoder = new TextDecoder();
    stream
      ?.on("data", (chunk: Buffer) => this.#append(decoder.decode(chunk, { stream: true })))
      .on("end", () => this.#append(decoder.decode()));
  }

  read(): { text: string; isTruncated: boolean } {
    this.#trim();
    return { text: this.#text, isTruncated: this.#isTruncated };
  }

  #append(text: string): void {
    this.#text += text;
    if (this.#text.length > 2 * this.bytesMax) this.#trim();
  }

  #trim(): void {
    if (Buffer.byteLength(this.#text) <= this.bytesMax) return;
    const bytes = Buffer.from(this.#text);
    let start = bytes.length - this.bytesMax;
    while (isContinuation(bytes[start])) start++;
    this.#text = bytes.toString("utf8", start);
    this.#isTruncated = true;
  }
}

const isContinuation = (byte = 0): boolean => (byte & 0b1100_0000) === 0b1000_0000;
