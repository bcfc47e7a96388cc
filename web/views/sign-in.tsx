import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { type ApiError, get, rememberWanted, storeKey } from "../api.js";

export function SignIn({ onAccepted }: { onAccepted(): void }): VNode {
  const [state, setState] = useState<"asking" | "checking" | ApiError>("asking");
  useEffect(() => rememberWanted(location.hash));
  useEffect(() => () => rememberWanted(null), []);
  const submit = (event: Event): void => {
    event.preventDefault();
    storeKey(String(new FormData(event.currentTarget as HTMLFormElement).get("key")).trim());
    setState("checking");
    get("overview", { window: 0 }).then(onAccepted, setState);
  };
  return (
    <form class="welcome" onSubmit={submit}>
      <h1>Sign in</h1>
      <p>
        Give the <code>key</code> that Reins was started with, or open the link that <code>reins view</code>{" "}
        printed. It is kept in this tab only.
      </p>
      <div class="filters">
        <input
          name="key"
          type="password"
          autocomplete="current-password"
          aria-label="Key"
          placeholder="Key"
          required
          pattern="[ -~]+"
        />
        <button type="submit" disabled={state === "checking"}>
          {state === "checking" ? "Checking…" : "Sign in"}
        </button>
      </div>
      {typeof state === "object" && (
        <p class="text-bad" role="alert">
          {state.status === 401 ? "That key was refused." : state.message}
        </p>
      )}
    </form>
  );
}
