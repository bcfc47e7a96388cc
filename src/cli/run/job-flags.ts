import { type Command, Option } from "commander";
import { jobSubject } from "../../app/job-subject.js";
import { parseCount, parseDuration, parseUrl } from "../../app/quantities.js";
import type { Subject } from "../../app/settings.js";
import { BadInputError } from "../../rollout/bad-input.js";
import { JOB_DEFAULTS } from "../../runners/kubernetes/defaults.js";

/** A Job's template says these things for itself. */
const LOCAL_ONLY = [
  "acp",
  "setup",
  "check",
  "teardown",
  "keep",
  "keepLeftovers",
  "memory",
  "maxProcesses",
  "python",
];

export interface JobFlags {
  jobTemplate?: string;
  namespace?: string;
  jobTtl?: number;
  maxJobsPerMinute?: number;
  agentUrl?: string;
}

export function addJobFlags(command: Command): Command {
  const { namespace, ttlSeconds, jobsPerMinute } = JOB_DEFAULTS;
  return command
    .optionsGroup("On Kubernetes:")
    .addOption(
      new Option("--job-template <file>", "run each rollout as this Job, in Jinja2").conflicts(LOCAL_ONLY),
    )
    .option("--namespace <name>", `where Jobs are created (default: ${namespace})`)
    .option("--job-ttl <duration>", `how long a finished Job stays (default: ${ttlSeconds}s)`, parseDuration)
    .option(
      "--max-jobs-per-minute <count>",
      `the rate of creation (default: ${jobsPerMinute})`,
      parseCount(1),
    )
    .option("--agent-url <url>", "this machine as pods reach it; the run listens on that port", parseUrl);
}

export function jobSubjectFrom(flags: JobFlags): Subject | undefined {
  const { jobTemplate, namespace, jobTtl, maxJobsPerMinute, agentUrl } = flags;
  if (jobTemplate === undefined) {
    if ([namespace, jobTtl, maxJobsPerMinute, agentUrl].every((value) => value === undefined))
      return undefined;
    throw new BadInputError("The options for Kubernetes need --job-template.");
  }
  return jobSubject({
    templatePath: jobTemplate,
    namespace: namespace ?? JOB_DEFAULTS.namespace,
    ttlSeconds: jobTtl === undefined ? JOB_DEFAULTS.ttlSeconds : Math.ceil(jobTtl / 1000),
    jobsPerMinute: maxJobsPerMinute ?? JOB_DEFAULTS.jobsPerMinute,
    agentUrl,
  });
}
