import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { needsOf } from "../../../src/sandboxes/images/dockerfile.js";
import { benchmark, rewardIf } from "../../harbor/rig.js";
import { lacks } from "../../support/requires.js";
import { hasPodman, writeFiles } from "../../support/sandbox.js";
import { baseLayer, startRegistry } from "./rig.js";

test.for([
  ["FROM a/b:1 AS one\r\nfrom --platform=linux/amd64 ONE\r\nFROM scratch", ["a/b:1"], []],
  // biome-ignore lint/suspicious/noTemplateCurlyInString: they are a Dockerfile's variables.
  ['ARG V="3.12" W\nFROM \\\n  # why\n  python:${V}-${W:-slim}', ["python:3.12-slim"], []],
  [
    "FROM a\nCOPY --from=b/uv /uv /\nCOPY --from=0 x y\nRUN --mount=type=bind,from=c,target=/c cp --from=d",
    ["a", "b/uv", "c"],
    [],
  ],
  ["FROM a\nRUN python <<'END'\nfrom os import path\nFROM b\nEND\nFROM c", ["a", "c"], ["a heredoc"]],
  ['FROM a\nRUN echo "cout << x <<EOF" $((1 <<2)) && cat <<<word\nFROM c', ["a", "c"], []],
  ["FROM a\nCOPY --chown=1 --link x y\nCOPY <<-A /a\n\tA", ["a"], ["a heredoc", "--link"]],
])("the needs of %j", ([text, images, features]) => {
  const needs = needsOf(text);
  expect([needs.images, needs.features.map(({ name }) => name)]).toEqual([images, features]);
});

const NEW_BUILDAH = process.env.REINS_TEST_NEW_BUILDAH;

describe
  .skipIf(!hasPodman || lacks("buildah 1.33 or later (REINS_TEST_NEW_BUILDAH)", NEW_BUILDAH))
  .each(["bubblewrap", "podman"])("on %s", { timeout: 120_000 }, (engine) => {
  test("a short name is Docker Hub's, and a heredoc gets a builder that knows it", async () => {
    const registry = await startRegistry();
    registry.push(`swebench/${engine}`, [baseLayer()]);
    const task = (line) => ({
      "environment/Dockerfile": `FROM swebench/${engine}\n${line}\n`,
      "tests/test.sh": rewardIf("[ -e /built ]"),
    });
    const { run, reins, root } = benchmark(
      { heredoc: task("RUN <<END\ntouch /built\nEND"), short: task("RUN touch /built") },
      { engine },
    );
    writeFiles(root, {
      "registries.conf": `[[registry]]\nprefix = "docker.io"\nlocation = "${registry.host}"\ninsecure = true`,
      // A new buildah otherwise asks for higher limits than some machines allow.
      "limits.conf": '[containers]\ndefault_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]',
      // It also looks for this, but runs it only for a network of its own.
      "helpers/netavark": "#!/bin/sh\nexit 1\n",
    });
    const env = {
      CONTAINERS_REGISTRIES_CONF: join(root, "registries.conf"),
      CONTAINERS_STORAGE_CONF: join(root, "storage.conf"),
      CONTAINERS_CONF_OVERRIDE: join(root, "limits.conf"),
      CONTAINERS_HELPER_BINARY_DIR: join(root, "helpers"),
    };
    const args = ["tasks", "--oracle", "--engine", engine];
    const { rows, stderr } = await run(args, { env });
    expect(rows[1], stderr).toMatchObject({ score: 1 });
    expect(rows[0].score === 1 || rows[0].error).toSatisfy(
      (it) => it === true || /Install buildah 1\.33/.test(it),
    );
    expect((await reins(["images"])).stdout).toMatch(new RegExp(`podman .* swebench/${engine}\n`));

    const PATH = `${NEW_BUILDAH}:${process.env.PATH}`;
    const again = await run([...args, "--where", "name=heredoc"], { env: { ...env, PATH } });
    expect(again.rows, again.stderr).toMatchObject([{ score: 1 }]);
  });
});
