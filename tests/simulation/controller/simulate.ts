import { Host } from "./host.js";
import { Network } from "./network.js";
import { isUnfinished, Server } from "./server.js";
import { current, World } from "./world.js";

const FAULTY_MS = 6000;
/** Longer than the worst that the faults can leave behind: a silent connection, then a tree that will not die. */
const SETTLING_MS = 240_000;

/** Runs one seed's controllers under its faults, then without any until all is settled, and returns the trace. */
export async function simulate(seed) {
  const world = new World(seed);
  const hosts = new Map();
  Object.assign(current, { world, hosts });
  const server = new Server(world, world.chance(0.6));
  const network = new Network(world, server, world.pick(0, 0.02, 0.1));
  const sometime = (act) => world.after(world.between(0, FAULTY_MS), act);

  const names = ["setup", "check", "teardown"].filter(() => world.chance(0.25));
  const scripts = Object.fromEntries(
    names.map((text) => [text, { text, limits: { timeoutMs: 1000, graceMs: 500 } }]),
  );
  const isSandboxed = world.chance(0.4);
  const crashRate = world.pick(0, 0.005, 0.03);
  const disks = Array.from({ length: world.between(1, 3) }, () => ({
    entries: new Map(),
    launches: new Set(),
  }));
  for (const [disk, state] of disks.entries()) {
    let host = null;
    const slots = world.between(1, 3);
    const start = () => {
      const name = `p${hosts.size}`;
      const onGone = () => world.after(world.pick(0, 300, 3000, 12_000), start);
      host = new Host(world, network, {
        name,
        disk,
        state,
        slots,
        scripts,
        isSandboxed,
        crashRate,
        onGone,
      });
      hosts.set(name, host);
      host.begin();
    };
    start();
    if (world.chance(0.3)) sometime(() => host.crash());
    if (world.chance(0.4)) sometime(() => host.shutDown());
  }

  for (const id of [..."abcde"].slice(world.between(0, 3)).map((letter) => `id-${letter}`)) {
    world.after(world.between(0, FAULTY_MS / 2), () => {
      server.create(id);
      if (world.chance(0.15)) world.after(world.between(0, 2000), () => server.cancel(id));
      if (!world.chance(0.25)) return;
      world.after(world.between(0, 2000), () => server.delete(id));
      // Agent Lightning's PATCH names only the id, so one still under way would land on the new rollout.
      world.after(
        world.between(2001, FAULTY_MS / 2),
        () => (server.isReins || network.isQuietAbout(id)) && server.create(id),
      );
    });
  }
  server.isRun = server.isReins && world.chance(0.5);
  if (server.isRun && world.chance(0.5)) sometime(() => server.stopRun(world.pick(50, 2000, 15_000)));
  if (world.chance(0.25)) sometime(() => server.restart(world.pick(100, 3000, 12_000)));

  await world.run(FAULTY_MS);
  world.isFaulty = false;
  world.record("calm", { isFaultless: network.faultRate === 0 });
  const unsettled = () => [
    ...[...server.rollouts.values()].filter(isUnfinished).map(({ id, state }) => `${id} is ${state}`),
    ...disks.flatMap(({ entries }) =>
      Array.from(entries.values(), ({ token, phase }) => `${token} is ${phase}`),
    ),
    ...[...hosts.values()].filter((host) => host.trees.size > 0).map(({ name }) => `${name} has a tree`),
    ...[...hosts.values()]
      .filter((host) => host.isAlive && host.isShuttingDown)
      .map(({ name }) => `${name} is stopping`),
  ];
  await world.run(FAULTY_MS + SETTLING_MS, () => unsettled().length === 0);
  world.record("end", { unsettled: unsettled() });
  return world.trace;
}
