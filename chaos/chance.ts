import { createHash } from "node:crypto";

/** Seeded choices. Real processes keep their own time, so a seed repeats the plan and not the run. */
export class Chance {
  #drawn = 0;

  constructor(private readonly seed: string) {}

  between(least: number, most: number): number {
    const draw = createHash("sha256")
      .update(`${this.seed} ${this.#drawn++}`)
      .digest()
      .readUInt32BE();
    return least + (draw % (most - least + 1));
  }

  pick<Choice>(choices: readonly Choice[]): Choice {
    return choices[this.between(0, choices.length - 1)] as Choice;
  }
}
