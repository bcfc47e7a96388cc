/** A byte order mark in Latin-1, and space. */
const LEAD = /^(?:\xef\xbb\xbf)?\s*/;

/**
 * Only the newest document has its Latin-1, and only for this tick. Its parts must not hold that: a call that has
 * waited for its model is old to V8, and all that it points to stays until the whole heap is collected.
 */
let newest: { document: Buffer; latin1: string } | undefined;

function forgetNewest(): void {
  newest = undefined;
}

/** A part of a JSON document that is still in UTF-8. */
export class Undecoded {
  private constructor(
    private readonly document: Buffer,
    private readonly start: number,
    private readonly end: number,
  ) {}

  /** The whole document, without the space around it. */
  static trimmed(document: Buffer): Undecoded {
    const latin1 = document.toString("latin1");
    if (!newest) process.nextTick(forgetNewest);
    newest = { document, latin1 };
    return new Undecoded(document, LEAD.exec(latin1)?.[0].length ?? 0, latin1.trimEnd().length);
  }

  get length(): number {
    return this.end - this.start;
  }

  get first(): string {
    return String.fromCharCode(this.document[this.start] ?? 0);
  }

  part(start: number, end: number): Undecoded {
    return new Undecoded(this.document, this.start + start, this.start + end);
  }

  bytes(): Buffer {
    return this.document.subarray(this.start, this.end);
  }

  text(): string {
    return this.document.toString("utf8", this.start, this.end);
  }

  /** One character for each byte, which is quick to make. JSON's own characters are the same in it, so it can be scanned. */
  latin1(): string {
    const { document, start, end } = this;
    return newest?.document === document
      ? newest.latin1.slice(start, end)
      : document.toString("latin1", start, end);
  }
}
