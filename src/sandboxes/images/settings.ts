import * as z from "zod";
import type { Healthcheck } from "../engine.js";
import type { ImageSettings } from "./cache.js";

/** Docker counts nanoseconds, and takes 0 for its default. */
const duration = (defaultMs: number) =>
  z
    .number()
    .nullish()
    .transform((ns) => Math.ceil((ns ?? 0) / 1e6) || defaultMs);

const healthSchema = z.object({
  Test: z.array(z.string()).nullish(),
  Timeout: duration(30_000),
  Interval: duration(30_000),
  StartPeriod: duration(0),
  Retries: z.number().nullish(),
});

const configSchema = z.object({
  Env: z.array(z.string()).nullish(),
  WorkingDir: z.string().nullish(),
  User: z.string().nullish(),
  Entrypoint: z.array(z.string()).nullish(),
  Cmd: z.array(z.string()).nullish(),
  Shell: z.array(z.string()).nullish(),
  Healthcheck: healthSchema.nullish(),
});

function healthcheckIn({
  Healthcheck: given,
  Shell,
}: z.output<typeof configSchema>): Healthcheck | undefined {
  const [kind, ...words] = given?.Test ?? [];
  if (!given || (kind !== "CMD" && kind !== "CMD-SHELL")) return undefined;
  return {
    command: kind === "CMD" ? words : [...(Shell ?? ["/bin/sh", "-c"]), ...words],
    timeoutMs: given.Timeout,
    intervalMs: given.Interval,
    startPeriodMs: given.StartPeriod,
    retries: given.Retries || 3,
  };
}

/** What `changes` leaves out is the image's own, or else Docker's default. */
export function healthcheckWith(
  own: Healthcheck | undefined,
  changes: Partial<Healthcheck> = {},
): Healthcheck | undefined {
  const base =
    own ?? (changes.command && healthcheckIn(configSchema.parse({ Healthcheck: { Test: ["CMD"] } })));
  return base && { ...base, ...changes };
}

/** What an image's configuration says of how it is run. */
export function settingsIn(config: unknown): ImageSettings {
  const parsed = configSchema.parse(config ?? {});
  const { Env, WorkingDir, User, Entrypoint, Cmd } = parsed;
  const env = Object.fromEntries(Env?.map((entry) => entry.split(/=(.*)/s, 2)) ?? []);
  return {
    env,
    workdir: WorkingDir || undefined,
    user: User || undefined,
    entrypoint: Entrypoint ?? [],
    command: Cmd ?? undefined,
    healthcheck: healthcheckIn(parsed),
  };
}
