import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { loadCredentials } from "../../src/kubernetes/credentials.js";
import { start } from "../support/cli.js";
import { lacksTool } from "../support/requires.js";
import { scratchFolder } from "../support/scratch.js";
import { newMark, survivors } from "../support/survivors.js";

afterEach(() => vi.unstubAllEnvs());

function kubeconfig(name, user, { current = name, entry = name } = {}) {
  const folder = join(scratchFolder(), name);
  mkdirSync(folder);
  const config = {
    "current-context": current,
    contexts: [{ name: entry, context: { cluster: entry, user: entry } }],
    clusters: [{ name: entry, cluster: { server: `https://${name}.invalid` } }],
    users: [{ name: entry, user }],
  };
  writeFileSync(join(folder, "config"), JSON.stringify(config));
  return { folder, path: join(folder, "config") };
}

async function load(...paths) {
  vi.stubEnv("KUBECONFIG", paths.join(":"));
  const credentials = await loadCredentials();
  return [credentials.server, (await credentials.requestOptions()).headers.Authorization];
}

test.skipIf(lacksTool("kubectl"))("several files are merged as kubectl merges them", async () => {
  const file = (name, options) => kubeconfig(name, { token: name }, options).path;
  const [dev, prod] = [file("dev"), file("prod")];
  const lists = [
    [dev, prod],
    ["/absent", "", prod, dev, prod],
    [file("unset", { current: "" }), prod],
    [file("first", { entry: "dev", current: "" }), dev],
  ];
  for (const paths of lists) {
    const ours = await load(...paths);
    const view = JSON.parse(execFileSync("kubectl", ["config", "view", "--minify", "--raw", "-o", "json"]));
    expect(ours).toEqual([view.clusters[0].cluster.server, `Bearer ${view.users[0].user.token}`]);
  }
});

test("a token file is found beside its configuration", async () => {
  const { folder, path } = kubeconfig("dev", { tokenFile: "token" });
  writeFileSync(join(folder, "token"), "secret\n");
  expect(await load(path)).toEqual(["https://dev.invalid", "Bearer secret"]);
});

function withPlugin(script) {
  const exec = {
    apiVersion: "client.authentication.k8s.io/v1",
    command: "./plugin",
    provideClusterInfo: true,
  };
  const config = kubeconfig("dev", { exec });
  writeFileSync(join(config.folder, "plugin"), `#!/bin/sh\ncd "$(dirname "$0")"\n${script}`, { mode: 0o755 });
  return config;
}

test("a plugin is told of the cluster, and asked once while its token lasts", async () => {
  const status = { token: "granted", expirationTimestamp: "2999-01-01T00:00:00Z" };
  const { folder, path } = withPlugin(
    `echo "$KUBERNETES_EXEC_INFO" >> asked; echo '${JSON.stringify({ status })}'`,
  );
  vi.stubEnv("KUBECONFIG", path);
  const credentials = await loadCredentials();
  await Promise.all([credentials.requestOptions(), credentials.requestOptions()]);
  expect((await credentials.requestOptions()).headers.Authorization).toBe("Bearer granted");
  expect(JSON.parse(readFileSync(join(folder, "asked"), "utf8"))).toEqual({
    apiVersion: "client.authentication.k8s.io/v1",
    kind: "ExecCredential",
    spec: { interactive: false, cluster: { server: "https://dev.invalid" } },
  });
});

test("a plugin's prompt is shown, and one that hangs is ended", async () => {
  const mark = newMark();
  const { path } = withPlugin(`echo "Open the link to sign in" >&2; sleep ${mark}`);
  const script = `const { loadCredentials } = await import("./src/kubernetes/credentials.ts");
    await (await loadCredentials()).requestOptions();`;
  const args = ["--import", "tsx", "--input-type=module", "-e", script];
  const { stderr } = await start(process.execPath, args, { env: { KUBECONFIG: path } }).result;
  expect(stderr).toMatch(/Open the link to sign in[\s\S]*gave no answer within 30 s/);
  expect(survivors(mark)).toEqual([]);
});
