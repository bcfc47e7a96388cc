const REMEMBERED_MAX = 10_000;

/** What controls have shown of a recipe's tasks, which holds for all their samples. */
export class KnownResults {
  readonly #known = new Map<string, number>();

  get(key: string): number | undefined {
    return this.#known.get(key);
  }

  set(key: string, value: number): void {
    if (this.#known.size >= REMEMBERED_MAX) this.#known.delete(this.#known.keys().next().value as string);
    this.#known.set(key, value);
  }
}
