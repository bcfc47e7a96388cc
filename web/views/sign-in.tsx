import type { VNode } from "preact";
import { storedKey, storeKey } from "../api.js";

export function SignIn({ onKey }: { onKey(): void }): VNode {
  const submit = (event: Event): void => {
    event.preventDefault();
    storeKey(String(new FormData(event.currentTarget as HTMLFormElement).get("key")).trim());
    onKey();
  };
  return (
    <form class="welcome" onSubmit={submit}>
      <h1>This gateway has a key</h1>
      <p>
        It is the <code>key</code> that Reins was started with. It is kept in this tab only.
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
        <button type="submit">Sign in</button>
      </div>
      {storedKey() !== null && (
        <p class="text-bad" role="alert">
          That key was refused.
        </p>
      )}
    </form>
  );
}
