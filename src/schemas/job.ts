import * as z from "zod";

export const jobQuerySchema = z.object({ job: z.string().describe("The job's name") });

/** The scored rollouts of one step of a training job. Each figure is a mean. */
export interface JobPoint {
  step: number;
  /** The runs that they belong to. */
  runs: string[];
  scored: number;
  score: number | null;
  /** Sampled in a rollout. */
  tokens: number | null;
  /** Of a rollout's longest call, prompt and answer. */
  length: number | null;
  /** Updates between a group's first call and its being taken from a stream, or else until a rollout's last call. */
  staleness: number | null;
  /** The share of groups whose samples all scored the same. */
  no_signal: number | null;
}

export interface JobCurves {
  name: string;
  training: JobPoint[];
  validation: JobPoint[];
}

export interface JobSummary {
  name: string;
  runs: number;
  /** The latest points, if there are any yet. */
  training: JobPoint | null;
  validation: JobPoint | null;
}
