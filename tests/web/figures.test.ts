import { rmSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { AGENT_SCRIPT } from "../support/acp.js";
import { reward } from "../support/backends.js";
import { useChromium } from "../support/browser.js";
import { reins } from "../support/cli.js";
import { KEY, startServe } from "../support/gateway.js";
import { lacksTool } from "../support/requires.js";
import { numbered, project, sh } from "../support/run.js";

describe.skipIf(lacksTool("chromium"))("in Chromium", { timeout: 120_000 }, () => {
  const { open, signedIn, viewing } = useChromium();

  test("after Ctrl-C and a resume, every figure counts last tries, and earlier ones are shown as such", async () => {
    const { folder, start, run, lines, write } = project(numbered(6));
    const agent = `echo "ran $1" | tee -a ran; [ $1 -lt 2 ] || [ -e go ] || sleep 99; [ $1 != 0 ] && ${reward(12341)}`;
    const args = ["--name", "my run", "-j", "2", ...sh(agent, "{{n}}")];
    const first = start(args);
    await expect.poll(() => lines("ran")).toHaveLength(4);
    first.child.kill("SIGINT");
    await first.result;
    const { page, region, see, tab } = await viewing(folder);
    await see(
      "Progress",
      /Finished2 of 6Interrupted2Failed1 .*Scored2 of 6.*It stopped: it was interrupted.*--resume --name 'my run'/,
    );
    expect(await page.locator(".about").textContent()).toMatch(/sh -c echo.*started 20/);
    await see("Mean reward", /6170\.5000 over all/);

    await tab("Rollouts");
    await region("Rollouts").getByRole("link").last().click();
    await see("Logs", /Nothing/);
    write("go", "");
    await run(["--resume", ...args]);
    await see("Logs", /ran 5/);
    await see("Outcome", /Score12341/);

    await tab("Overview");
    await see("Progress", /Finished6 of 6Failed1 .*Scored6 of 6Earlier tries2/);
    await see("Endings by cause", /^Endings by causeexit6$/);
    expect(await region("Latest failures").getByRole("row").count()).toBe(2);
    await region("Progress").getByRole("link", { name: "1", exact: true }).click();
    await expect.poll(() => region("Rollouts").getByRole("link").count()).toBe(1);
    await page.getByRole("link", { name: "Earlier tries" }).click();
    await see("Rollouts", /0 \(try 1\)replaced.*0 \(try 1\)replaced/);
    await region("Rollouts").getByRole("link").first().click();
    await see("Outcome", /in none of its run's figures/);
  });

  test("a rollout says which stage it is in, and a failed script heads its page", async () => {
    const { folder, start, lines, write } = project(numbered(1));
    start([
      "--check",
      `echo >> begun x; echo checking; until [ -e go ]; do sleep 0.02; done; ${reward("oops")}`,
      "--",
      "true",
    ]);
    await expect.poll(() => lines("begun")).toHaveLength(1);
    const { region, see, tab } = await viewing(folder);
    await tab("Rollouts");
    await see("Rollouts", /running check/);
    await region("Rollouts").getByRole("link").click();
    await see("Outcome", /Its check is running/);
    write("go", "");
    await see("Outcome", /^The check is broken\. The agent exited with code 0/);
    await see("Logs", /checking/);
  });

  test("a deleted rollout's page never becomes another's, and a session dies with its gateway", async () => {
    const gateway = await startServe({ args: ["--acp-agent", `fixture=node "${AGENT_SCRIPT}"`] });
    await gateway.client.createRollouts(
      ["task-1", "task-10"].map((rollout_id) => ({ rollout_id, input: rollout_id })),
    );
    const { page, see } = await signedIn(`${gateway.url}/#/rollouts/task-1`);
    await see("Input", /"task-1"/);
    await gateway.client.deleteRollout("task-1");
    for (const step of [() => {}, () => page.reload()]) {
      await step();
      await page.getByText("This rollout is not here").waitFor();
      expect([
        await page.getByRole("button", { name: "Cancel" }).count(),
        await page.locator("main").textContent(),
      ]).toEqual([0, expect.not.stringContaining("task-10")]);
    }

    const { id } = (await gateway.send("POST", "/api/reins/sessions", { body: { agent: "fixture" } })).json();
    await page.goto(`${gateway.url}/#/sessions/${id}`);
    await see("Session", /fixture/);
    await gateway.kill();
    await startServe({ state: gateway.state, port: gateway.port });
    await page.getByText("This session is gone").waitFor();
  });

  test("a pruned run and a deleted state folder stop being live", async () => {
    const { folder: cwd, run, path } = project(numbered(1));
    for (const name of ["a", "b"]) await run(["--name", name, "--", "true"]);
    const { page, region } = await viewing(cwd);
    await region("Runs").getByRole("link", { name: "a", exact: true }).click();
    await reins(["prune", "--run", "a"], { cwd });
    await page.getByText('The run "a" was pruned').waitFor();
    expect(await page.getByRole("status").textContent()).toBe("gone");
    await page.getByRole("link", { name: "See the runs that are" }).click();
    await region("Progress").waitFor();
    rmSync(path(".reins"), { recursive: true });
    await page.getByText("was deleted").waitFor();
    expect(await page.getByRole("status").textContent()).toBe("disconnected");
  });

  test("search keeps to its run and state, finds escaped text and stderr, and keeps the reader's focus and place", async () => {
    const { folder, run } = project(`{"q": "Caf\\u00e9"}\n${'{"q": "tea"}\n'.repeat(49)}`);
    const { rows } = await run([
      "--name",
      "old",
      ...sh('[ "$1" = tea ] || { echo "no Milk" >&2; exit 1; }', "{{q}}"),
    ]);
    const other = (await run(["--name", "new", "--limit", "1", "--", "true"])).rows[0].rollout_id;
    const { page, region, see, tab } = await viewing(folder);
    await region("Runs").getByRole("link", { name: "old" }).click();
    await tab("Rollouts");
    const found = (count) => expect.poll(() => region("Rollouts").getByRole("link").count()).toBe(count);
    const box = page.getByRole("searchbox");
    await found(50);
    expect(await page.getByRole("link", { name: "Next page" }).count()).toBe(0);
    for (const [text, count] of [
      ["CAFÉ", 1],
      [other, 0],
      ["no milk", 1],
      [other.slice(0, 8), 0],
      [rows[1].rollout_id, 1],
    ]) {
      await box.fill(text);
      await box.press("Enter");
      await found(count);
      expect(await box.evaluate((element) => element === document.activeElement)).toBe(true);
    }
    await page.getByLabel("State").selectOption("failed");
    await see("Rollouts", /No rollout matches/);
    await page.getByLabel("State").selectOption("");
    await box.fill("");
    await found(50);

    await region("Rollouts").getByRole("link").last().scrollIntoViewIfNeeded();
    const offset = await page.evaluate(() => scrollY);
    await region("Rollouts").getByRole("link").last().click();
    await see("Input", /tea/);
    await page.goBack();
    await expect.poll(() => page.evaluate(() => scrollY)).toBe(offset);
    await page.goto(page.url().replace(/#.*/, `#/rollouts/${rows[0].rollout_id}`));
    await see("Input", /Café/);
    await tab("Overview");
    await page.getByRole("heading", { name: "old" }).waitFor();
  });

  test("the right key is not called refused while it is checked", async () => {
    const { url } = await startServe();
    const { page } = await open(url);
    await page.getByLabel("Key").waitFor();
    const held = [];
    await page.route("**/api/reins/**", (route) => held.push(route));
    await page.getByLabel("Key").fill(KEY);
    await page.keyboard.press("Enter");
    await page.getByRole("button", { name: "Checking…" }).waitFor();
    expect(await page.getByText("refused").count()).toBe(0);
    await page.unrouteAll();
    await Promise.allSettled(held.map((route) => route.continue()));
    await page.getByText("No rollouts yet").waitFor();
  });

  test("reins view needs the key in its link, and takes it out of the address", async () => {
    const { folder, run } = project(numbered(1));
    await run(["--", "true"]);
    const { page, see } = await viewing(folder);
    await see("Progress", /Finished1/);
    expect(page.url()).not.toContain("key");
    expect((await fetch(new URL("api/reins/overview", page.url()))).status).toBe(401);
  });

  test.for([1280, 390])(
    "at %i pixels, the grid, two runs and two rollouts stand side by side, with the diff",
    async (width) => {
      const { folder, run } = project(numbered(8));
      const args = (name, agent) => [
        "--name",
        name,
        "--samples",
        "2",
        "--save-work",
        "--check",
        'grep -q right "$REINS_WORKDIR"/*',
        ...sh(`${agent} > "$REINS_WORKDIR/<b>an answer"`, "{{n}}"),
      ];
      await run(args("before", "if [ $1 = 0 ] && mkdir once; then echo right; else echo wrong; fi"));
      await run(args("after", "echo right"));
      const { page, region, see, tab } = await viewing(folder, { viewport: { width, height: 800 } });
      const fits = async () =>
        expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(width);
      await see("Progress", /Mean reward1\.0000 ± 0\.0000Scored16 of 16pass@11\.0000pass@2/);
      await fits();
      await tab("Compare");
      await see(
        "Difference",
        /after scored higher than before, by more than chance.*\+0\.9375.*Better8Worse0/,
      );
      await see("What differs", /command/);
      await fits();
      await region("Tasks that changed").getByRole("link").first().click();
      await see("Rollout A", /before.*Score0.*<b>an answer.*\+wrong/);
      await see("Rollout B", /after.*Score1.*\+right/);
      await fits();

      await tab("Tasks");
      await page.getByLabel("Run", { exact: true }).selectOption("before");
      await expect.poll(() => region("Tasks").locator(".cell.zero").count()).toBe(15);
      await fits();
      await region("Tasks").locator(".cell.pass").click();
      await see("What it changed", /\+right/);
      await fits();
    },
  );
});
