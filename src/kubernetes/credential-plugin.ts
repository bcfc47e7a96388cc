import { readFileSync } from "node:fs";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import * as z from "zod";
import { SpawnError } from "../tree/errors.js";
import { spawn } from "../tree/spawn.js";
import type { Context, Plugin } from "./kubeconfig.js";

const UNATTENDED_MS = 30_000;
/** Time for a person to sign in. */
const INTERACTIVE_MS = 300_000;

const answerSchema = z.object({
  status: z.object({
    token: z.string().nullish(),
    clientCertificateData: z.string().nullish(),
    clientKeyData: z.string().nullish(),
    expirationTimestamp: z.string().nullish(),
  }),
});
export type PluginCredential = z.output<typeof answerSchema>["status"];

/** Runs a kubeconfig's `exec` command as kubectl does, but with a deadline. What it says on stderr is shown. */
export async function askPlugin(plugin: Plugin, cluster: Context["cluster"]): Promise<PluginCredential> {
  const { apiVersion, command, interactiveMode } = plugin;
  const failure = (what: string): Error => new Error(`the credential plugin ${command} ${what}`);
  const interactive = interactiveMode !== "Never" && process.stdin.isTTY === true;
  if (interactiveMode === "Always" && !interactive) throw failure("needs a terminal");
  const spec = { interactive, cluster: plugin.provideClusterInfo ? clusterInfo(cluster) : undefined };
  const timeoutMs = interactive ? INTERACTIVE_MS : UNATTENDED_MS;
  const tree = await spawn(command, plugin.args ?? [], {
    env: {
      ...process.env,
      ...Object.fromEntries(plugin.env?.map(({ name, value }) => [name, value]) ?? []),
      KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion, kind: "ExecCredential", spec }),
    },
    stdio: [interactive ? "inherit" : "ignore", "pipe", "inherit"],
    foreground: interactive,
    timeoutMs,
  }).catch((error: unknown) => {
    throw error instanceof SpawnError
      ? failure(`could not start (${error.code}). ${plugin.installHint ?? ""}`)
      : error;
  });
  const [answer, { cause, exitCode, signal }] = await Promise.all([text(tree.stdout as Readable), tree.done]);
  if (cause === "timeout") throw failure(`gave no answer within ${timeoutMs / 1000} s`);
  if (exitCode !== 0) throw failure(`ended with ${exitCode ?? signal}`);
  try {
    return answerSchema.parse(JSON.parse(answer)).status;
  } catch {
    // The parser's message would quote the token.
    throw failure("printed something that is not an ExecCredential");
  }
}

function clusterInfo({ "certificate-authority": file, extensions, ...cluster }: Context["cluster"]): object {
  return {
    ...cluster,
    ...(file && { "certificate-authority-data": readFileSync(file, "base64") }),
    config: extensions?.find(({ name }) => name === "client.authentication.k8s.io/exec")?.extension,
  };
}
