import { render, type VNode } from "preact";
import { useEffect } from "preact/hooks";
import type { Overview } from "../src/rollout/inspection.js";
import type { SessionSummary } from "../src/rollout/session.js";
import { get, signInFromLink } from "./api.js";
import { useLive } from "./live.js";
import { type Place, usePlace } from "./location.js";
import { CleanupAlarm } from "./parts/alarms.js";
import { clockTime, Empty, Pending } from "./parts/basics.js";
import { applyTheme, TopBar } from "./parts/top-bar.js";
import { OverviewView } from "./views/overview.js";
import { RolloutView } from "./views/rollout.js";
import { RolloutsView } from "./views/rollouts.js";
import { SessionsView, SessionView } from "./views/sessions.js";
import { SignIn } from "./views/sign-in.js";

interface Scene {
  overview: Overview;
  sessions: SessionSummary[];
}

async function loadScene(run: string | undefined, window: string | undefined): Promise<Scene> {
  const overview = await get<Overview>("overview", { run, window });
  // A state folder has no proxy of its own, and no sessions.
  if (overview.proxy.inflight === null) return { overview, sessions: [] };
  return { overview, sessions: await get("sessions") };
}

function View({ place, overview, sessions }: Scene & { place: Place }): VNode {
  const { view, id, query } = place;
  const { now } = overview;
  if (view === "rollouts")
    return id ? <RolloutView id={id} log={query.log} /> : <RolloutsView overview={overview} place={place} />;
  if (view === "sessions")
    return id ? <SessionView id={id} now={now} /> : <SessionsView sessions={sessions} now={now} />;
  return view === "" ? (
    <OverviewView overview={overview} place={place} />
  ) : (
    <Empty>There is no such page.</Empty>
  );
}

function App(): VNode {
  const place = usePlace();
  const { run, window } = place.query;
  const scene = useLive<Scene>(JSON.stringify([run, window]), { load: () => loadScene(run, window) });
  const { data, error } = scene;
  const isSignedOut = error?.status === 401;
  const isCutOff = error !== undefined && (error.status ?? 500) >= 500;
  const unconfirmed = data?.overview.unconfirmed.count;
  useEffect(() => {
    document.title = `${unconfirmed ? "⚠ " : ""}${place.id ?? (place.view || "overview")} · Reins`;
  }, [place, unconfirmed]);

  return (
    <>
      <TopBar
        place={place}
        link={isSignedOut ? "signed out" : isCutOff ? "disconnected" : data || error ? "live" : "connecting"}
      />
      {data && !isSignedOut && <CleanupAlarm {...data} />}
      {data && isCutOff && (
        <div class="alarm mild" role="alert">
          <b>{error.message}</b> This is how things stood at {clockTime(data.overview.now)}. Trying again
          every second.
        </div>
      )}
      <main class={isCutOff ? "stale" : undefined}>
        {isSignedOut ? (
          <SignIn onKey={scene.refresh} />
        ) : data ? (
          <View place={place} {...data} />
        ) : (
          <Pending error={error} />
        )}
      </main>
    </>
  );
}

addEventListener("keydown", (event) => {
  const search = document.querySelector<HTMLInputElement>("input[type=search]");
  if (event.key !== "/" || !search || event.target === search) return;
  event.preventDefault();
  search.focus();
});
addEventListener("hashchange", signInFromLink);
signInFromLink();
applyTheme();
render(<App />, document.body);
