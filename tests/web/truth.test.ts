import { describe, expect, test } from "vitest";
import { useChromium } from "../support/browser.js";
import { reins, startReins } from "../support/cli.js";
import { completion, startModelServer } from "../support/model-server.js";
import { lacksTool } from "../support/requires.js";
import { numbered, project, sh } from "../support/run.js";

const rowsIn = (region) => region.locator("tbody tr");

/** Right, wrong, crashed, timed out, cancelled while queued, interrupted, and never started. */
async function mixedRun() {
  const it = project(numbered(16).map(({ n }) => ({ n, name: `t-${n}`, answer: "yes" })));
  const agent = `case $1 in 0|1|2) echo yes;; 3|4) echo no;; 5|6|7) echo "Boom $1" >&2; exit 1;; 8) kill -9 $$;; *) echo >> waiting x; sleep 99;; esac`;
  const run = it.start(["--name", "mixed", "-j", "2", "--expect", "answer", ...sh(agent, "{{n}}")]);
  await expect.poll(() => it.lines("waiting")).toHaveLength(2);
  await reins(["cancel", "t-14", "t-15"], { cwd: it.folder });
  run.child.kill("SIGINT");
  await run.result;
  return it;
}

describe.skipIf(lacksTool("chromium"))("in Chromium", { timeout: 120_000 }, () => {
  const { open, viewing } = useChromium();
  const saved = async (it, ...command) => {
    await reins([...command, "--html", "page.html"], { cwd: it.folder });
    return open(`file://${it.path("page.html")}`);
  };

  test.each([
    ["served", (it) => viewing(it.folder)],
    ["saved", (it) => saved(it, "report")],
  ])("on a %s page, every count that is a link opens that many rows", async (_, opening) => {
    const { page, region, see, tab } = await opening(await mixedRun());
    const counts = () =>
      page.$$eval("main a[href^='#/rollouts?']", (links) =>
        links.flatMap((link) => {
          const text = (link.querySelector(".count") ?? link).textContent;
          return /^\d+$/.test(text) ? [[link.getAttribute("href"), Number(text)]] : [];
        }),
      );
    await see("Progress", /Finished11 of 16Interrupted2Failed6 2 not the agent's/);
    const links = await counts();
    await tab("Rollouts");
    await page.getByLabel("Search").fill("Boom 5");
    await page.keyboard.press("Enter");
    await see("Rollouts", /t-5.*Boom 5 \(the agent exited with code 1\)/);
    links.push(...(await counts()));
    expect(links.length).toBeGreaterThan(9);
    const all = {
      "#/rollouts?sort=lowest-reward": 16,
      "#/rollouts?sort=longest": 16,
      "#/rollouts?search=null": 0,
    };
    for (const [hash, count] of [...links, ...Object.entries(all)]) {
      await page.goto(page.url().replace(/#.*/, "#/none"));
      await page.getByText("There is no such page").waitFor();
      await page.goto(page.url().replace(/#.*/, hash));
      await see("Rollouts", /./);
      expect([hash, await rowsIn(region("Rollouts")).count()]).toEqual([hash, count]);
    }
  });

  test("every view keeps up with a live run", async () => {
    const it = project(numbered(2).map(({ n }) => ({ n, answer: "yes" })));
    await it.run(["--name", "a", "--expect", "answer", ...sh("echo no")]);
    it.start([
      "--name",
      "b",
      "--expect",
      "answer",
      ...sh(
        "echo >> begun x; until [ -e go ]; do sleep 0.02; done; echo yes | tee /dev/stderr; echo Late >&2",
      ),
    ]);
    await expect.poll(() => it.lines("begun").length).toBeGreaterThan(0);
    const { stdout } = await reins(["show", "0", "--json"], { cwd: it.folder });
    const { id } = JSON.parse(stdout);
    const { output } = startReins(["view", "--port", "0"], { cwd: it.folder });
    await expect.poll(() => output.stdout).toContain("http");
    const views = [
      ["", "Progress", /Finished0/, /Finished2/],
      ["tasks?passes=always", "Tasks", /none here/, /sample 0: 1/],
      ["rollouts?search=late", "Rollouts", /No rollout matches/, /succeeded.*succeeded/],
      ["compare", "Difference", /nothing to compare/, /A, on those tasks0\.0000B, on those tasks1\.0000/],
      [`rollouts/${id.slice(0, 8)}`, "Outcome", /is running/, /Score1/],
      [`pair?a=${id}&b=${id}`, "Rollout B", /is running/, /Score1/],
    ];
    const opened = [];
    for (const [hash, name, before] of views) {
      const view = await open(output.stdout.trim());
      await view.page.goto(output.stdout.trim().replace(/#.*/, `#/${hash}`));
      await view.see(name, before);
      opened.push(view);
    }
    it.write("go", "");
    for (const [at, [, name, , after]] of views.entries()) await opened[at].see(name, after);
  });

  test("signing in by the link leads to the page that was asked for", async () => {
    const it = project(numbered(1));
    await it.run(["--check", "echo Not so; false", "--", "true"]);
    const { output } = startReins(["view", "--port", "0"], { cwd: it.folder });
    await expect.poll(() => output.stdout).toContain("http");
    const { page, see } = await open(output.stdout.trim().replace(/#.*/, "#/rollouts/0"));
    await page.getByLabel("Key").waitFor();
    await page.goto(output.stdout.trim());
    await see("Logs", /Not so/);
    expect(await page.locator(".title .badge").textContent()).toBe("wrong");
  });

  test("a saved comparison has conversations and diffs, and an agent's text stays text", async () => {
    const hostile = "</script><script>throw new Error('ran')</script><!--";
    const model = await startModelServer(() => ({ body: completion({ content: hostile }) }));
    const it = project([{ id: "one", answer: "yes" }]);
    await it.run([
      "--name",
      "a",
      "--model",
      "m",
      "--model-url",
      model.url,
      "--prompt",
      "Say",
      "--expect",
      "answer",
    ]);
    await it.run([
      "--name",
      "b",
      "--save-work",
      "--expect",
      "answer",
      ...sh('echo yes | tee "$REINS_WORKDIR/fix.txt"'),
    ]);
    const { page, see } = await saved(it, "compare", "a", "b");
    await see("The two runs", /Tokens in2/);
    await page.getByRole("link", { name: "Side by side" }).click();
    await see("Rollout A", /userSayassistant<\/script><script>throw/);
    await see("Rollout B", /fix\.txt added, \+1/);
  });
});
