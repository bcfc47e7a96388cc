// The pod of one sandbox and its services.
import { readFileSync } from "node:fs";
import { posix } from "node:path";
import { load, YAML11_SCHEMA } from "js-yaml";
import * as z from "zod";
import { BadInputError } from "../../errors/bad-input.js";
import type { EngineRequest } from "../engine.js";
import { capabilitiesFor, kernelLimits } from "../kernel-limits.js";
import { INSIDE } from "../layout.js";

/** The sandbox's container comes first. A template has one entry, `service`, for all the others. */
export const containerAt = (index: number): string => (index === 0 ? "sandbox" : `service-${index}`);
export const isOwnContainer = (name: string): boolean => /^(sandbox|service-\d+)$/.test(name);
export const LABELS = { "app.kubernetes.io/managed-by": "reins" };
export const SANDBOX_LABEL = "reins/sandbox";
/** Reins's own watch of the disk acts first, and leaves the pod for the check. */
const DISK_LIMIT_FACTOR = 2;
const DISK_SPARE_BYTES = 512 * 2 ** 20;
const LENDER_RESOURCES = { cpu: "10m", memory: "16Mi", "ephemeral-storage": "16Mi" };
export const ENDING_FILE = `${INSIDE.private}/ending`;

const templateSchema = z.strictObject({
  apiVersion: z.literal("v1").optional(),
  kind: z.literal("Pod").optional(),
  metadata: z.looseObject({}).optional(),
  spec: z
    .looseObject({
      nodeSelector: z.record(z.string(), z.string()).optional(),
      containers: z.array(z.looseObject({ name: z.string() })).optional(),
      hostPID: z.literal(false, "A sandbox needs its own processes").optional(),
      shareProcessNamespace: z.literal(false, "A sandbox needs its own processes").optional(),
    })
    .optional(),
});
export type Template = z.output<typeof templateSchema>;

export function readTemplate(path: string): Template {
  try {
    return templateSchema.parse(load(readFileSync(path, "utf8"), { schema: YAML11_SCHEMA }));
  } catch (cause) {
    const [issue] = cause instanceof z.ZodError ? cause.issues : [];
    const reason = issue
      ? [issue.path.join("."), issue.message].filter(Boolean).join(": ")
      : (cause as Error).message.split("\n")[0];
    throw new BadInputError(`Cannot use the pod template ${path}: ${reason}. Nothing was run.`, { cause });
  }
}

export const architectureOf = ({ spec }: Template): string =>
  spec?.nodeSelector?.["kubernetes.io/arch"] ?? "amd64";

const isMapping = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** Mappings are merged, and so are lists whose items have names. Anything else is replaced. */
function laidOver(base: unknown, over: unknown): unknown {
  if (isMapping(base) && isMapping(over)) {
    const keys = Object.keys({ ...base, ...over });
    return Object.fromEntries(keys.map((key) => [key, laidOver(base[key], over[key])]));
  }
  if (!Array.isArray(base) || !Array.isArray(over) || !base.every((item) => item?.name))
    return over === undefined ? base : over;
  const twinOf = (item: { name: string }, list: typeof base): unknown =>
    list.find((it) => it?.name === item?.name);
  return [
    ...base.map((item) => laidOver(item, twinOf(item, over))),
    ...over.filter((item) => !twinOf(item, base)),
  ];
}

/** A pod's limit on disk is the sum of its containers', so each service has one as large as the sandbox's. */
function resourcesOf(limits: EngineRequest["limits"], { diskBytes }: EngineRequest["limits"]): object {
  const { memoryBytes, gpus } = limits;
  const { cpus, bytes } = kernelLimits(limits, Infinity);
  const whole = (amount: number | undefined): string | undefined =>
    amount ? String(Math.ceil(amount)) : undefined;
  const both = { cpu: cpus ? `${Math.ceil(cpus * 1000)}m` : undefined, "nvidia.com/gpu": whole(gpus) };
  const diskLimit = diskBytes && DISK_LIMIT_FACTOR * diskBytes + DISK_SPARE_BYTES;
  // A request that is left out would be as large as the limit.
  const diskRequest = whole(limits.diskBytes) ?? (diskLimit ? "0" : undefined);
  return {
    requests: { ...both, memory: whole(memoryBytes), "ephemeral-storage": diskRequest },
    limits: { ...both, memory: whole(bytes), "ephemeral-storage": whole(diskLimit) },
  };
}

export interface ContainerRequest extends Pick<EngineRequest, "command" | "limits"> {
  image: string;
}

