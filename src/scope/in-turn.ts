// Long reads share one thread with every model call, so each lets the others in after a slice of time.
import { setImmediate } from "node:timers/promises";

const SLICE_MS = 5;

function slicing(): () => Promise<void> | undefined {
  let endsAt = performance.now() + SLICE_MS;
  const begin = (): void => {
    endsAt = performance.now() + SLICE_MS;
  };
  return () => (performance.now() < endsAt ? undefined : setImmediate().then(begin));
}

/** The time that the consumer takes over each item counts too. */
export async function* inTurn<Item>(items: Iterable<Item> | AsyncIterable<Item>): AsyncGenerator<Item> {
  const pause = slicing();
  for await (const item of items) {
    yield item;
    await pause();
  }
}

/** Quicker, for many small items. */
export async function eachInTurn<Item>(items: Iterable<Item>, visit: (item: Item) => void): Promise<void> {
  const pause = slicing();
  for (const item of items) {
    visit(item);
    const paused = pause();
    if (paused) await paused;
  }
}
