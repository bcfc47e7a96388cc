// What an image starts by itself, and what Reins leaves in /logs.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { KEY, startServe } from "../support/gateway.js";
import { startModelServer } from "../support/model-server.js";
import { sh } from "../support/run.js";
import { ENGINES, layoutOf, tarOf } from "../support/sandbox.js";
import { benchmark, rewardIf } from "./rig.js";

const MS = 1e6;

/** The row of a plain task in an image with these settings. */
async function rowWith(settings, agent) {
  const { run, root, image } = benchmark({ a: {} });
  const layout = layoutOf(join(root, "layout"), [tarOf(image[1])], settings);
  const { rows, stderr } = await run(["tasks", "--image", layout, "--retries", "0", ...sh(agent)]);
  expect(rows, stderr).toHaveLength(1);
  return rows[0];
}
const entrypoint = (line) => ({ Entrypoint: ["sh", "-c", line, "entrypoint"] });

describe.each(ENGINES)("on %s", (engine) => {
  test("the agent starts once the entrypoint has handed over", async () => {
    const row = await rowWith(entrypoint('sleep 1; touch /ready; exec "$@"'), "cp /ready done");
    expect(row).toMatchObject({ score: 1 });
  });

  test.for([
    [entrypoint("sleep 0.5; exit 3"), "its entrypoint exited with code 3"],
    [{ Entrypoint: ["/absent"] }, "its entrypoint could not be started"],
  ])("an entrypoint that dies leaves no score: %j", async ([settings, error]) => {
    expect(await rowWith(settings, "touch done")).toMatchObject({
      score: null,
      reason: "setup_failed",
      error: expect.stringContaining(error),
    });
  });

  test("so does a compose file's command", async () => {
    const compose = "services: {main: {command: [sh, -c, 'sleep 0.1; exit 3']}}";
    const { run, image } = benchmark({ a: { "environment/docker-compose.yaml": compose } });
    const { rows, stderr } = await run(["tasks", ...image, "--retries", "0", "--oracle"]);
    expect(rows, stderr).toMatchObject([{ score: null, reason: "setup_failed" }]);
  });

  test("an agent that ends the entrypoint keeps its 0, with a warning", async () => {
    const serving = entrypoint('"$@" & until [ -e /quit ]; do sleep 0.05; done');
    expect(await rowWith(serving, "touch /quit; sleep 1")).toMatchObject({
      score: 0,
      warnings: [expect.stringContaining("its entrypoint exited")],
    });
  });

  // podman reads no healthcheck from an OCI layout, so builds.test.ts gives it a Dockerfile.
  test.runIf(engine === "bubblewrap")("the image's healthcheck must pass first", async () => {
    const slow = entrypoint('(sleep 1; touch /ready) & exec "$@"');
    const Healthcheck = { Test: ["CMD-SHELL", "[ -e /ready ]"] };
    expect(await rowWith({ ...slow, Healthcheck }, "cp /ready done")).toMatchObject({ score: 1 });
    expect(await rowWith({ Healthcheck: { Test: ["NONE"] } }, "touch done")).toMatchObject({ score: 1 });
    expect(
      await rowWith({ Healthcheck: { Test: ["CMD", "false"], Interval: 50 * MS } }, "true"),
    ).toMatchObject({
      score: null,
      error: expect.stringContaining("its image's healthcheck failed: false"),
    });
  });

  test.for(["here", "on a controller"])(
    "each step has its own trajectory and artifacts, %s",
    async (place) => {
      const model = await startModelServer();
      const agent = `read -r task; word=$(echo "$task" | grep -o 'word-[a-z]*'); touch /logs/artifacts/$word
      wget -Y off -qO- --header "authorization: Bearer $OPENAI_API_KEY" --header "content-type: application/json" \\
        --post-data '{"messages": [{"role": "user", "content": "'$word'"}]}' "$OPENAI_BASE_URL/chat/completions"`;
      const onlyIn = (word) =>
        `[ "$(grep -o 'word-[a-z]*' /logs/agent/trajectory.json) $(ls /logs/artifacts)" = "${word} ${word}" ]`;
      const steps = ["one", "two"].flatMap((name) => [
        [`steps/${name}/instruction.md`, `word-${name}`],
        [`steps/${name}/tests/test.sh`, rewardIf(onlyIn(`word-${name}`))],
      ]);
      const recipe = { command: ["sh", "-c", agent], task_folders: "tasks", image: "../../image" };
      const { run, startReins } = benchmark(
        {
          a: {
            "task.toml": '[[steps]]\nname = "one"\n[[steps]]\nname = "two"',
            ...Object.fromEntries(steps),
          },
        },
        { files: { "r.yaml": JSON.stringify(recipe) } },
      );
      const { url, state } = place === "here" ? {} : await startServe();
      if (url)
        startReins(["controller", "--recipe", "r.yaml", `agl_server.url=${url}`, `agl_server.key=${KEY}`]);
      const where = url ? ["--url", url, "--key", KEY, "--recipe", "r"] : ["--recipe", "r.yaml"];
      const { rows, stderr } = await run(["tasks", ...where, "--model", "m", "--model-url", model.url]);
      expect(rows, stderr).toMatchObject([{ score: 1, calls: 2 }]);
      if (url) expect(rows[0].files_dir).toContain(state);
      const kept = join(rows[0].files_dir, "steps/two");
      expect(readdirSync(join(kept, "verifier")).sort()).toEqual(["reward.txt", "test-stdout.txt"]);
      expect(JSON.parse(readFileSync(join(kept, "agent/trajectory.json"), "utf8"))).toMatchObject({
        session_id: rows[0].rollout_id,
        steps: [{ source: "user", message: "word-two" }, { source: "agent" }],
      });
    },
  );
});
