import { Agent as HttpAgent } from "node:http";
import type { RequestOptions } from "node:https";
import type { KubeConfig } from "@kubernetes/client-node";
import { BadInputError } from "../../rollout/bad-input.js";

/** Tokens expire, and the files that hold them are replaced. */
const REFRESH_MS = 60_000;
/** What the official client falls back to when it finds no configuration. A gateway is likelier to be there. */
const NO_CLUSTER = "http://localhost:8080";

/** Where the API server is, and how to be let in. */
export interface Credentials {
  server: string;
  requestOptions(): Promise<RequestOptions>;
}

/** Finds the cluster as kubectl does, or from inside a pod. */
export async function loadCredentials(): Promise<Credentials> {
  const config = await loadConfig();
  const server = config.getCurrentCluster()?.server;
  if (server === undefined || server === NO_CLUSTER) {
    throw new BadInputError(
      "No Kubernetes cluster was found in KUBECONFIG, ~/.kube/config or a pod's service account. " +
        "To run rollouts on this machine, give a controller runner_type=local, or a run its command.",
    );
  }
  let cached: { options: Promise<RequestOptions>; until: number } | undefined;
  return {
    server: server.replace(/\/$/, ""),
    requestOptions() {
      if (cached && Date.now() < cached.until) return cached.options;
      cached = { options: optionsFrom(config), until: Date.now() + REFRESH_MS };
      cached.options.catch(() => {
        cached = undefined;
      });
      return cached.options;
    },
  };
}

async function loadConfig(): Promise<KubeConfig> {
  const client = await import("@kubernetes/client-node").catch((cause: NodeJS.ErrnoException) => {
    if (cause.code !== "ERR_MODULE_NOT_FOUND") throw cause;
    throw new BadInputError(
      "Kubernetes needs its official client, which is not installed. Install it beside Reins: " +
        "npm install @kubernetes/client-node@1 (with --global if Reins is).",
      { cause },
    );
  });
  const config = new client.KubeConfig();
  try {
    config.loadFromDefault();
  } catch (cause) {
    // A parser's message goes on to quote the file, which holds keys.
    const [reason] = (cause as Error).message.split("\n");
    throw new BadInputError(`Cannot read the Kubernetes configuration: ${reason}`, { cause });
  }
  return config;
}

async function optionsFrom(config: KubeConfig): Promise<RequestOptions> {
  const options: RequestOptions = { headers: {} };
  await config.applyToHTTPSOptions(options);
  // The client makes an agent for each request. This one serves many, so it keeps its connections.
  if (options.agent instanceof HttpAgent) Object.assign(options.agent, { keepAlive: true });
  return options;
}
