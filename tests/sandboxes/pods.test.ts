// What needs no cluster. tests/remote has the rest.
import { describe, expect, test } from "vitest";
import { podOf, readTemplate } from "../../src/sandboxes/kubernetes/manifest.js";
import { stateOf } from "../../src/sandboxes/kubernetes/pod-state.js";
import { writeFiles } from "../support/sandbox.js";
import { scratchFolder } from "../support/scratch.js";

const templateOf = (text) => readTemplate(`${writeFiles(scratchFolder(), { "pod.yaml": text })}/pod.yaml`);

describe("a pod's manifest", () => {
  const request = {
    name: "pod",
    image: "image",
    program: "program",
    limits: { cpus: 0.5 },
    command: ["first", "$(HOME) $$"],
  };

  test("takes a template's additions and resources, but not its say over what makes it a sandbox", () => {
    const template = templateOf(`
metadata: { name: other, labels: { team: ours } }
spec:
  automountServiceAccountToken: true
  restartPolicy: Always
  volumes: [{ name: data, secret: { defaultMode: 0440 } }]
  containers:
    - { name: helper, image: helper }
    - { name: sandbox, image: other, args: [more], resources: { limits: { cpu: 2 } }, volumeMounts: [{ name: data }] }`);
    expect(podOf(request, template)).toMatchObject({
      metadata: { name: "pod", labels: { team: "ours", "app.kubernetes.io/managed-by": "reins" } },
      spec: {
        ...{ automountServiceAccountToken: false, restartPolicy: "Never" },
        volumes: [{ name: "data", secret: { defaultMode: 0o440 } }, { name: "reins-program" }],
        containers: [
          {
            ...{ name: "sandbox", image: "image", args: [], command: ["first", "$$(HOME) $$$$"] },
            resources: { requests: { cpu: "500m" }, limits: { cpu: 2 } },
            volumeMounts: [{ name: "data" }, { name: "reins-program" }],
          },
          { name: "helper" },
        ],
      },
    });
  });

  test("has a container for each service, which shares the volumes, and whose image is pulled beforehand", () => {
    const services = ["db", "image", "db"].map((image) => ({ image, command: ["first"], limits: {} }));
    const template = templateOf(`spec: { containers: [
      { name: sandbox, volumeMounts: [{ name: data }] }, { name: service, resources: { requests: { cpu: 1 } } }] }`);
    const { spec } = podOf(
      { ...request, limits: { diskBytes: 2 ** 30 }, services, sharedFolder: "/f" },
      template,
    );
    const mounts = ["reins-program", "reins-volumes"];
    expect(
      spec.containers.map(({ name, volumeMounts }) => [name, volumeMounts.map((it) => it.name)]),
    ).toEqual([["sandbox", ["data", ...mounts]], ...[1, 2, 3].map((at) => [`service-${at}`, mounts])]);
    expect(spec.containers[1].resources).toMatchObject({
      requests: { cpu: 1, "ephemeral-storage": "0" },
      limits: { "ephemeral-storage": spec.containers[0].resources.limits["ephemeral-storage"] },
    });
    expect(spec.initContainers).toMatchObject([{ image: "db", resources: { requests: { cpu: 1 } } }]);
  });

  test.for([
    ["spec: { shareProcessNamespace: true }", "its own processes"],
    ["spec: { hostPID: true }", "its own processes"],
    ["kind: Job", "kind"],
    ["nodeSelector: {}", "nodeSelector"],
    ["spec: [", "pod.yaml"],
  ])("is refused for the template %s", ([text, words]) => expect(() => templateOf(text)).toThrow(words));
});

describe("a pod's status", () => {
  const ended = (reason) => [{ name: "sandbox", state: { terminated: { exitCode: 137, reason } } }];
  const disrupted = (reason) => [{ type: "DisruptionTarget", status: "True", reason }];
  const evicted = (message, conditions) => ({ phase: "Failed", reason: "Evicted", message, conditions });
  const OWN_LIMIT = "Pod ephemeral local storage usage exceeds the total limit of containers 1Gi. ";

  test.for([
    ["ran out of memory", { phase: "Running", containerStatuses: ended("OOMKilled") }, "memory"],
    ["passed its own limit on disk", evicted(OWN_LIMIT), "disk"],
    [
      "was evicted from a full node",
      evicted("The node was low on resource: ephemeral-storage.", disrupted("TerminationByKubelet")),
      undefined,
    ],
    ["was killed for no known reason", { phase: "Failed", containerStatuses: ended("Error") }, undefined],
  ])("blames the agent only for a limit of its own, when it %s", ([, status, limit]) => {
    const { is, loss } = stateOf({ metadata: {}, status });
    expect([is, loss.limit]).toEqual(["over", limit]);
  });

  test.for([
    ["runs out of memory", { exitCode: 137, reason: "OOMKilled" }, { is: "over", loss: { limit: "memory" } }],
    ["fails to start", { exitCode: 1, message: "why" }, { is: "over", lastWords: "why", isEmpty: false }],
    ["is killed, for a reason that is still to come", { exitCode: 137 }, { is: "running" }],
  ])("is its own for a service that %s", ([, terminated, state]) => {
    const containerStatuses = [
      { name: "sandbox", state: { running: {} } },
      { name: "service-1", state: { terminated } },
    ];
    const pod = { metadata: {}, status: { phase: "Running", containerStatuses } };
    expect([stateOf(pod, 0), stateOf(pod, 1)]).toMatchObject([{ is: "running" }, state]);
  });

  test("is over, but not known to be empty, once its node is given up", () => {
    const status = {
      phase: "Running",
      conditions: disrupted("DeletionByTaintManager"),
      containerStatuses: [{ name: "sandbox", state: { running: {} } }],
    };
    expect(stateOf({ metadata: {}, status })).toEqual({ is: "running" });
    expect(stateOf({ metadata: { deletionTimestamp: "now" }, status })).toMatchObject({
      isEmpty: false,
      loss: { message: expect.stringContaining("DeletionByTaintManager") },
    });
  });
});
