import type { Equipment } from "../../agents/equipment.js";
import type { Environment } from "../../sandboxes/variables.js";
import { expanded, type HarborTask } from "./harbor-task.js";

/** Unlike a variable's value, a header may have text around its references, as in `Bearer ${TOKEN}`. */
const REFERENCES = /\$\{\w+(?::-[^}]*)?\}/g;

/** Throws if a header needs a variable that is not set. */
export function equipmentOf({ mcpServers, skillsFolder }: HarborTask, inherited: Environment): Equipment {
  const fill = (text: string): string =>
    text.replace(REFERENCES, (reference) => expanded({ reference }, inherited).reference ?? "");
  return {
    skillsFolder,
    mcpServers: mcpServers.map((server) =>
      server.transport === "stdio"
        ? { name: server.name, command: server.command, args: server.args, env: [] }
        : {
            name: server.name,
            type: server.transport === "sse" ? "sse" : "http",
            url: server.url,
            headers: Object.entries(server.headers).map(([name, text]) => ({ name, value: fill(text) })),
          },
    ),
  };
}
