// A sandbox and its services are the containers of one pod. Their streams go through the API server, as `kubectl exec`
// does, so no pod needs a route back.
import { hash, randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { posix } from "node:path";
import { BadInputError } from "../../errors/bad-input.js";
import { Api, type ApiError, statusOf } from "../../kubernetes/api.js";
import { loadCredentials } from "../../kubernetes/credentials.js";
import { JOB_DEFAULTS } from "../../recipe/job-defaults.js";
import type { SandboxSettings } from "../../recipe/sandbox-settings.js";
import { messageOf } from "../../scope/message.js";
import type { Engine, EngineRequest } from "../engine.js";
import { sandboxNameOf } from "../folders.js";
import { INSIDE, sandboxProgramFor } from "../layout.js";
import { Network } from "../network/network.js";
import { connect } from "./connection.js";
import {
  architectureOf,
  ENDING_FILE,
  LABELS,
  type PodRequest,
  podOf,
  readTemplate,
  SANDBOX_LABEL,
  type Template,
} from "./manifest.js";
import { REMOVAL_MS_MAX, startPod, type Waiter } from "./pod-start.js";
import { lastWordsIn } from "./pod-state.js";
import { type FollowedPod, Pods } from "./pods.js";

const namespaces = new Map<string, Promise<Pods>>();

function podsIn(namespace: string): Promise<Pods> {
  const pods = namespaces.get(namespace) ?? loadCredentials().then((it) => new Pods(new Api(it, namespace)));
  namespaces.set(namespace, pods);
  return pods;
}

export async function forgetPods(namespace: string, folders: readonly string[]): Promise<void> {
  const pods = await podsIn(namespace);
  const names = await pods.namesOf({ labelSelector: `${SANDBOX_LABEL} in (${folders.map(sandboxNameOf)})` });
  await Promise.all(
    names.map((name) => pods.remove(Object.assign(pods.follow(name), { mayExist: true }), REMOVAL_MS_MAX)),
  );
}

/** Throws a `BadInputError` unless the cluster would admit such pods. */
export async function kubernetes(settings: SandboxSettings): Promise<Engine> {
  const { namespace = JOB_DEFAULTS.namespace, pod_template, registry, network } = settings;
  const template = pod_template === undefined ? {} : readTemplate(pod_template);
  const architecture = architectureOf(template);
  const pods = await podsIn(namespace);
  let program: string;
  try {
    program = await provideProgram(pods.api, architecture);
    await Promise.all([
      pods.sweep(),
      requireAdmission(pods.api, program, template, new Network(network).isShared),
    ]);
  } catch (cause) {
    const advice = /cannot \w+ resource/.test(messageOf(cause))
      ? " deploy/sandbox-role.yaml has the rights that Reins needs."
      : "";
    const message = `No sandbox can be made in the namespace ${namespace}: ${messageOf(cause).replace(/\.$/, "")}.${advice}`;
    throw new BadInputError(`${message} Nothing was run.`, { cause });
  }

  const started = (request: Omit<PodRequest, "program">, waiter: Waiter): Promise<FollowedPod> =>
    startPod(pods, { ...request, program }, template, waiter);

  const groups = new WeakMap<readonly EngineRequest[], Promise<StartedGroup>>();
  async function startGroup(group: readonly EngineRequest[], waiter: Waiter): Promise<StartedGroup> {
    const [main, ...services] = group.map((it) => ({ ...it, image: String(it.image?.id) }));
    if (!main) throw new Error("a group has no sandbox");
    const sandbox = sandboxNameOf(main.folder);
    const pod = await started({ ...main, name: sandbox, sandbox, services }, waiter);
    let removed: Promise<void> | undefined;
    return { pod, stop: () => (removed ??= pods.remove(pod, REMOVAL_MS_MAX)) };
  }

  async function describe(image: string, signal = new AbortController().signal): Promise<string> {
    const command = [INSIDE.program, "describe", ENDING_FILE];
    const request = {
      name: `reins-${randomUUID()}`,
      image,
      command,
      limits: {},
      sharesNetwork: true,
      isPlain: true,
    };
    const pod = await started(request, { signal, onWait() {} });
    await pod.until(({ is }) => is === "over", REMOVAL_MS_MAX, signal);
    const said = lastWordsIn(pod.state);
    await pods.remove(pod, REMOVAL_MS_MAX);
    if (!said.endsWith("\0") || !/^\d+:\d+\0/.test(said)) throw new Error(said || "it could not be started");
    return said.replace(/(?<=\0)KUBERNETES_\w+=[^\0]*\0/g, "");
  }

  return {
    ...{ name: "kubernetes", namespace, architectures: [architecture], puller: { registry, describe } },
    ...{ hasUsers: true, sharesFiles: false, lendsFiles: true, limitsCpus: true, canAttach: true },
    forget: (folders) => forgetPods(namespace, folders),
    async start(request, group) {
      const starting = groups.get(group) ?? startGroup(group, request);
      groups.set(group, starting);
      const { pod, stop } = await starting;
      const running = await connect(pods.api, pod, group.indexOf(request), request.signal).catch(
        async (error) => {
          await stop();
          throw error;
        },
      );
      return Object.assign(running, { stop });
    },
  };
}

interface StartedGroup {
  pod: FollowedPod;
  stop(): Promise<void>;
}

/** A ConfigMap carries the program into any image, with no registry and no copy for each pod. */
async function provideProgram(api: Api, architecture: string): Promise<string> {
  const bytes = readFileSync(sandboxProgramFor(architecture));
  const name = `reins-${hash("sha256", bytes).slice(0, 16)}`;
  const binaryData = { [posix.basename(INSIDE.program)]: bytes.toString("base64") };
  const body = { metadata: { name, labels: LABELS }, immutable: true, binaryData };
  await api.json({ method: "POST", resource: "configmaps", body }).catch((error) => {
    if (statusOf(error) !== 409) throw error;
  });
  return name;
}

/** By a dry run, which also tries the template. */
async function requireAdmission(
  api: Api,
  program: string,
  template: Template,
  isShared: boolean,
): Promise<void> {
  const refusalOf = (sharesNetwork: boolean): Promise<ApiError | undefined> => {
    const body = podOf(
      { name: "reins-trial", image: "trial", command: ["trial"], limits: {}, program, sharesNetwork },
      template,
    );
    const query = { dryRun: "All", fieldValidation: "Strict" };
    // What a quota says depends on each task's resources.
    const unlessQuota = (error: ApiError): ApiError | undefined =>
      /\bquota\b/.test(error.message) ? undefined : error;
    return api.json({ method: "POST", resource: "pods", query, body }).then(() => undefined, unlessQuota);
  };
  const refusal = await refusalOf(isShared);
  if (refusal && !isShared && !(await refusalOf(true)))
    throw new Error(
      `its pods may not make a network of their own, so only --network host can be had (${refusal.message})`,
    );
  if (refusal?.message.includes("PodSecurity"))
    throw new Error(
      `${refusal.message}. A sandbox's first process needs the level pod-security.kubernetes.io/enforce=privileged`,
    );
  if (refusal) throw refusal;
  // Rights are checked before the pod is looked for.
  await api.find({ resource: "pods", name: "reins-trial/exec" });
}
