// The logins that `docker login` and `podman login` have saved.
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import * as z from "zod";
import { attempt } from "../../scope/attempt.js";
import { runTool } from "../tool.js";
import { isOnDockerHub, type Reference } from "./reference.js";

const DOCKER_HUB_LOGIN = "https://index.docker.io/v1/";

const fileSchema = z.object({
  auths: z
    .record(z.string(), z.object({ auth: z.string().optional(), identitytoken: z.string().optional() }))
    .nullish(),
  credHelpers: z.record(z.string(), z.string()).nullish(),
  credsStore: z.string().nullish(),
});

/** `basic` is a name and a password, as an HTTP header has them. */
export type Login = { basic: string } | { refreshToken: string };

function loginFiles(): string[] {
  const { REGISTRY_AUTH_FILE, XDG_RUNTIME_DIR, XDG_CONFIG_HOME, DOCKER_CONFIG } = process.env;
  const podmans = XDG_RUNTIME_DIR ? `${XDG_RUNTIME_DIR}/containers` : `/run/containers/${process.getuid?.()}`;
  return [
    REGISTRY_AUTH_FILE || join(podmans, "auth.json"),
    join(XDG_CONFIG_HOME || join(homedir(), ".config"), "containers/auth.json"),
    join(DOCKER_CONFIG || join(homedir(), ".docker"), "config.json"),
  ].filter((path) => existsSync(path));
}

/** Docker saves a registry as a URL, and podman as a host with any part of a repository's name. */
const scopeOf = (key: string): string =>
  key.replace(/^https?:\/\/([^/]*).*/, "$1").replace(/^(index|registry-1)\.(?=docker\.io$)/, "");

export async function loginFor(reference: Reference): Promise<Login | undefined> {
  const name = `${reference.host}/${reference.repository}/`;
  const closest = <Value>(entries: Record<string, Value> | null | undefined): Value | undefined =>
    Object.entries(entries ?? {})
      .filter(([key]) => name.startsWith(`${scopeOf(key)}/`))
      .sort(([a], [b]) => scopeOf(b).length - scopeOf(a).length)[0]?.[1];
  for (const path of loginFiles()) {
    // A parser's own error would quote the file.
    const file = attempt(() => fileSchema.parse(JSON.parse(readFileSync(path, "utf8").trim() || "{}")));
    if (!file) throw new Error(`the logins in ${path} cannot be read`);
    const helper = closest(file.credHelpers) ?? file.credsStore;
    const { auth, identitytoken } = closest(file.auths) ?? {};
    const saved = identitytoken ? { refreshToken: identitytoken } : auth ? { basic: auth } : undefined;
    const login = (helper && (await askHelper(helper, reference))) || saved;
    if (login) return login;
  }
  return undefined;
}

/** A helper that has no login for the registry fails, and a public image needs none. */
async function askHelper(helper: string, reference: Reference): Promise<Login | undefined> {
  const input = isOnDockerHub(reference) ? DOCKER_HUB_LOGIN : reference.host;
  const { Username, Secret } = await runTool([`docker-credential-${helper}`, "get"], { input })
    .then(JSON.parse)
    .catch(() => ({}));
  if (!Secret) return undefined;
  return Username === "<token>"
    ? { refreshToken: Secret }
    : { basic: Buffer.from(`${Username}:${Secret}`).toString("base64") };
}
