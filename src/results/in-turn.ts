import { setImmediate } from "node:timers/promises";

const ITEMS_BETWEEN_PAUSES = 500;

/** Visits every item, and lets the gateway answer other requests on the way. */
export async function eachInTurn<Item>(items: Iterable<Item>, visit: (item: Item) => void): Promise<void> {
  let count = 0;
  for (const item of items) {
    visit(item);
    if (++count % ITEMS_BETWEEN_PAUSES === 0) await setImmediate();
  }
}
