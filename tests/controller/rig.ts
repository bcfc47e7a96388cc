import { onTestFinished } from "vitest";
import { commandAgent } from "../../src/agents/command-agent.js";
import { Controller } from "../../src/controller/controller.js";
import { StoreLedger } from "../../src/controller/ledger.js";
import { QueueUnavailableError } from "../../src/controller/ports.js";
import { RawJson } from "../../src/json/raw-json.js";
import { localRunner } from "../../src/rollout/runner.js";
import { takeReport } from "../../src/runs/reports.js";
import { inheritedEnvironment } from "../../src/sandboxes/variables.js";
import { pause } from "../../src/scope/deadline.js";
import { NO_CALLS } from "../../src/scoring/calls.js";
import { Logs } from "../../src/store/logs.js";
import { Store } from "../../src/store/store.js";
import { scratchFolder } from "../support/scratch.js";

/** A queue in a store of its own, whose faults a test sets, and controllers that run each input as a script. */
export function rig() {
  const server = new Store(scratchFolder());
  const stateFolder = scratchFolder();
  const faults = { reportsToFail: 0, claimRepliesToLose: 0, staleOffers: [] };
  const sent = [];
  const launches = [];
  const claimOf = (id) => ({ rollout: server.rollouts.get(id) });

  const queue = {
    async offers(count, signal) {
      await pause(5, signal);
      return [...faults.staleOffers.splice(0, count), ...server.rollouts.ids(["queuing"], count)];
    },
    async claim({ id, token }) {
      const result = await server.write(() => server.claims.claim(id, token));
      if (faults.claimRepliesToLose-- > 0) throw new QueueUnavailableError("no reply");
      return result === "claimed" ? claimOf(id) : undefined;
    },
    held: async ({ id, token }) =>
      server.claims.revoked([{ rollout_id: id, token }]).length === 0 ? claimOf(id) : "ended",
    watch: ({ id, token }, onRevoked) =>
      server.watch(() => server.claims.revoked([{ rollout_id: id, token }]).length > 0 && onRevoked("ended")),
    async report({ id, token }, report) {
      sent.push(report);
      if (faults.reportsToFail-- > 0) throw new QueueUnavailableError("down");
      await server.write(() => takeReport(server, id, token, report, NO_CALLS));
    },
  };

  function startController({ slots = 4, limits = {}, runner } = {}) {
    const store = new Store(stateFolder);
    const plan = ({ rollout }) => ({
      steps: [
        {
          agent: {
            run: commandAgent(["sh", "-c", rollout.input.asText()]),
            view: { task: rollout.input, env: {} },
            limits,
          },
        },
      ],
    });
    const inner =
      runner ?? localRunner({ plan, env: inheritedEnvironment(), logs: new Logs(store), logBytesMax: 1e6 });
    const launch = (ticket, claim) => {
      const work = inner.launch(ticket, claim);
      launches.push({ id: ticket.id, work: new WeakRef(work) });
      return work;
    };
    const controller = new Controller({
      queue,
      ledger: new StoreLedger(store, "test"),
      runner: { ...inner, launch },
      slots,
    });
    /** As a crash does: nothing more is written or sent, and its lock is released. */
    const crash = () => {
      controller.close();
      store.close();
    };
    onTestFinished(async () => {
      await controller.stop({ force: true }).catch(() => {});
      crash();
    });
    const entries = () => store.database.all("SELECT * FROM ledger");
    const history = () => store.database.all("SELECT id FROM launches").map(({ id }) => id);
    return { controller, crash, entries, history };
  }

  onTestFinished(() => server.close());
  return {
    server,
    stateFolder,
    faults,
    sent,
    launches,
    startController,
    enqueue: (id, script) =>
      server.write(() => server.rollouts.create([{ rollout_id: id, input: RawJson.of(script) }])),
    stateOf: (id) => server.rollouts.head(id)?.state,
    reportOf: (id) => server.endings.reportOf(id),
  };
}
