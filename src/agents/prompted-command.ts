import { fillPlaceholders } from "../recipe/placeholders.js";
import { fillCommand } from "../recipe/script-arguments.js";
import { requirePassable } from "../sandboxes/variables.js";
import type { Agent } from "./agent.js";
import { runCommand } from "./command-agent.js";
import { equipmentInWords } from "./equipment.js";
import { applyProfile } from "./profiles/apply-profile.js";
import type { Profile } from "./profiles/profile.js";

/** A command with a profile. It starts in the work folder, and gets its prompt after the profile's flag. */
export function promptedCommand(command: readonly string[], prompt: string, profile: Profile): Agent {
  return async (stage) => {
    const text = fillPlaceholders(prompt, stage.task) + equipmentInWords(stage.equipment);
    requirePassable("the prompt", text);
    const { env = stage.env } = await applyProfile(profile, stage);
    const words = [...fillCommand(command, stage.task), `${profile.prompt_flag}=${text}`];
    return runCommand(words, stage, { cwd: stage.workdir, env, stdin: "empty" });
  };
}