export interface PodRequest
  extends ContainerRequest,
    Pick<EngineRequest, "lender" | "sharesNetwork" | "sharedFolder"> {
  name: string;
  /** What a restart finds it by. */
  sandbox?: string;
  services?: readonly ContainerRequest[];
  /** The ConfigMap that holds Reins's program. */
  program: string;
  /** It only prints something, which becomes its last words. So it runs as the image's own user, in the image's own folder. */
  isPlain?: boolean;
}

const asRootWith = (add: string[]): object => ({
  ...{ runAsUser: 0, runAsGroup: 0, runAsNonRoot: false, capabilities: { add } },
  appArmorProfile: { type: "Unconfined" },
});

const PROGRAM_MOUNT = { name: "reins-program", mountPath: posix.dirname(INSIDE.program), readOnly: true };
const LENDER_MOUNT = { name: "reins-lender", mountPath: posix.dirname(INSIDE.lenderSocket) };
const SHARED_MOUNT = { name: "reins-volumes", mountPath: INSIDE.volumes };

/** The template comes over Reins's defaults, and under what makes the pod a sandbox. */
export function podOf(request: PodRequest, template: Template): object {
  const { name, limits, services = [], lender, sharedFolder, sharesNetwork, program, isPlain } = request;
  const given = template.spec?.containers ?? [];
  function containerOf(wanted: ContainerRequest, entry: string, own: object): unknown {
    const defaults = { imagePullPolicy: "IfNotPresent", resources: resourcesOf(wanted.limits, limits) };
    // A kubelet expands $(NAME).
    const command = wanted.command.map((word) => word.replaceAll("$", "$$$$"));
    const templated = laidOver(
      defaults,
      given.find(({ name }) => name === entry),
    );
    return laidOver(templated, { image: wanted.image, command, args: [], ...own });
  }
  const containers = [request, ...services].map((wanted, index) =>
    containerOf(wanted, index === 0 ? "sandbox" : "service", {
      name: containerAt(index),
      volumeMounts: [
        PROGRAM_MOUNT,
        ...(lender && index === 0 ? [LENDER_MOUNT] : []),
        ...(sharedFolder ? [SHARED_MOUNT] : []),
      ],
      // Under /dev, a stage could write to it.
      terminationMessagePath: ENDING_FILE,
      terminationMessagePolicy: "FallbackToLogsOnError",
      ...(!isPlain && { workingDir: "/", securityContext: asRootWith(capabilitiesFor(sharesNetwork)) }),
    }),
  );
  // A kubelet tells of no container until it has started them all, and the first would not wait that long for Reins.
  const pulls = services
    .filter(({ image }, at) => [request, ...services].findIndex((it) => it.image === image) === at + 1)
    .map((service, at) =>
      containerOf({ ...service, command: [INSIDE.program, "home"] }, "service", {
        name: `reins-pull-${at + 1}`,
        volumeMounts: [PROGRAM_MOUNT],
        securityContext: asRootWith([]),
      }),
    );
  const sidecar = {
    name: "reins-agent",
    image: lender,
    command: [INSIDE.program, "lend", INSIDE.lenderSocket],
    restartPolicy: "Always",
    volumeMounts: [PROGRAM_MOUNT, LENDER_MOUNT],
    securityContext: asRootWith(["SYS_ADMIN"]),
    resources: { requests: LENDER_RESOURCES, limits: { ...LENDER_RESOURCES, cpu: "1", memory: "64Mi" } },
  };
  const defaults = {
    nodeSelector: { "kubernetes.io/os": "linux", "kubernetes.io/arch": architectureOf(template) },
    terminationGracePeriodSeconds: 1,
  };
  const others = given.filter(({ name }) => name !== "service" && !isOwnContainer(name));
  const spec = { ...template.spec, containers: [...containers, ...others] };
  const own = {
    ...{ apiVersion: "v1", kind: "Pod" },
    metadata: { name, labels: { ...LABELS, [SANDBOX_LABEL]: request.sandbox } },
    spec: {
      ...{ restartPolicy: "Never", automountServiceAccountToken: false, enableServiceLinks: false },
      initContainers: [...pulls, ...(lender ? [sidecar] : [])],
      volumes: [
        { name: PROGRAM_MOUNT.name, configMap: { name: program, defaultMode: 0o555 } },
        ...(lender ? [{ name: LENDER_MOUNT.name, emptyDir: {} }] : []),
        ...(sharedFolder ? [{ name: SHARED_MOUNT.name, emptyDir: {} }] : []),
      ],
    },
  };
  return laidOver(laidOver({ spec: defaults }, { ...template, spec }), own) as object;
}
