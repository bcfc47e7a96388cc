import { useLayoutEffect, useState } from "preact/hooks";
import { type Query, withQuery } from "./api.js";

/** A page that was scrolled is given this long to grow back to its height. */
const RESTORE_MS_MAX = 3000;

/** All of a view is in the URL's fragment: `#/rollouts/ID?log=stderr`. */
export interface Address {
  view: string;
  id: string | undefined;
  query: Record<string, string | undefined>;
}

export function currentAddress(): Address {
  const [path = "", search] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/s);
  const [view = "", id] = path.split("/");
  // As a query's value, because that decoding never throws on a mangled link.
  const decodedId = id ? (new URLSearchParams(`id=${id}`).get("id") ?? id) : undefined;
  return { view, id: decodedId, query: Object.fromEntries(new URLSearchParams(search)) };
}

export function useAddress(): Address {
  const [address, setAddress] = useState(currentAddress);
  useLayoutEffect(() => {
    const scrolling = new Scrolling();
    const update = (): void => {
      scrolling.arrive(currentAddress());
      setAddress(currentAddress());
    };
    addEventListener("hashchange", update);
    return () => removeEventListener("hashchange", update);
  }, []);
  return address;
}

/** A new page starts at its top, and Back returns to where the reader was. The browser would try before the data has come. */
class Scrolling {
  readonly #offsets = new Map<number, number>();
  #entry = this.#enter();
  #page = pageOf(currentAddress());

  constructor() {
    history.scrollRestoration = "manual";
  }

  arrive(address: Address): void {
    this.#offsets.set(this.#entry, scrollY);
    this.#entry = this.#enter();
    const [entry, isAnother] = [this.#entry, pageOf(address) !== this.#page];
    this.#page = pageOf(address);
    const offset = this.#offsets.get(entry) ?? (isAnother ? 0 : scrollY);
    const deadline = performance.now() + RESTORE_MS_MAX;
    const restore = (): void => {
      if (entry !== this.#entry) return;
      scrollTo(0, offset);
      if (scrollY < offset - 1 && performance.now() < deadline) requestAnimationFrame(restore);
    };
    requestAnimationFrame(restore);
  }

  #enter(): number {
    if (typeof history.state !== "number") history.replaceState(Math.random(), "");
    return history.state;
  }
}

const pageOf = ({ view, id, query }: Address): string =>
  JSON.stringify([view, id, query.cursor, query.first]);

export const linkTo = (path: string, query: Query = {}): string => `#/${withQuery(path, query)}`;

export function go(link: string): void {
  location.hash = link;
}

/** Says more exactly where the reader already is, so Back does not stop there. */
export function amendAddress(link: string): void {
  history.replaceState(history.state, "", link);
  dispatchEvent(new Event("hashchange"));
}
