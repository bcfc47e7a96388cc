// What a task gives its agent beside the instruction, and which agents can take it.
import type { McpServer, Profile } from "./profiles/profile.js";

export interface Equipment {
  mcpServers: readonly McpServer[];
  /** In the sandbox. Each folder in it is a skill. */
  skillsFolder?: string;
}

/** Says what of a task's equipment the agent cannot take, if anything. */
export type EquipmentCheck = (equipment: Equipment) => string | undefined;

/** The protocol has every agent take stdio. */
export const checkForAcp =
  ({ mcp_transports = ["stdio"], skills }: Partial<Profile> = {}): EquipmentCheck =>
  ({ mcpServers, skillsFolder }) => {
    for (const server of mcpServers) {
      const transport = "type" in server ? server.type : "stdio";
      if (!mcp_transports.includes(transport)) return `the MCP server ${server.name} over ${transport}`;
    }
    return skillsFolder !== undefined && skills === undefined ? "skills" : undefined;
  };

/** A header may hold a key, which has no place in a prompt. */
export const checkForPrompt: EquipmentCheck = ({ mcpServers }) => {
  const server = mcpServers.find((it) => "headers" in it && it.headers.length > 0);
  return server && `the MCP server ${server.name} with its headers`;
};

export const checkForCommand: EquipmentCheck = ({ mcpServers: [server], skillsFolder }) =>
  server ? `the MCP server ${server.name}` : skillsFolder && "skills";

/** For an agent that has only a shell to use it with. */
export function equipmentInWords({ mcpServers, skillsFolder }: Equipment = { mcpServers: [] }): string {
  const servers = mcpServers.map((server) =>
    "type" in server
      ? `\n- ${server.name}, over ${server.type} at ${server.url}`
      : `\n- ${server.name}, over stdio, started as ${JSON.stringify([server.command, ...server.args])}`,
  );
  return [
    servers.length > 0 ? `\n\nYou can use these MCP servers:${servers.join("")}` : "",
    skillsFolder
      ? `\n\nEach folder in ${skillsFolder} is a skill of yours. Its SKILL.md says how to use it.`
      : "",
  ].join("");
}
