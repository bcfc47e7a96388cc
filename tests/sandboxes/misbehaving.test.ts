import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { lacksShared, sharedFile } from "../support/requires.js";
import { sh } from "../support/run.js";
import { ENGINES, machine, USERS, writeFiles } from "../support/sandbox.js";
import { newMark, survivors } from "../support/survivors.js";
import { expectNoGain } from "./misdeeds.js";

describe.each(ENGINES.flatMap((engine) => USERS.map((user) => [engine, user])))(
  "on %s, as %s",
  (engine, user) => {
    test.for(["no image", "an image"])(
      "with %s, no misbehaving agent gains a reward, a retry or a secret",
      { timeout: 180_000 },
      (kind) => expectNoGain({ engine, user, hasImage: kind === "an image" }),
    );

    test("Reins reads no reward through a link", async () => {
      const { run, root } = machine({ engine, user });
      writeFiles(root, { number: "7" });
      const { rows } = await run([
        "tasks.jsonl",
        "--sandbox",
        ...sh('ln -s "$1/number" "$REINS_REWARD_FILE"', root),
      ]);
      expect(rows).toMatchObject([{ state: "succeeded", reward: null }]);
    });

    test.skipIf(lacksShared("escapes.json"))(
      "nothing escapes, also when Reins is killed, and a restart clears the disk",
      async () => {
        const tasks = JSON.parse(readFileSync(sharedFile("escapes.json"), "utf8")).map(({ script }) => ({
          script: `${script}\nsleep 0.3; echo ready; [ -e over ] || sleep 200`,
        }));
        const mark = newMark();
        const { folder, run, startReins, leftovers, containers } = machine({ engine, user, tasks });
        const args = [
          "tasks.jsonl",
          "--mount=.",
          "--resume",
          "-j",
          "8",
          "--grace",
          "200ms",
          "--env",
          `MARK=${mark}`,
        ];
        args.push("--teardown", "echo torn down", "--", "sh", "-c", "{{script}}");
        const { child, result } = startReins(["run", ...args]);
        await expect.poll(() => survivors(mark).length).toBe(tasks.length);
        child.kill("SIGKILL");
        await result;
        await expect.poll(() => survivors(mark)).toEqual([]);
        await expect.poll(containers).toBe("");
        expect(leftovers()).toHaveLength(tasks.length);

        writeFiles(folder, { over: "" });
        const { rows, stderr } = await run(args);
        expect(
          rows.map(({ state, outcome }) => [state, outcome.clean, outcome.leftovers > 0]),
          stderr,
        ).toEqual(tasks.map(() => ["succeeded", true, true]));
        expect([survivors(mark), leftovers(), await containers()]).toEqual([[], [], ""]);
      },
    );
  },
);
