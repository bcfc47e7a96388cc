import { execFileSync } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { test } from "vitest";
import { follow } from "../../docs/follow.js";
import { lacks } from "../../support/requires.js";
import { hasPodman } from "../../support/sandbox.js";
import { scratchFolder } from "../../support/scratch.js";

const { REINS_TEST_DEBIAN: DEBIAN, REINS_TEST_SWEBENCH: SWEBENCH } = process.env;

test.skipIf(!hasPodman || lacks("REINS_TEST_DEBIAN and REINS_TEST_SWEBENCH", DEBIAN && SWEBENCH))(
  "the guide to SWE-bench",
  async () => {
    const folder = scratchFolder();
    cpSync(SWEBENCH, join(folder, "lib"), { recursive: true });
    // Debian with this machine's git stands in for the image.
    const tar = join(scratchFolder(), "python.tar");
    cpSync(DEBIAN, tar);
    execFileSync("tar", ["-rf", tar, "-C", "/", "./usr/bin/git"]);
    execFileSync("podman", ["import", "-q", tar, "docker.io/library/python:3.12"]);
    await follow("docs/guides/swe-bench.md", [], folder);
  },
  180_000,
);
