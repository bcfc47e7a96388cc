import { onTestFinished } from "vitest";
import { Store } from "../../src/store/store.js";
import { scratchFolder } from "./scratch.js";

/** A store that is closed when the current test ends. */
export function openStore(folder = scratchFolder(), clock = undefined) {
  const store = new Store(folder, clock);
  onTestFinished(() => store.close());
  return store;
}
