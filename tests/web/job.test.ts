import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { useChromium } from "../support/browser.js";
import { startReins } from "../support/cli.js";
import { KEY, startServe } from "../support/gateway.js";
import { startModelServer } from "../support/model-server.js";
import { lacksTool } from "../support/requires.js";
import { scratchFolder } from "../support/scratch.js";

/** Its task is its reward. */
const AGENT = `curl -so /dev/null "$OPENAI_BASE_URL/chat/completions" -H "Authorization: Bearer $OPENAI_API_KEY" -d {}; cat > "$REINS_REWARD_FILE"`;

describe.skipIf(lacksTool("chromium"))("in Chromium", { timeout: 120_000 }, () => {
  const { signedIn } = useChromium();

  test("a job's runs are one row and one curve, and a point opens its rollouts", async () => {
    const model = await startModelServer();
    const { url, send, client } = await startServe();
    const cwd = scratchFolder();
    writeFileSync(join(cwd, "agent.json"), JSON.stringify({ command: ["sh", "-c", AGENT] }));
    startReins(["controller", "--url", url, "--recipe", "agent.json"], { cwd, env: { REINS_KEY: KEY } });
    await expect.poll(async () => (await send("GET", "/api/reins/recipes")).json()).toHaveLength(1);
    await client.registerModels([{ model: "m", endpoint: model.url }]);
    async function finish(name, step, tasks, train = true) {
      const body = { name, recipe: "agent", job: "a job", step, tasks, train, samples: 2, model: "m" };
      await send("POST", "/api/reins/runs", { body });
      await expect.poll(async () => (await send("GET", `/api/reins/runs/${name}`)).json().done).toBe(true);
    }
    await finish("first", 0, [0, 0.5]);
    await finish("held-out", 1, [0.125], false);
    await finish("second", 1, [0.5, 0.5]);
    await finish("third", 2, [1, 0.5]);

    const { page, region, see } = await signedIn(url);
    await see("Training jobs", /a job420\.750?0\.125/);
    expect((await send("GET", "/api/reins/overview")).json().runs.map(({ name }) => name)).toEqual(["third"]);
    await page.getByRole("link", { name: "a job" }).click();
    await see("Reward", /0\.75.*at step 2/);
    await see("Sampled tokens", /3 at step 2/);
    await see("Length", /5 at step 2/);
    await see("Groups with no signal", /100%/);

    const plot = region("Reward").locator(".u-over");
    await plot.click();
    await see("Step 1", /Trainingsecond.*Validationheld-out/);
    await plot.click({ position: { x: 1, y: 40 } });
    await expect.poll(() => page.url()).toContain("rollouts?run=first&step=0");
    await expect.poll(() => page.locator("tbody tr").count()).toBe(4);
    expect((await send("GET", "/api/reins/rollouts?run=first&step=1")).json().items).toEqual([]);

    await send("POST", "/api/reins/prune", { body: { older_than_seconds: 0 } });
    expect((await send("GET", "/api/reins/job?job=a+job")).status).toBe(404);
  });
});
