import { useEffect, useState } from "preact/hooks";
import { type Query, withQuery } from "./api.js";

/** All of a view is in the URL's fragment: `#/rollouts/ID?log=stderr`. */
export interface Place {
  view: string;
  id: string | undefined;
  query: Record<string, string | undefined>;
}

function currentPlace(): Place {
  const [path = "", search] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/s);
  const [view = "", id] = path.split("/");
  // As a query's value, because that decoding never throws on a mangled link.
  const decodedId = id ? (new URLSearchParams(`id=${id}`).get("id") ?? id) : undefined;
  return { view, id: decodedId, query: Object.fromEntries(new URLSearchParams(search)) };
}

export function usePlace(): Place {
  const [place, setPlace] = useState(currentPlace);
  useEffect(() => {
    const update = (): void => setPlace(currentPlace());
    addEventListener("hashchange", update);
    return () => removeEventListener("hashchange", update);
  }, []);
  return place;
}

export const linkTo = (path: string, query: Query = {}): string => `#/${withQuery(path, query)}`;

export function go(link: string): void {
  location.hash = link;
}
