import { describe, expect, test } from "vitest";
import { AGENT_SCRIPT } from "../support/acp.js";
import { useChromium } from "../support/browser.js";
import { KEY, startServe } from "../support/gateway.js";
import { completion } from "../support/model-server.js";
import { lacksTool } from "../support/requires.js";
import { project, sh } from "../support/run.js";
import { newMark, survivors } from "../support/survivors.js";

const HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script>';

describe.skipIf(lacksTool("chromium"))("in Chromium", { timeout: 120_000 }, () => {
  const { open, signedIn, viewing } = useChromium();

  test("a user watches a run, finds its timeout, reads the log, and cancels what still runs", async () => {
    const mark = newMark();
    const tasks = [
      '{"does":"hang"}',
      '{"does":"wait"}',
      `{"does":"linger","id":107505301260286111,"note":${JSON.stringify(HOSTILE)}}`,
    ];
    const { folder: cwd, start, write } = project(`${tasks.join("\n")}\n`);
    const agent = `case $1 in
      hang) echo "stuck on the lock" >&2; sleep 200;;
      wait) until [ -e go ]; do sleep 0.05; done;;
      linger) echo "$2"; until [ -e more ]; do sleep 0.05; done; echo later; setsid sleep ${mark} & wait;;
    esac`;
    const run = start(["-j", "1", "--timeout", "12s", ...sh(agent, "{{does}}", HOSTILE)]);
    await expect.poll(() => run.output.stderr).toContain("Running");
    const { page, region, see } = await viewing(cwd);

    await see("Progress", /Finished1 of 3/);
    await region("Endings by cause").getByRole("link", { name: "timeout" }).click();
    await region("Rollouts").getByRole("link").click();
    await see("Outcome", /It ran out of time/);
    await see("Logs", /stuck on the lock/);

    await page.getByRole("link", { name: "Overview" }).click();
    write("go", "");
    await see("Progress", /Finished2 of 3/);
    await page.getByRole("link", { name: "Rollouts" }).click();
    await region("Rollouts").waitFor();
    await page.keyboard.press("/");
    await page.keyboard.type("linger\n");
    await expect.poll(() => region("Rollouts").getByRole("link").count()).toBe(1);
    await region("Rollouts").getByRole("link").press("Enter");
    await see("Input", /107505301260286111/);
    await page.reload();
    await see("Logs", HOSTILE);
    write("more", "");
    await see("Logs", /later/);

    await expect.poll(() => survivors(mark)).toHaveLength(1);
    await page.getByRole("button", { name: "Cancel" }).press("Enter");
    await see("Outcome", /It was cancelled.*Nothing is left running/);
    await see("Leftovers stopped", /sleep/);
    expect(survivors(mark)).toEqual([]);
    expect(await page.locator("main img, main script").count()).toBe(0);
  });

  test("a gateway asks for its key, shows a model's text as text, raises the alarm, and says when it is gone", async () => {
    const { url, client, claims, kill } = await startServe();
    const { page, see } = await open(url);
    await page.getByLabel("Key").fill("wrong");
    await page.keyboard.press("Enter");
    await page.getByText("That key was refused").waitFor();
    await page.getByLabel("Key").fill(KEY);
    await page.keyboard.press("Enter");
    await page.getByText("No rollouts yet").waitFor();

    const id = "<b>a/b?c#d</b>";
    await client.createRollouts([{ rollout_id: id, input: HOSTILE }]);
    const response = completion({
      content: HOSTILE,
      tool_calls: [{ function: { name: "<i>tool", arguments: "{}" } }],
    });
    await client.postEvent(id, "model_request", {
      request: { messages: [{ role: "user", content: "Hi" }] },
      response,
    });
    await claims.claim(id, { token: "t", controller: "c", lease_ms: 1000, on_expiry: "lose" });
    await page
      .getByRole("alert")
      .filter({ hasText: "Cleanup is unconfirmed for 1 rollout" })
      .getByRole("link")
      .click();
    await see("Conversation", `${HOSTILE}<i>tool{}`);
    await see("Conversation", /2 tokens in, 3 out/);
    expect(await page.locator("main img, main script, main i").count()).toBe(0);

    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const light = await background();
    await page.getByRole("button", { name: "Theme" }).click();
    expect(await background()).not.toBe(light);
    await kill();
    await page.getByText("Reins is not answering").waitFor();
  });

  test("a session shows what protects it and its processes, and can be closed", async () => {
    const mark = newMark();
    const { url, send } = await startServe({ args: ["--acp-agent", `fixture=node "${AGENT_SCRIPT}"`] });
    const { id } = (await send("POST", "/api/reins/sessions", { body: { agent: "fixture" } })).json();
    await send("POST", `/api/reins/sessions/${id}/prompt`, {
      body: { text: `async (tools) => tools.leave("sleep", "${mark}")` },
    });
    await send("POST", `/api/reins/sessions/${id}/holds/nightly`);

    const { page, region, see } = await signedIn(`${url}/#/sessions`);
    await see("Sessions", /a hold: nightly/);
    await region("Sessions").getByRole("link").click();
    await see("Processes", /sleep/);
    await page.getByRole("button", { name: "Close" }).click();
    await page.getByText("closed", { exact: true }).waitFor();
    expect(survivors(mark)).toEqual([]);
    await see("Processes", /have ended/);

    await send("POST", "/api/reins/sessions", { body: { agent: "fixture", cwd: "/usr" } });
    await page.goto(`${url}/#/sessions`);
    await see("Sessions", /idle\/usr.*closed/);
  });
});
