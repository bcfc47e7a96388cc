import * as z from "zod";
import type { ImageSettings } from "./cache.js";

const configSchema = z.object({
  Env: z.array(z.string()).nullish(),
  WorkingDir: z.string().nullish(),
  User: z.string().nullish(),
  Entrypoint: z.array(z.string()).nullish(),
  Cmd: z.array(z.string()).nullish(),
});

/** What an image's configuration says of how it is run. */
export function settingsIn(config: unknown): ImageSettings {
  const { Env, WorkingDir, User, Entrypoint, Cmd } = configSchema.parse(config ?? {});
  const env = Object.fromEntries(Env?.map((entry) => entry.split(/=(.*)/s, 2)) ?? []);
  return {
    env,
    workdir: WorkingDir || undefined,
    user: User || undefined,
    entrypoint: Entrypoint ?? [],
    command: Cmd ?? undefined,
  };
}
