import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { startReins } from "./cli.js";
import { KEY } from "./gateway.js";

/** Inside a `describe`: one Chromium for its tests, and ways to open a page in it. */
export function useChromium() {
  let browser = null;
  beforeAll(async () => {
    const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
    browser = await chromium.launch({ executablePath });
  });
  afterAll(() => browser?.close());

  /** The test fails if the page throws, breaks its content policy, or asks another server for anything. */
  async function open(url, options) {
    const page = await browser.newPage(options);
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on(
      "console",
      (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()),
    );
    page.on(
      "request",
      (request) =>
        request.url().startsWith(url.startsWith("file:") ? url : new URL(url).origin) ||
        faults.push(request.url()),
    );
    onTestFinished(async () => {
      await page.close();
      expect(faults).toEqual([]);
    });
    await page.goto(url);
    const region = (name) => page.getByRole("region", { name, exact: true });
    const see = (name, text) => expect.poll(() => region(name).textContent()).toMatch(text);
    const tab = (name) => page.getByRole("navigation", { name: "Views" }).getByRole("link", { name }).click();
    return { page, region, see, tab };
  }

  async function signedIn(url) {
    const opened = await open(url);
    await opened.page.getByLabel("Key").fill(KEY);
    await opened.page.keyboard.press("Enter");
    return opened;
  }

  /** Follows the link that `reins view` prints in that folder. */
  async function viewing(cwd, options) {
    const { output } = startReins(["view", "--port", "0"], { cwd });
    await expect.poll(() => output.stdout).toContain("http");
    return open(output.stdout.trim(), options);
  }

  return { open, signedIn, viewing };
}
