import * as z from "zod";
import { JOB_DEFAULTS } from "../../recipe/job-defaults.js";
import { DURATION_HINT, millisecondsIn } from "../../recipe/quantities.js";
import { lenient } from "../../schemas/fields.js";
import type { SettingValues } from "./hydra.js";

const url = z.url({ protocol: /^https?$/, error: "Give a URL such as http://localhost:8080" });
const seconds = z
  .string()
  .transform((text) => millisecondsIn(text) / 1000)
  .pipe(z.number(DURATION_HINT));
const interval = seconds.pipe(z.number().positive());

export const SETTINGS = {
  runner_type: {
    flag: "--runner <type>",
    help: "local or k8s; by default k8s, or local if an agent is named",
    schema: z.enum(["local", "k8s"]).optional(),
  },
  "agl_server.url": {
    flag: "--url <url>",
    help: "the gateway",
    schema: url.default("http://localhost:8080"),
    env: "REINS_URL",
  },
  "agl_server.key": {
    flag: "--key <key>",
    help: "its master key",
    schema: z.string().default(""),
    env: "REINS_KEY",
  },
  "agl_server.agent_url": {
    flag: "--agent-url <url>",
    help: "the gateway as pods reach it, if that differs",
    schema: url.or(z.literal("")).optional(),
  },
  "local_runner.maximum_size": {
    flag: "-j, --jobs <count>",
    help: "rollouts at once on this machine",
    schema: lenient(z.int().min(1)).default(50),
  },
  "local_runner.poll_interval": {
    flag: "--poll-interval <duration>",
    help: "for a server that cannot push work",
    schema: interval.default(10),
  },
  "k8s_runner.namespace": {
    flag: "--namespace <name>",
    help: "where Jobs are created",
    schema: z.string().min(1).default(JOB_DEFAULTS.namespace),
  },
  "k8s_runner.ttl_after_finished": {
    flag: "--job-ttl <duration>",
    help: "how long a finished Job stays",
    schema: seconds.transform(Math.ceil).default(JOB_DEFAULTS.ttlSeconds),
  },
  "k8s_runner.max_jobs_per_minute": {
    flag: "--max-jobs-per-minute <count>",
    help: "the rate of Job creation",
    schema: lenient(z.int().min(1)).default(JOB_DEFAULTS.jobsPerMinute),
  },
  "k8s_runner.maximum_size": {
    flag: "--max-jobs <count>",
    help: "Jobs at once",
    schema: lenient(z.int().min(1)).default(10_000),
  },
  "k8s_runner.poll_interval": {
    flag: "--k8s-poll-interval <duration>",
    help: "the same as --poll-interval, for Kubernetes",
    schema: interval.default(5),
  },
};

export type ControllerSettings = SettingValues<typeof SETTINGS>;
