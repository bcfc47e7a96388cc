import { mkdirSync } from "node:fs";
import { INSIDE } from "../../sandboxes/layout.js";
import { runTool } from "../../sandboxes/tool.js";
import type { Environment } from "../../sandboxes/variables.js";
import { type FileAccess, pathsOf } from "../../sessions/file-access.js";
import { ON_THE_HOST } from "../../sessions/files.js";
import type { SessionOptions } from "../../sessions/index.js";
import type { AgentStage } from "../agent.js";
import type { McpServer, Profile } from "./profile.js";
import { fillData, render } from "./render.js";

/** The proxy sets the model whatever is asked for, so under a trainer any name serves. */
const MODEL_UNKNOWN = "reins";

/** Fills the agent's home folder, and returns the session's options. `${NAME}` is read from `env`. */
export async function applyProfile(
  profile: Profile,
  stage: AgentStage,
): Promise<Pick<SessionOptions, "env" | "mode" | "authMethod" | "mcpServers">> {
  const { env, files, equipment } = stage;
  const { join } = pathsOf(files);
  const own = await homeInImage(stage);
  const home = own || stage.home;
  // In a sandbox, an earlier stage may have left links there.
  const { write } = files ?? ON_THE_HOST;
  if (!files) mkdirSync(home, { recursive: true });
  const variables: Environment = {
    REINS_MODEL: MODEL_UNKNOWN,
    ...env,
    ...(own ? { HOME: own } : homeVariables(home, files)),
  };
  for (const [name, content] of Object.entries(profile.files)) {
    const text = render(content, variables);
    if (text !== undefined) await write(join(home, name), text);
  }
  if (equipment?.skillsFolder !== undefined && profile.skills !== undefined)
    await copySkills(stage, equipment.skillsFolder, join(home, profile.skills));
  const kept = Object.entries(variables).filter(
    ([name]) => !profile.unset.some((pattern) => matches(pattern, name)),
  );
  const added = Object.entries(profile.env).map(([name, content]) => [name, render(content, variables)]);
  return {
    env: Object.fromEntries([...kept, ...added.filter(([, value]) => value !== undefined)]),
    mode: profile.mode,
    authMethod: profile.auth_method,
    mcpServers: fillData(profile.mcp_servers ?? [], variables) as McpServer[],
  };
}

/** Its tools must find what the image has there, and the check what they write. Empty if the agent cannot write there. */
async function homeInImage({ spawn, env, files, home }: AgentStage): Promise<string> {
  return files && env.HOME !== home ? runTool([INSIDE.program, "home"], { spawn, env }) : "";
}

/** As the agent's user, in its sandbox. As in Harbor, a folder that is missing or empty holds no skills. */
async function copySkills({ spawn, env, workdir }: AgentStage, from: string, to: string): Promise<void> {
  const script = '[ ! -d "$0" ] || { mkdir -p "$1" && cp -RL "$0/." "$1"; }';
  await runTool(["/bin/sh", "-c", script, from, to], { spawn, env, cwd: workdir });
}

const matches = (pattern: string, name: string): boolean =>
  pattern.endsWith("*") ? name.startsWith(pattern.slice(0, -1)) : name === pattern;

/** Everywhere that programs look for a user's settings and logins. */
function homeVariables(home: string, files: FileAccess | undefined): Environment {
  const { join, sep } = pathsOf(files);
  return {
    HOME: home,
    XDG_CONFIG_HOME: join(home, ".config"),
    XDG_CACHE_HOME: join(home, ".cache"),
    XDG_DATA_HOME: join(home, ".local", "share"),
    XDG_STATE_HOME: join(home, ".local", "state"),
    ...(sep === "\\" && {
      USERPROFILE: home,
      APPDATA: join(home, "AppData", "Roaming"),
      LOCALAPPDATA: join(home, "AppData", "Local"),
    }),
  };
}
