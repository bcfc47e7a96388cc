import { render, type VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import type { Overview } from "../src/schemas/inspection.js";
import type { SessionSummary } from "../src/schemas/session.js";
import { get, signInFromLink } from "./api.js";
import { useLive } from "./live.js";
import { type Address, linkTo, useAddress } from "./location.js";
import { CleanupAlarm } from "./parts/alarms.js";
import { clockTime, Empty, Pending } from "./parts/basics.js";
import { applyTheme, TopBar } from "./parts/top-bar.js";
import { saved } from "./saved.js";
import { CompareView } from "./views/compare.js";
import { JobView } from "./views/job.js";
import { OverviewView } from "./views/overview.js";
import { PairView } from "./views/pair.js";
import { RolloutView } from "./views/rollout.js";
import { RolloutsView } from "./views/rollouts.js";
import { SessionsView, SessionView } from "./views/sessions.js";
import { SignIn } from "./views/sign-in.js";
import { TasksView } from "./views/tasks.js";

interface PageData {
  overview: Overview;
  sessions: SessionSummary[];
}

async function loadPageData(query: Address["query"]): Promise<PageData> {
  const overview = await get<Overview>("overview", query);
  // A state folder has no proxy of its own, and no sessions.
  if (overview.proxy.inflight === null) return { overview, sessions: [] };
  return { overview, sessions: await get("sessions") };
}

function View({ address, overview, sessions }: PageData & { address: Address }): VNode {
  const { view, id, query } = address;
  const { now } = overview;
  switch (view) {
    case "":
      return <OverviewView overview={overview} address={address} />;
    case "rollouts":
      return id ? (
        <RolloutView id={id} query={query} />
      ) : (
        <RolloutsView overview={overview} address={address} />
      );
    case "tasks":
      return <TasksView overview={overview} query={query} />;
    case "compare":
      return <CompareView runs={overview.runs} query={query} />;
    case "jobs":
      return <JobView name={id ?? ""} step={query.step} />;
    case "pair":
      return <PairView query={query} />;
    case "sessions":
      return id ? <SessionView id={id} now={now} /> : <SessionsView sessions={sessions} now={now} />;
    default:
      return <Empty>There is no such page.</Empty>;
  }
}

const Gone = ({ message }: { message: string }): VNode => (
  <div class="welcome" role="alert">
    <h1>This run is not here</h1>
    <p>{message}</p>
    <a href={linkTo("")}>See the runs that are</a>
  </div>
);

function App(): VNode {
  const address = useAddress();
  const { run, window, runs } = address.query;
  const page = useLive<PageData>(JSON.stringify([run, window, runs]), {
    load: () => loadPageData({ run, window, runs }),
  });
  const { error } = page;
  // Kept while the next one loads, so that the page does not lose the reader's focus and place.
  const latest = useRef(page.data);
  if (page.data || error) latest.current = page.data;
  const data = latest.current;
  const isSignedOut = error?.status === 401;
  const isCutOff = error !== undefined && (error.status ?? 500) >= 500;
  const unconfirmed = data?.overview.unconfirmed.count;
  useEffect(() => {
    document.title = `${unconfirmed ? "⚠ " : ""}${address.id ?? (address.view || "overview")} · Reins`;
  }, [address, unconfirmed]);

  return (
    <>
      <TopBar
        address={error?.status === 404 ? { ...address, query: {} } : address}
        link={
          isSignedOut
            ? "signed out"
            : isCutOff
              ? "disconnected"
              : error
                ? "gone"
                : data
                  ? "live"
                  : "connecting"
        }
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
          <SignIn onAccepted={page.refresh} />
        ) : error?.status === 404 ? (
          <Gone message={error.message} />
        ) : data ? (
          <View address={address} {...data} />
        ) : (
          <Pending error={error} />
        )}
      </main>
    </>
  );
}

addEventListener("keydown", (event) => {
  const search = document.querySelector<HTMLInputElement>("input[type=search]");
  if (event.key !== "/" || !search || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  search.focus();
});
addEventListener("hashchange", signInFromLink);
signInFromLink();
if (saved?.comparison && !location.hash) history.replaceState(null, "", linkTo("compare"));
applyTheme();
render(<App />, document.body);
