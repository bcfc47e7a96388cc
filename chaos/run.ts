import { randomInt } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { freePort } from "../bench/gateway/free-port.js";
import { GatewayClient } from "../src/client/index.js";
import { Store } from "../src/store/store.js";
import { Chance } from "./chance.js";
import { judgeAll } from "./evidence.js";
import { Faults, LEASE_MS } from "./faults.js";
import { Model } from "./model.js";
import { Network } from "./network.js";
import { Daemon, rolloutsWithProcesses, startBystanders } from "./processes.js";
import { Records } from "./records.js";
import { RunClient } from "./runs.js";
import { Trainer } from "./trainer.js";

const AGENT = fileURLToPath(new URL("agent.sh", import.meta.url));
const KEY = "chaos";
const STALL_MS_MAX = 60_000;
const SCAN_MS = 500;
/** The rest are a trainer's, queued one by one. */
const SHARE_IN_RUNS = 0.4;

export interface ChaosOptions {
  rollouts: number;
  seed: string;
  /** Gets the state folders, the logs and the agents' records. */
  folder: string;
  /** Half of the rollouts then run under bubblewrap. */
  hasSandboxes: boolean;
  onProgress?(finished: number): void;
}

export interface ChaosResult {
  faults: Map<string, number>;
  causes: Map<string, number>;
  violations: string[];
}

/** Runs rollouts on a gateway and three controllers while breaking all of them, and judges the result. */
export async function runChaos({
  rollouts,
  seed,
  folder,
  hasSandboxes,
  onProgress,
}: ChaosOptions): Promise<ChaosResult> {
  const mark = `600.${randomInt(1e8, 1e9)}`;
  const env = { ...process.env, TMPDIR: folder, REINS_KEY: KEY, REINS_ENGINES: "bubblewrap" };
  const records = new Records(folder);
  const recipes = hasSandboxes ? ["host", "sandboxed"] : ["host"];
  const recipeFlags = recipes.flatMap((name) => {
    const variables = { MARK: mark, RECORDS: records.pipe, KIND: "input.kind", NUMBER: "input.number" };
    const recipe = {
      command: ["sh", AGENT],
      env: variables,
      mount: name === "host" ? undefined : [records.folder, AGENT],
    };
    const file = join(records.folder, `${name}.json`);
    writeFileSync(file, JSON.stringify(recipe));
    return ["--recipe", file];
  });
  const [network, model] = [new Network(), new Model()];
  const modelUrl = await model.listen();
  const url = await network.listen();
  network.targetPort = await freePort();
  const daemon = (name: string, ...args: string[]): Daemon =>
    new Daemon([...args, "--state", join(folder, name)], join(folder, `${name}.log`), env);
  const gateway = daemon("gateway", "serve", "host=127.0.0.1", `port=${network.targetPort}`);
  const settings = [
    "--url",
    url,
    "-j",
    "8",
    "--lease",
    `${LEASE_MS}ms`,
    "--grace",
    "200ms",
    "--max-log",
    "64K",
  ];
  const controllers = [1, 2, 3].map((number) =>
    daemon(`controller-${number}`, "controller", ...settings, ...recipeFlags),
  );

  const store = new Store(join(folder, "gateway"));
  const client = new GatewayClient({ url, key: KEY });
  const trainer = new Trainer(
    client,
    Math.ceil(rollouts * (1 - SHARE_IN_RUNS)),
    recipes,
    new Chance(`${seed} tasks`),
  );
  const runs = recipes.map(
    (name) =>
      new RunClient(
        url,
        KEY,
        name,
        modelUrl,
        (rollouts * SHARE_IN_RUNS) / recipes.length,
        new Chance(`${seed} ${name}`),
      ),
  );
  const ended = (): number => runs.reduce((sum, { rows }) => sum + rows.length, trainer.endings.size);
  const faults = new Faults({ gateway, controllers, network, model }, new Chance(`${seed} faults`));
  const bystanders = startBystanders(mark);
  const violations = new Set<string>();
  /** Only a process that is still there after its rollout was read as clean counts. */
  const scan = (isOver = false): void => {
    const alive = (): string[] => rolloutsWithProcesses(mark).map((digits) => records.idWithDigits(digits));
    const clean = alive().filter((id) => isOver || store.endings.reportOf(id)?.outcome?.clean);
    if (clean.length === 0) return;
    for (const id of alive()) if (clean.includes(id)) violations.add(`survivor: rollout ${id}`);
  };

  let isOver = false;
  for (const each of [gateway, ...controllers]) each.start();
  const inflicting = faults.inflictUntil(() => isOver, ended);
  const scanner = setInterval(scan, SCAN_MS);
  try {
    await work(trainer, runs, ended, onProgress);
  } finally {
    isOver = true;
    await inflicting;
    await Promise.all(controllers.map((controller) => controller.end("SIGTERM")));
    await gateway.end("SIGKILL");
    clearInterval(scanner);
    scan(true);
    if (bystanders.signalled() > 0) violations.add("a bystander was signalled");
    bystanders.end();
    network.close();
    model.close();
    records.close();
    await client.close();
  }
  if ([gateway, ...controllers].some(({ crashes }) => crashes > 0))
    violations.add("a gateway or controller ended by itself");
  const causes = judgeAll(store, trainer, runs, faults, records.byRollout, violations);
  store.close();
  return { faults: faults.counts, causes, violations: [...violations] };
}

/** Until all is done, or nothing has ended for a long time. */
async function work(
  trainer: Trainer,
  runs: RunClient[],
  ended: () => number,
  onProgress: ChaosOptions["onProgress"],
): Promise<void> {
  const stalled = new AbortController();
  let isFollowing = true;
  const following = Promise.all(runs.map((run) => run.follow(stalled.signal))).finally(() => {
    isFollowing = false;
  });
  following.catch(() => {});
  for (
    let deadline = Date.now() + STALL_MS_MAX;
    (!trainer.isDone || isFollowing) && Date.now() < deadline;
  ) {
    const before = ended();
    await (trainer.isDone ? sleep(50) : trainer.step());
    if (ended() === before) continue;
    deadline = Date.now() + STALL_MS_MAX;
    onProgress?.(ended());
  }
  stalled.abort();
  await following;
}
