import { useCallback, useEffect, useRef, useState } from "preact/hooks";
import type { ApiError } from "./api.js";
import { saved } from "./saved.js";

const EVERY_MS = 1000;
/** After a slow answer the pause is longer, so that an open page takes only a small share of its server. */
const PAUSE_TIMES_WORK = 4;

export interface Live<Data> {
  /** The last answer. It stays while an error lasts. */
  data: Data | undefined;
  error: ApiError | undefined;
  refresh(): void;
}

export interface Poll<Data> {
  /** Gets the previous answer, so that it can ask only for what follows. */
  load(previous: Data | undefined): Promise<Data>;
  /** Whether to ask again at once, after the usual pause, or never. */
  next?(data: Data): "now" | "later" | "never";
}

/**
 * Asks again a second after each answer, while the tab is in view. Asking, instead of being pushed to, means
 * that a page which stalls costs the server nothing. A new `subject` starts afresh.
 */
export function useLive<Data>(subject: string, given: Poll<Data>): Live<Data> {
  const latest = useRef(given);
  latest.current = given;
  const [state, setState] = useState<{ subject: string; data?: Data; error?: ApiError }>({ subject });
  const [round, setRound] = useState(0);

  useEffect(() => {
    let data = state.subject === subject ? state.data : undefined;
    let timer: number | undefined;
    let isCurrent = true;
    let workMs = 0;
    const poll = async (): Promise<void> => {
      const { load, next } = latest.current;
      let when: string = "later";
      const startedAt = performance.now();
      if (!document.hidden || data === undefined) {
        try {
          data = await load(data);
          when = next?.(data) ?? when;
          if (isCurrent) setState({ subject, data });
        } catch (error) {
          // A server that did not answer did no work.
          if ((error as ApiError).status === null) workMs = -Infinity;
          if (isCurrent) setState({ subject, data, error: error as ApiError });
        }
      }
      workMs += performance.now() - startedAt;
      if (!isCurrent || when === "never" || (saved && when === "later")) return;
      timer = window.setTimeout(poll, when === "now" ? 0 : Math.max(EVERY_MS, PAUSE_TIMES_WORK * workMs));
      if (when === "later") workMs = 0;
    };
    void poll();
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [subject, round]);

  const refresh = useCallback(() => setRound((count) => count + 1), []);
  const { data, error } = state.subject === subject ? state : { data: undefined, error: undefined };
  return { data, error, refresh };
}
