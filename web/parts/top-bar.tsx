import type { VNode } from "preact";
import { storedKey, storeKey } from "../api.js";
import { linkTo, type Place } from "../location.js";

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
  place,
  link,
}: {
  place: Place;
  link: "live" | "connecting" | "disconnected" | "signed out" | "gone";
}): VNode => (
  <header class="top">
    <a class="brand" href={linkTo("")}>
      <img src="icon.svg" alt="" width="22" height="22" /> Reins
    </a>
    <nav aria-label="Views">
      {Object.entries(TABS).map(([view, label]) => (
        <a
          key={view}
          href={linkTo(view, { run: place.query.run })}
          aria-current={view === place.view ? "page" : undefined}
        >
          {label}
        </a>
      ))}
    </nav>
    <span class={`link ${link}`} role="status">
      {link}
    </span>
    <button type="button" onClick={switchTheme}>
      Theme
    </button>
    {storedKey() !== null && link !== "signed out" && (
      <button type="button" onClick={signOut}>
        Sign out
      </button>
    )}
  </header>
);
