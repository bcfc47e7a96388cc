import { useCallback, useEffect, useRef, useState } from "preact/hooks";
import type { ApiError } from "./api.js";

const EVERY_MS = 1000;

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
  /** Whether to ask again after an error. Default true. */
  isRetried?: boolean;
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
    const poll = async (): Promise<void> => {
      const { load, next, isRetried = true } = latest.current;
      let when: string = "later";
      if (!document.hidden || data === undefined) {
        try {
          data = await load(data);
          when = next?.(data) ?? when;
          if (isCurrent) setState({ subject, data });
        } catch (error) {
          if (!isRetried) when = "never";
          if (isCurrent) setState({ subject, data, error: error as ApiError });
        }
      }
      if (isCurrent && when !== "never") timer = window.setTimeout(poll, when === "now" ? 0 : EVERY_MS);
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
