import { type Histogram, monitorEventLoopDelay } from "node:perf_hooks";
import { Counter, Gauge, Registry } from "prom-client";
import { Answer } from "../../http/answers.js";
import { type Route, route } from "../../http/route.js";
import type { Inspector } from "../../results/inspector.js";
import { isTerminal } from "../../schemas/states.js";
import { SILENT_AFTER_SECONDS } from "../../wording/run.js";

const DELAY_RESOLUTION_MS = 10;

/** Read from the store at each scrape, so counters outlast a restart. No label holds a user's text. */
export function metricsRoute(inspector: Inspector, sessionStates: () => string[] = () => []): Route {
  const delays = monitorEventLoopDelay({ resolution: DELAY_RESOLUTION_MS });
  return route({
    method: "GET",
    path: "/metrics",
    summary: "Read metrics, in Prometheus's format",
    async handle() {
      const registry = measure(inspector, sessionStates(), delays);
      // Its timer runs only in a gateway that someone scrapes.
      delays.enable();
      delays.reset();
      return new Answer(await registry.metrics(), { "content-type": registry.contentType });
    },
  });
}

function measure({ store, inflight }: Inspector, sessionStates: string[], delays: Histogram): Registry {
  const registry = new Registry();
  const about = (name: string, help: string, labelNames: string[]) => ({
    name: `reins_${name}`,
    help,
    labelNames,
    registers: [registry],
  });
  const gauge = (name: string, help: string, ...labels: string[]): Gauge =>
    new Gauge(about(name, help, labels));
  const counter = (name: string, help: string, ...labels: string[]): Counter =>
    new Counter(about(`${name}_total`, help, labels));
  const { sums } = store;

  const unfinished = gauge("rollouts", "Rollouts that have not ended.", "state");
  const finished = counter("rollouts_finished", "Rollouts that have ended.", "state", "cause", "fault");
  const seconds = counter("rollout_seconds", "Time that finished rollouts took.");
  const leftovers = counter("leftovers", "Descendants that had to be stopped.");
  for (const state of ["queuing", "running"]) unfinished.set({ state }, 0);
  for (const { state, cause, fault, count, ...sum } of sums.byEnding()) {
    if (isTerminal(state)) finished.inc({ state, cause: cause || "none", fault: fault || "none" }, count);
    else unfinished.inc({ state }, count);
    // A controller reports these, and a counter refuses a negative one.
    seconds.inc(Math.max(0, sum.duration_ms / 1000));
    leftovers.inc(Math.max(0, sum.leftovers));
  }
  gauge("unconfirmed_cleanups", "Rollouts whose processes may still be running.").set(
    sums.unconfirmed(0).count,
  );

  const controllers = store.controllers
    .all()
    .filter((each) => Date.now() / 1000 - each.last_contact < SILENT_AFTER_SECONDS);
  gauge("controllers", "Controllers heard from in the last minute.").set(controllers.length);
  gauge("controller_slots", "Their slots together.").set(
    controllers.reduce((sum, { slots }) => sum + slots, 0),
  );

  const calls = counter("model_calls", "Recorded model calls.", "result");
  const tokens = counter("model_tokens", "Tokens in recorded calls.", "kind");
  const latency = counter("model_call_seconds", "Time that recorded calls took.");
  for (const tally of sums.runs().map((run) => store.modelTallies.of(run))) {
    calls.inc({ result: "ok" }, tally.calls - tally.failed_calls);
    calls.inc({ result: "error" }, tally.failed_calls);
    tokens.inc({ kind: "prompt" }, tally.prompt_tokens);
    tokens.inc({ kind: "completion" }, tally.completion_tokens);
    latency.inc(tally.latency_ms_sum / 1000);
  }
  const callsInFlight = inflight();
  if (callsInFlight !== null)
    gauge("model_calls_in_flight", "Calls that the proxy holds now.").set(callsInFlight);
  gauge("proxy_paused", "1 while the proxy is paused.").set(Number(store.models.pause() !== null));

  const sessions = gauge("sessions", "ACP sessions.", "state");
  for (const state of sessionStates) sessions.inc({ state });
  gauge("resident_memory_bytes", "Memory of this process.").set(process.memoryUsage.rss());
  const delay = gauge(
    "event_loop_delay_seconds",
    "How late its one thread ran, since the last scrape.",
    "quantile",
  );
  for (const quantile of delays.count > 0 ? [0.5, 0.99, 1] : [])
    delay.set(
      { quantile },
      Math.max(0, delays.percentile(100 * quantile) / 1e9 - DELAY_RESOLUTION_MS / 1000),
    );
  return registry;
}
