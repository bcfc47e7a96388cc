import { expect, test } from "vitest";
import { RawJson } from "../../src/json/raw-json.js";
import { withTrial } from "../../src/rollout/trials.js";

// The stage is a stand-in, since these scripts would replace this machine's own programs.
test.for(["start-up", "tools", "leftover", "copy"])(
  "the shortcut %s starts only in a sandbox",
  async (trial) => {
    const stage = {
      task: RawJson.of({}),
      startIn() {},
      log() {},
      scope: { start: () => Promise.reject("started") },
    };
    const run = (sandbox) => withTrial({ sandbox, steps: [{ agent: {} }] }, trial).steps[0].agent.run(stage);
    await expect(run({})).rejects.toBe("started");
    await expect(run(undefined)).resolves.toMatchObject({ outcome: { exitCode: 0 } });
  },
);
