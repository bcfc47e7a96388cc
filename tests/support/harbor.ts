// Harbor itself, on a Docker socket of podman's own.
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { runTool } from "../../src/sandboxes/tool.js";
import { pause } from "../../src/scope/deadline.js";
import { spawn } from "../../src/tree/spawn.js";

/** The folders that hold `harbor`, and `docker` with `docker-compose`. */
const { REINS_TEST_HARBOR: HARBOR = "", REINS_TEST_DOCKER: DOCKER = "" } = process.env;
export const hasHarbor = HARBOR !== "" && DOCKER !== "";

export interface DockerSocket extends AsyncDisposable {
  env: NodeJS.ProcessEnv;
}

export async function serveDockerSocket(folder: string): Promise<DockerSocket> {
  const socket = join(folder, "docker.sock");
  mkdirSync(join(folder, "cli-plugins"));
  symlinkSync(join(DOCKER, "docker-compose"), join(folder, "cli-plugins/docker-compose"));
  const service = await spawn("podman", ["system", "service", "--time=0", `unix://${socket}`], {
    stdio: "ignore",
  });
  for (let tries = 0; tries < 200 && !existsSync(socket); tries++) await pause(50);
  const env = {
    DOCKER_HOST: `unix://${socket}`,
    DOCKER_CONFIG: folder,
    DOCKER_BUILDKIT: "0",
    PATH: `${DOCKER}:${process.env.PATH}`,
  };
  return { env, [Symbol.asyncDispose]: () => service[Symbol.asyncDispose]() };
}

/** Each task's rewards, by its folder's name. */
export async function runHarbor(
  tasks: string,
  agent: "oracle" | "nop",
  folder: string,
  { env }: DockerSocket,
  width = 2,
): Promise<Record<string, unknown>> {
  const [jobs, compose] = [join(folder, `jobs-${Date.now()}`), join(folder, "no-network.yaml")];
  writeFileSync(compose, "services: { main: { network_mode: none } }");
  const flags = [
    "-p",
    tasks,
    "-a",
    agent,
    "-o",
    jobs,
    "--job-name",
    "job",
    "-n",
    String(width),
    "-qy",
    "--no-delete",
    "--extra-docker-compose",
    compose,
  ];
  await runTool([join(HARBOR, "harbor"), "run", ...flags], {
    env: {
      ...process.env,
      ...env,
      HOME: folder,
      HARBOR_TELEMETRY: "0",
      LITELLM_LOCAL_MODEL_COST_MAP: "True",
    },
    cwd: folder,
    timeoutMs: 30 * 60_000,
  });
  const files = readdirSync(join(jobs, "job")).map((name) => join(jobs, "job", name, "result.json"));
  const results = files
    .filter((file) => existsSync(file))
    .map((file) => JSON.parse(readFileSync(file, "utf8")));
  return Object.fromEntries(
    results.map((result) => [
      result.task_name,
      result.verifier_result?.rewards ?? result.exception_info?.exception_message,
    ]),
  );
}
