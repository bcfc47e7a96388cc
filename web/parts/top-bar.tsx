import type { VNode } from "preact";
import { formatTime } from "../../src/wording/figures.js";
import { storedKey, storeKey } from "../api.js";
import { type Address, linkTo } from "../location.js";
import { saved } from "../saved.js";

const THEME_ITEM = "reins theme";
const TABS = {
  "": "Overview",
  tasks: "Tasks",
  rollouts: "Rollouts",
  compare: "Compare",
  sessions: "Sessions",
};

/** Until the user chooses, the system's theme applies. */
export function applyTheme(): void {
  document.documentElement.style.colorScheme = localStorage.getItem(THEME_ITEM) ?? "";
}

function switchTheme(): void {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  localStorage.setItem(
    THEME_ITEM,
    (localStorage.getItem(THEME_ITEM) ?? system) === "dark" ? "light" : "dark",
  );
  applyTheme();
}

function signOut(): void {
  storeKey(null);
  location.reload();
}

export const TopBar = ({
  address,
  link,
}: {
  address: Address;
  link: "live" | "connecting" | "disconnected" | "signed out" | "gone";
}): VNode => (
  <header class="top">
    <a class="brand" href={linkTo("")}>
      Reins
    </a>
    <nav aria-label="Views">
      {Object.entries(TABS)
        .filter(([view]) => !saved || (view === "compare" ? saved.comparison : view !== "sessions"))
        .map(([view, label]) => (
          <a
            key={view}
            href={linkTo(view, { run: address.query.run })}
            aria-current={view === address.view ? "page" : undefined}
          >
            {label}
          </a>
        ))}
    </nav>
    <span class={`link ${saved ? "" : link}`} role="status">
      {saved ? `saved ${formatTime(saved.overviews[0]?.now ?? 0).slice(0, -3)}` : link}
    </span>
    <button type="button" onClick={switchTheme}>
      Theme
    </button>
    {!saved && storedKey() !== null && link !== "signed out" && (
      <button type="button" onClick={signOut}>
        Sign out
      </button>
    )}
  </header>
);
