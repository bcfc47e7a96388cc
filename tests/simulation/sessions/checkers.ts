// The promises, stated against what really happened to the fake trees. Nothing here knows how the host works.

const treesOf = (world, story) => world.trees.filter(({ owner }) => owner === story);
const isGone = (world, story) => treesOf(world, story).every(({ isEmpty }) => isEmpty);

export function checkAtRest(world, host, stories) {
  const listed = host.sessions();
  for (const story of stories) {
    const { session, holds } = story;
    const { state } = session;
    const hasNothingLeft = isGone(world, story);
    world.require(
      hasNothingLeft || !["closed", "evicted"].includes(state),
      "a session is not ended before its trees",
    );
    world.require(
      hasNothingLeft || listed.includes(session),
      "whatever may be running belongs to a listed session",
    );
    world.require(holds.size === 0 || !["evicting", "evicted"].includes(state), "held work is not evicted");
    const isCut = ({ isAgent, wasStopped, isUnwanted, exit, cause }) =>
      !isAgent && wasStopped && !isUnwanted && exit && cause !== "exit";
    world.require(
      state !== "evicted" || !treesOf(world, story).some(isCut),
      "a live terminal is not evicted",
    );
  }
}

export function checkLaunch(world, story, isAgent) {
  world.require(story.session?.state !== "closed", "nothing starts in a closed session");
  world.require(!isAgent || isGone(world, story), "an agent starts only when the one before it is gone");
}

export function checkClosed(world, story) {
  world.require(isGone(world, story), "a close succeeds only once every tree is empty");
}

export function checkTurn(world, story, prompt, { stopReason, outcome }) {
  if (stopReason === "end_turn")
    world.require(story.endings.get(prompt) === stopReason, "a turn ends as its agent said");
  if (!outcome) return;
  const isIts = ({ isAgent, exit, cause, isEmpty }) =>
    isAgent &&
    exit?.exitCode === outcome.exitCode &&
    exit.signal === outcome.signal &&
    (isEmpty || !outcome.clean) &&
    (outcome.cause !== "exit" || cause === "exit");
  world.require(treesOf(world, story).some(isIts), "a failed turn carries an outcome that was observed");
}

export function checkFirstCause(world, { session, firstCause }) {
  // An evicted agent had an ending of its own, before the session's.
  if (!session.outcome || session.outcome.cause === "completed") return;
  world.require(session.outcome.cause === firstCause, "the first cause stands");
}

export function checkSettled(world, host, waits) {
  world.require(
    world.trees.every(({ isEmpty }) => isEmpty),
    "nothing is left running",
  );
  world.require(host.sessions().length === 0, "every session is closed once the faults stop");
  world.require(
    waits.size === 0,
    `every wait ends once the faults stop (${[...waits].map(({ what }) => what)})`,
  );
  world.require(!world.hasTimers, "no timer is left");
}
