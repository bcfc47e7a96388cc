import { readFileSync } from "node:fs";
import { Agent as HttpAgent } from "node:http";
import type { RequestOptions } from "node:https";
import type { KubeConfig } from "@kubernetes/client-node";
import { BadInputError } from "../errors/bad-input.js";
import { askPlugin } from "./credential-plugin.js";
import { type Context, currentContext } from "./kubeconfig.js";
import { importClient } from "./official-client.js";

/** Tokens expire, and the files that hold them are replaced. */
const REFRESH_MS = 60_000;
/** So that a credential does not expire on its way. */
const EXPIRY_MARGIN_MS = 5000;

/** Where the API server is, and how to be let in. */
export interface Credentials {
  server: string;
  requestOptions(): Promise<RequestOptions>;
}

/** Finds the cluster as kubectl does, or from inside a pod. */
export async function loadCredentials(): Promise<Credentials> {
  const config = await emptyConfig();
  const context = currentContext();
  if (!context && !process.env.KUBERNETES_SERVICE_HOST) {
    throw new BadInputError(
      "No Kubernetes cluster was found in KUBECONFIG, ~/.kube/config or a pod's service account. " +
        "To run rollouts on this machine, give a controller runner_type=local, or a run its command.",
    );
  }
  if (!context) config.loadFromCluster();
  let options: Promise<RequestOptions>;
  let until = 0;
  const refresh = async (): Promise<RequestOptions> => {
    until = Infinity;
    let expiry = 0;
    try {
      const knownExpiry = context && (await signIn(config, context));
      const fresh = await optionsFrom(config);
      expiry = knownExpiry || Date.now() + REFRESH_MS;
      return fresh;
    } finally {
      until = expiry;
    }
  };
  return {
    server: (context?.cluster.server ?? config.getCurrentCluster()?.server ?? "").replace(/\/$/, ""),
    requestOptions() {
      if (Date.now() >= until) options = refresh();
      return options;
    },
  };
}

/** Gives the client a user whose secrets are at hand. Returns when they expire, or 0 if that is not known. */
async function signIn(
  config: KubeConfig,
  { cluster, user: { exec, tokenFile, ...user } }: Context,
): Promise<number> {
  const granted = exec && !user.token && !tokenFile ? await askPlugin(exec, cluster) : {};
  if (granted.clientCertificateData && granted.clientKeyData) {
    user["client-certificate-data"] = btoa(granted.clientCertificateData);
    user["client-key-data"] = btoa(granted.clientKeyData);
  }
  const token = tokenFile ? readFileSync(tokenFile, "utf8").trim() : (granted.token ?? user.token);
  const name = "current";
  config.loadFromString(
    JSON.stringify({
      "current-context": name,
      contexts: [{ name, context: { cluster: name, user: name } }],
      // The client wants this said of a plain address too, such as that of `kubectl proxy`.
      clusters: [
        {
          name,
          cluster: {
            ...(cluster.server?.startsWith("http:") && { "insecure-skip-tls-verify": true }),
            ...cluster,
          },
        },
      ],
      users: [{ name, user: { ...user, token } }],
    }),
  );
  return Date.parse(granted.expirationTimestamp ?? "") - EXPIRY_MARGIN_MS || 0;
}

async function emptyConfig(): Promise<KubeConfig> {
  const client = await importClient().catch((cause: NodeJS.ErrnoException) => {
    if (cause.code !== "ERR_MODULE_NOT_FOUND") throw cause;
    throw new BadInputError(
      "Kubernetes needs its official client, which is not installed. Install it beside Reins: " +
        "npm install @kubernetes/client-node@1 (with --global if Reins is).",
      { cause },
    );
  });
  return new client.KubeConfig();
}

async function optionsFrom(config: KubeConfig): Promise<RequestOptions> {
  const options: RequestOptions = { headers: {} };
  await config.applyToHTTPSOptions(options);
  // The client makes an agent for each request. This one serves many, so it keeps its connections.
  if (options.agent instanceof HttpAgent) Object.assign(options.agent, { keepAlive: true });
  return options;
}
