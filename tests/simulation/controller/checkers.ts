// Each checker reads a finished trace, and yields what is wrong with it. None shares anything with the code it judges.

const SHUTDOWN_MS_MAX = 15_000 + 15_000 + 2000 + 5000;
/** A heartbeat or a poll, and then a server's longest outage. */
const REVOCATION_MS_MAX = 20_000;

/** The trace, with each event's place in it, and ways to look things up. */
function index(trace) {
  const events = trace.map((event, at) => ({ ...event, at }));
  const all = (type, facts = {}) =>
    events.filter(
      (event) => event.type === type && Object.entries(facts).every(([key, value]) => event[key] === value),
    );
  const first = (type, facts) => all(type, facts)[0];
  const liveAt = (at, facts) =>
    all("spawned", facts).filter((tree) => tree.at < at && !(first("empty", { tree: tree.tree })?.at < at));
  /** The trees of a ticket: those of its id and process, if it was that id's first launch on its disk. */
  function treesOf(token) {
    const { id, process, disk } = first("marked", { token }) ?? {};
    return id && first("marked", { id, disk }).token === token ? all("spawned", { id, process }) : [];
  }
  return { all, first, liveAt, treesOf };
}

function* nothingLeftRunning({ all, first, liveAt }) {
  for (const { at, token, process, report } of all("concluded")) {
    const isOpen =
      first("sandbox-opened", { token, process }) && !(first("sandbox-closed", { token })?.at < at);
    if (isOpen && report.outcome?.clean) yield `${token} was called clean with its sandbox open`;
  }
  for (const { token } of all("spawned-outside")) yield `${token} ran a stage while its sandbox was not open`;
  for (const { at, process } of all("shut-down", { isClean: true })) {
    if (liveAt(at, { process }).length > 0) yield `${process} shut down cleanly with a tree alive`;
  }
  for (const { at, process, id, role } of all("spawned")) {
    const others = new Set(
      liveAt(at, { process })
        .map((tree) => tree.id)
        .filter((other) => other !== id),
    );
    if (others.size >= first("started", { process }).slots)
      yield `${process} gave away the slot of a live tree`;
    if (role === "check" && liveAt(at, { process, id, role: "agent" }).length > 0)
      yield `${id} was checked while it ran`;
    // A spawn that was asked for before the shutdown may land just after it.
    const stoppingSinceMs = first("shutdown", { process })?.atMs;
    if (role !== "teardown" && first("spawned", { at }).atMs > stoppingSinceMs + 2)
      yield `${process} launched during shutdown`;
  }
}

function* noStrangerSignalled({ all, first }) {
  for (const { at, id, process, cause } of all("signalled")) {
    if (
      cause === "cancelled" &&
      !(first("revoked", { id })?.at < at) &&
      !(first("concluded", { id, process })?.at < at)
    ) {
      yield `${id} was cancelled, though nobody asked`;
    }
    if (
      cause === "shutdown" &&
      !(first("shutdown", { process })?.at < at) &&
      !(first("run-stopped")?.at < at)
    )
      yield `${id} was stopped by another's shutdown`;
  }
}

function* noEndlessWait({ all, first }) {
  yield* first("end").unsettled.map((what) => `never settled: ${what}`);
  for (const { atMs, process } of all("shutdown")) {
    if (first("gone", { process })?.atMs - atMs > SHUTDOWN_MS_MAX) yield `${process} overran its shutdown`;
  }
  for (const { process, error } of all("halted"))
    if (!error.includes("disk full")) yield `${process} halted: ${error}`;
  if (!first("calm").isFaultless) return;
  for (const { id, token } of all("expired")) {
    const process = token.split(".")[0];
    if (!first("gone", { process }) && !first("shutdown", { process }))
      yield `${id} was lost by a healthy controller`;
  }
  for (const { tree, id, atMs } of all("spawned", { role: "agent" })) {
    const revoked = all("revoked", { id }).find((event) => event.atMs >= atMs);
    if (first("decided", { tree }).atMs - revoked?.atMs > REVOCATION_MS_MAX)
      yield `${id} ran on after it was revoked`;
  }
}

function* noDoubleLaunch({ all }) {
  for (const { id, disk, incarnation } of all("spawned", { role: "agent" })) {
    if (all("spawned", { role: "agent", incarnation }).length > 1) yield `${id} was launched twice`;
    if (all("spawned", { role: "agent", id, disk }).length > 1)
      yield `${id} was launched twice from one ledger`;
  }
}

function* noFalseOutcome({ all, first, treesOf }) {
  for (const { at, token, process, report } of all("concluded")) {
    const { state, fault, reward, outcome } = report;
    const trees = treesOf(token);
    const agent = trees.find(({ role }) => role === "agent");
    const [truth, exit] = ["decided", "exited"].map((type) => agent && first(type, { tree: agent.tree }));
    const wasWitnessed = agent?.process === process;
    const expected = wasWitnessed ? truth?.cause : first("cause-saved", { token })?.cause;
    if (agent && outcome?.cause !== (expected ?? "lost"))
      yield `${token} ended by ${expected}, not ${outcome?.cause}`;
    if (!wasWitnessed && expected && expected !== truth?.cause) yield `${token} saved a false cause`;
    if (outcome?.exit_code != null && outcome.exit_code !== exit?.exitCode)
      yield `${token} has an invented exit code`;
    if (state === "succeeded" && !(truth?.cause === "exit" && exit.exitCode === 0))
      yield `${token} did not succeed`;
    if (fault === "agent" && !["exit", "signal", "timeout"].includes(truth?.cause))
      yield `${token} was not to blame`;
    if (fault === "infrastructure" && reward !== null)
      yield `${token} was scored for a fault of the infrastructure`;
    if (outcome?.clean && trees.some(({ tree }) => !(first("empty", { tree })?.at < at)))
      yield `${token} was not clean`;
    if (first("saved", { token })?.at < at) yield `${token} had its saved outcome rewritten`;
  }
  for (const { at, token, state, error } of all("accepted")) {
    const conclusions = all("concluded", { token });
    const sender = conclusions.findLast(({ report }) => report.state === state && report.error === error);
    if (!sender) yield `the server has an ending for ${token} that no controller reached`;
    else if (
      !(first("saved", { token })?.at < at) &&
      conclusions.every(({ process }) => !first("disk-full", { process }))
    ) {
      yield `${token} was reported before it was saved`;
    }
  }
}

const CHECKERS = [nothingLeftRunning, noStrangerSignalled, noEndlessWait, noDoubleLaunch, noFalseOutcome];

export function violationsIn(trace) {
  const indexed = index(trace);
  return CHECKERS.flatMap((checker) =>
    Array.from(checker(indexed), (violation) => `${checker.name}: ${violation}`),
  );
}
