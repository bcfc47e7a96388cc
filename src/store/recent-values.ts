/** Keeps the values that were set last, up to a sum of their sizes. By default each has the size 1. */
export class RecentValues<Key, Value> {
  readonly #values = new Map<Key, Value>();
  #size = 0;

  constructor(
    private readonly sizeMax: number,
    private readonly sizeOf: (value: Value) => number = () => 1,
  ) {}

  get(key: Key): Value | undefined {
    return this.#values.get(key);
  }

  set(key: Key, value: Value): void {
    this.take(key);
    this.#values.set(key, value);
    this.#size += this.sizeOf(value);
    if (this.#size <= this.sizeMax) return;
    for (const oldest of this.#values.keys()) {
      this.take(oldest);
      if (this.#size <= this.sizeMax) return;
    }
  }

  /** Removes a value, and returns it. */
  take(key: Key): Value | undefined {
    const value = this.#values.get(key);
    if (value !== undefined) this.#size -= this.sizeOf(value);
    this.#values.delete(key);
    return value;
  }
}
