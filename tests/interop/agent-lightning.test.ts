import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { freePort } from "../../bench/gateway/free-port.js";
import { deferred } from "../../src/scope/deferred.js";
import { start, startReins } from "../support/cli.js";
import { KEY, startServe } from "../support/gateway.js";
import { completion, startModelServer } from "../support/model-server.js";
import { lacks } from "../support/requires.js";
import { scratchFolder } from "../support/scratch.js";

/** The `bin` folder of a Python environment that has Agent Lightning. */
const PEER = process.env.REINS_AGL_BIN;
const HERE = fileURLToPath(new URL(".", import.meta.url));
const env = { PYTHONPATH: HERE, PYTHONDONTWRITEBYTECODE: "1", PYTHONUNBUFFERED: "1" };

const controllerSettings = (url) => ["runner_type=local", `agl_server.url=${url}`, `agl_server.key=${KEY}`];

const startTrainer = (form, url, model, pollSeconds) =>
  start(join(PEER, "python"), [join(HERE, "trainer.py"), form, url, KEY, model.url, pollSeconds], { env });

async function expectEveryTriplet(trainer) {
  const { status, stdout, stderr } = await trainer.result;
  expect(status, stderr).toBe(0);
  expect(JSON.parse(stdout.trim().split("\n").at(-1))).toMatchObject(
    [1, 1, 2, 2, 3, 3].map((reward) => ({
      rollout_state: "succeeded",
      final_reward: reward,
      triplets: [
        { prompt: { token_ids: [1, 2] }, response: { token_ids: [3, 4, 5], log_probs: [-0.5] }, reward },
      ],
    })),
  );
}

describe.skipIf(lacks("Agent Lightning (REINS_AGL_BIN)", PEER)).each(["synchronous", "asynchronous"])(
  "Agent Lightning's %s rollout manager",
  (form) => {
    test("gets its triplets and rewards, with its own controller on our gateway", async () => {
      const [model, { url }] = await Promise.all([startModelServer(), startServe({ command: "agl-server" })]);
      const settings = [...controllerSettings(url), "local_runner.poll_interval=0.1"];
      start(join(PEER, "agl-controller"), settings, { env, cwd: scratchFolder() });
      await expectEveryTriplet(startTrainer(form, url, model, "0.1"));
    });

    test("gets them with our controller on its own server", async () => {
      const [model, port] = await Promise.all([startModelServer(), freePort()]);
      const url = `http://127.0.0.1:${port}`;
      start(join(PEER, "agl-server"), ["host=127.0.0.1", `port=${port}`, `key=${KEY}`], {
        env,
        cwd: scratchFolder(),
      });
      await expect.poll(() => fetch(`${url}/healthz`).then(({ ok }) => ok)).toBe(true);
      const settings = [...controllerSettings(url), "local_runner.poll_interval=0.1"];
      startReins(["agl-controller", ...settings], { env, cwd: scratchFolder() });
      await expectEveryTriplet(startTrainer(form, url, model, "0.1"));
    });

    test("gets them with our controller, although the gateway is killed while agents wait for the model", async () => {
      const restarted = deferred();
      const model = await startModelServer(() => restarted.promise);
      const gateway = await startServe();
      startReins(["agl-controller", ...controllerSettings(gateway.url)], { env, cwd: scratchFolder() });
      const trainer = startTrainer(form, gateway.url, model, "10");
      // The manager retries a read with no delay, so it survives only a restart between two of its polls.
      await expect.poll(() => trainer.output.stdout).toContain("completed");
      await expect.poll(() => model.calls).toHaveLength(6);
      await gateway.kill();
      await startServe(gateway);
      restarted.resolve({ body: completion() });
      await expectEveryTriplet(trainer);
    });
  },
);
