/** Keeps the values that were set last, up to a sum of their sizes. */
export class RecentValues<Value> {
  readonly #values = new Map<number, Value>();
  #bytes = 0;

  constructor(
    private readonly bytesMax: number,
    private readonly bytesOf: (value: Value) => number,
    private readonly onDropped?: (key: number, value: Value) => unknown,
  ) {}

  get(key: number): Value | undefined {
    return this.#values.get(key);
  }

  set(key: number, value: Value): void {
    this.delete(key);
    this.#values.set(key, value);
    this.#bytes += this.bytesOf(value);
    for (const [oldest, dropped] of this.#values) {
      if (this.#bytes <= this.bytesMax) break;
      this.delete(oldest);
      this.onDropped?.(oldest, dropped);
    }
  }

  delete(key: number): void {
    const value = this.#values.get(key);
    if (value !== undefined) this.#bytes -= this.bytesOf(value);
    this.#values.delete(key);
  }
}
