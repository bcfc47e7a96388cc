import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { CASES } from "../../src/app/doctor/conformance.js";
import { openSubject } from "../../src/app/doctor/subject.js";
import { drawBlueprint } from "../../src/sandboxes/blueprint.js";
import { busyboxIn } from "../support/sandbox.js";
import { newMark, survivors } from "../support/survivors.js";

/** The suite of `reins doctor --engine`, with a count of survivors that shares nothing with Reins. No settings mean the host. */
export function conforms(settings, survivorsOf = survivors) {
  let [folder, subject] = [];
  beforeAll(async () => {
    folder = mkdtempSync(join(tmpdir(), "reins-test-"));
    vi.stubEnv("REINS_IMAGES", join(folder, "images"));
    const request = { folder: "/", command: [], started: [], imported: [], code: [] };
    const blueprint =
      settings &&
      (await drawBlueprint({
        ...request,
        settings: { ...settings, image: busyboxIn(join(folder, "image")) },
      }));
    const seconds = newMark();
    subject = await openSubject(blueprint, {
      seconds,
      async expect(count) {
        if (count > 0) await expect.poll(() => survivorsOf(seconds)).toHaveLength(count);
        else expect(await survivorsOf(seconds)).toEqual([]);
      },
    });
  }, 300_000);
  afterAll(async () => {
    await subject?.close();
    rmSync(folder, { recursive: true });
  }, 120_000);
  for (const { name, needsIsolation, run } of CASES)
    if (settings || !needsIsolation) test(name, () => run(subject));
}
