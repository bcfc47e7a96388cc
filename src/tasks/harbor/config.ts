// task.toml, as Harbor 0.26 reads it. Unknown keys are passed over, as they are there.
import { parse } from "smol-toml";
import * as z from "zod";

const MEBIBYTES: Record<string, number> = { K: 1 / 1024, M: 1, G: 1024 };

const amount = z.coerce.number().nonnegative();
const size = z
  .string()
  .regex(/^\s*[\d.]+[KMG]\s*$/i, "Use a size such as 2G")
  .transform((text) =>
    Math.floor(Number.parseFloat(text) * (MEBIBYTES[text.trim().slice(-1).toUpperCase()] ?? 1)),
  );
const variables = z.record(z.string(), z.string()).default({});
const user = z.union([z.string(), z.int().transform(String)]).optional();
const path = z.string().refine((text) => !text.split("/").includes(".."), "A path may not hold ..");

const network = {
  network_mode: z.enum(["public", "no-network", "allowlist"]).optional(),
  allowed_hosts: z.array(z.string()).optional(),
};

const healthcheck = z.object({
  command: z.string(),
  interval_sec: amount.default(5),
  timeout_sec: amount.default(30),
  start_period_sec: amount.default(0),
  start_interval_sec: amount.default(5),
  retries: amount.default(3),
});

const mcpServer = z.union(
  [
    z.object({
      name: z.string(),
      transport: z.literal("stdio"),
      command: z.string().min(1),
      args: z.array(z.string()).default([]),
    }),
    z.object({
      name: z.string(),
      transport: z.enum(["sse", "streamable-http", "http"]).default("sse"),
      url: z.string().min(1),
      headers: variables,
    }),
  ],
  "A server needs a name, and a command for stdio or a url for sse and streamable-http",
);

const environment = z.object({
  ...network,
  allow_internet: z.boolean().optional(),
  docker_image: z.string().optional(),
  build_timeout_sec: amount.default(600),
  os: z.string().default("linux"),
  workdir: z.string().optional(),
  env: variables,
  cpus: amount.optional(),
  memory_mb: amount.optional(),
  memory: size.optional(),
  storage_mb: amount.optional(),
  storage: size.optional(),
  gpus: amount.optional(),
  tpu: z.unknown().optional(),
  mcp_servers: z.array(mcpServer).default([]),
  skills_dir: z.string().optional(),
  healthcheck: healthcheck.optional(),
});

const service = z.string().default("main");
const agent = z.object({ ...network, timeout_sec: amount.optional(), user });
const verifier = z.object({
  ...network,
  timeout_sec: amount.default(600),
  user,
  env: variables,
  environment_mode: z.enum(["shared", "separate"]).optional(),
  environment: environment.optional(),
  collect: z
    .array(z.object({ command: z.string(), service, timeout_sec: amount.default(60), user }))
    .default([]),
});

const artifact = z.object({
  source: path,
  destination: path.optional(),
  exclude: z.array(z.string()).default([]),
  service,
});
const artifacts = z
  .array(z.preprocess((given) => (typeof given === "string" ? { source: given } : given), artifact))
  .default([]);

const step = z.object({
  name: z.string().regex(/^(?!\.\.?$)[^/\\]+$/, "A step's name is a folder's"),
  agent: agent.prefault({}),
  verifier: verifier.prefault({}),
  min_reward: z.union([z.number(), z.record(z.string(), z.number())]).optional(),
  healthcheck: healthcheck.optional(),
  artifacts,
});

const task = z.object({
  metadata: z.record(z.string(), z.unknown()).default({}),
  agent: agent.prefault({}),
  agents: z.unknown().optional(),
  verifier: verifier.prefault({}),
  environment: environment.prefault({}),
  solution: z.object({ env: variables }).prefault({}),
  multi_step_reward_strategy: z.enum(["mean", "final"]).default("mean"),
  steps: z.array(step).default([]),
  artifacts,
});

export type TaskConfig = z.output<typeof task>;
export type StepConfig = z.output<typeof step>;
export type EnvironmentConfig = z.output<typeof environment>;
export type HealthcheckConfig = z.output<typeof healthcheck>;
export type NetworkConfig = Pick<EnvironmentConfig, keyof typeof network>;

export function parseConfig(text: string): TaskConfig {
  let data: unknown;
  try {
    data = parse(text, { integersAsBigInt: "asNeeded" });
  } catch (error) {
    const { message, line } = error as Error & { line?: number };
    throw new Error(`line ${line} of its task.toml is not valid (${message.split("\n")[0]})`);
  }
  const { data: config, error } = task.safeParse(data);
  const [issue] = error?.issues ?? [];
  if (!config) throw new Error(`its task.toml has a bad ${issue?.path.join(".")} (${issue?.message})`);
  return config;
}

/** What it asks for that Reins cannot give. */
export function unsupportedIn(config: TaskConfig, hasGpus: boolean): string | undefined {
  const verifiers = [config, ...config.steps].map((it) => it.verifier);
  const environments = [config.environment, ...verifiers.flatMap((it) => it.environment ?? [])];
  if (!hasGpus && environments.some(({ gpus }) => gpus)) return "a GPU";
  if (environments.some(({ tpu }) => tpu)) return "a TPU";
  if (environments.some(({ os }) => os.toLowerCase() !== "linux")) return "Windows";
  return config.agents ? "several agents" : undefined;
}
