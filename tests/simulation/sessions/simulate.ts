import { SessionHost } from "../../../src/sessions/index.js";
import * as checkers from "./checkers.js";
import { playAgent } from "./fake-agent.js";
import { FakeTree } from "./fake-tree.js";
import { World } from "./world.js";

const STEPS = 10;
const SESSIONS_MAX = 2;
/** A forced close that joins one under way has its own 30 s. */
const CLOSE_MS_MAX = 60_000;
/** A spawn, three requests of a handshake and a close, each at its slowest. */
const OPEN_MS_MAX = 30_000 + 3 * 60_000 + CLOSE_MS_MAX;
const TURN_TIMEOUT_MS = 10_000;

/** Drives the real host, sessions, wire and SDK through one seed's faults. Returns the world as it ended. */
export async function simulate(seed) {
  const world = new World(seed);
  const stories = [];
  const waits = new Set();
  const lateAnswer = (answer) => new Promise((resolve) => world.soon(() => resolve(answer)));

  async function spawn(command, _, { env }) {
    const [story, isAgent] = [stories[env.STORY], command === "agent"];
    if (world.fault(0.03)) throw new Error("cannot start");
    checkers.checkLaunch(world, story, isAgent);
    const tree = Object.assign(new FakeTree(world, { owner: story, isAgent }), { name: command });
    world.note(`tree ${tree.pid} starts`);
    if (isAgent) playAgent(world, tree, story);
    else if (world.random() < 0.5) world.soon(() => tree.exitWith(7));
    return lateAnswer(tree);
  }

  const host = new SessionHost({
    runtime: { clock: world, spawn },
    sampleMs: 15_000,
    eviction: {
      idleMs: 10_000,
      isUnderPressure: () => world.fault(0.2),
      allow: () => lateAnswer(world.random() < 0.9),
    },
  });

  function awaitWithin(boundMs, what, work, onSuccess = () => {}) {
    const wait = { what };
    waits.add(wait);
    const cancel =
      Number.isFinite(boundMs) &&
      world.after(boundMs + 1, () => world.require(false, `${what} ends within ${boundMs} ms`));
    void work
      .then(onSuccess, () => {})
      .finally(() => {
        world.note(`${what} has ended`);
        waits.delete(wait);
        if (cancel) cancel();
      });
  }

  function open() {
    const story = { holds: new Set(), delivered: new Set(), endings: new Map() };
    const env = { STORY: stories.push(story) - 1 };
    const onPermission = () => (world.fault(0.5) ? new Promise(() => {}) : lateAnswer("deny"));
    const { session, ready } = host.begin({ command: ["agent"], env, onPermission });
    story.session = session;
    void session.decided.then((firstCause) => Object.assign(story, { firstCause }));
    awaitWithin(OPEN_MS_MAX, "an open", ready);
  }

  /** Only work that began before an eviction did can be said to have been evicted. */
  function protect(story, release = () => {}) {
    const hold = () => {
      story.holds.delete(hold);
      release();
    };
    if (story.session.state === "idle" || story.session.state === "busy") story.holds.add(hold);
    return hold;
  }

  const acts = {
    prompt(story) {
      const [prompt, timeoutMs] = [`prompt ${world.trace.length}`, world.pick(0, TURN_TIMEOUT_MS)];
      const turn = story.session.prompt(prompt, { timeoutMs });
      const ending = turn.result.catch((error) => error).finally(protect(story));
      const boundMs = timeoutMs
        ? CLOSE_MS_MAX + OPEN_MS_MAX + timeoutMs + CLOSE_MS_MAX
        : Number.POSITIVE_INFINITY;
      awaitWithin(boundMs, "a turn", ending, (ended) => checkers.checkTurn(world, story, prompt, ended));
    },
    cancel: ({ session }) => session.cancel(),
    hold: (story) => world.after(world.pick(1, 40_000), protect(story, story.session.hold("work").release)),
    close: (story) =>
      awaitWithin(CLOSE_MS_MAX, "a close", story.session.close({ force: world.fault(0.3) }), () =>
        checkers.checkClosed(world, story),
      ),
    open: () => stories.length < SESSIONS_MAX && open(),
    shutdown: () =>
      world.fault(0.3) &&
      awaitWithin(32_000, "a shutdown", host.shutdown(), () => {
        for (const story of stories) if (story.session) checkers.checkClosed(world, story);
      }),
  };

  const begun = () => stories.filter(({ session }) => session);
  const pass = (ms) => world.pass(ms, () => checkers.checkAtRest(world, host, begun()));
  open();
  for (let step = 0; step < STEPS; step++) {
    await pass(world.pick(0, 1, 2000, 10_000, 15_000, 20_000));
    const act = world.pick(
      "prompt",
      "prompt",
      "prompt",
      "prompt",
      "hold",
      "hold",
      "cancel",
      "open",
      "close",
      "shutdown",
    );
    world.note(act);
    try {
      acts[act](world.pick(...begun()));
    } catch (error) {
      if (error.name !== "SessionStateError") throw error;
    }
  }

  world.isCalm = true;
  for (const tree of world.trees) if (tree.wasStopped || tree.cause === "exit") tree.empty();
  // The first stop may share an attempt that was already failing.
  for (const _ of [1, 2]) {
    host.stop().catch(() => {});
    await pass(OPEN_MS_MAX);
  }
  checkers.checkSettled(world, host, waits);
  for (const story of begun()) checkers.checkFirstCause(world, story);
  return world;
}
