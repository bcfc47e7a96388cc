import { randomInt } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { freePort } from "../bench/gateway/free-port.js";
import { GatewayClient } from "../src/client/index.js";
import { Store } from "../src/store/store.js";
import { Chance } from "./chance.js";
import { judgeAll } from "./evidence.js";
import { Faults, LEASE_MS } from "./faults.js";
import { Network } from "./network.js";
import { Daemon, rolloutsWithProcesses, startBystanders } from "./processes.js";
import { Trainer } from "./trainer.js";

const AGENT = fileURLToPath(new URL("agent.sh", import.meta.url));
const KEY = "chaos";
const STALL_MS_MAX = 60_000;
const SCAN_MS = 500;

export interface ChaosOptions {
  rollouts: number;
  seed: string;
  /** Gets the state folders, the logs and the agents' records. */
  folder: string;
  onProgress?(finished: number): void;
}

export interface ChaosResult {
  faults: Map<string, number>;
  causes: Map<string, number>;
  violations: string[];
}

/** Runs rollouts on a gateway and three controllers while breaking all of them, and judges the result. */
export async function runChaos({ rollouts, seed, folder, onProgress }: ChaosOptions): Promise<ChaosResult> {
  const mark = `600.${randomInt(1e8, 1e9)}`;
  const env = {
    ...process.env,
    MARK: mark,
    RECORDS: join(folder, "records"),
    TMPDIR: folder,
    REINS_KEY: KEY,
  };
  writeFileSync(env.RECORDS, "");
  const network = new Network();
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
    daemon(`controller-${number}`, "controller", ...settings, "--agent", `chaos=sh '${AGENT}'`),
  );

  const store = new Store(join(folder, "gateway"));
  const client = new GatewayClient({ url, key: KEY });
  const trainer = new Trainer(client, rollouts, new Chance(`${seed} tasks`));
  const faults = new Faults({ gateway, controllers, network }, new Chance(`${seed} faults`));
  const bystanders = startBystanders(mark);
  const violations = new Set<string>();
  /** Only a process that is still there after its rollout was read as clean counts. */
  const scan = (isOver = false): void => {
    const clean = rolloutsWithProcesses(mark).filter(
      (id) => isOver || store.endings.reportOf(id)?.outcome?.clean,
    );
    if (clean.length === 0) return;
    for (const id of rolloutsWithProcesses(mark))
      if (clean.includes(id)) violations.add(`survivor: rollout ${id}`);
  };

  let isOver = false;
  for (const each of [gateway, ...controllers]) each.start();
  const inflicting = faults.inflictUntil(
    () => isOver,
    () => trainer.endings.size,
  );
  const scanner = setInterval(scan, SCAN_MS);
  try {
    await train(trainer, onProgress);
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
    await client.close();
  }
  if ([gateway, ...controllers].some(({ crashes }) => crashes > 0))
    violations.add("a gateway or controller ended by itself");
  const causes = judgeAll(store, trainer, faults, env.RECORDS, violations);
  store.close();
  return { faults: faults.counts, causes, violations: [...violations] };
}

async function train(trainer: Trainer, onProgress: ChaosOptions["onProgress"]): Promise<void> {
  for (let deadline = Date.now() + STALL_MS_MAX; !trainer.isDone && Date.now() < deadline; ) {
    const finished = trainer.endings.size;
    await trainer.step();
    if (trainer.endings.size === finished) continue;
    deadline = Date.now() + STALL_MS_MAX;
    onProgress?.(trainer.endings.size);
  }
}
