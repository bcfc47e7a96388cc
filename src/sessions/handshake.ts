import type { InitializeResponse, SessionModeState } from "@agentclientprotocol/sdk";
import type { Agent } from "./agent.js";
import { RefusalError } from "./errors.js";
import type { SessionOptions } from "./options.js";
import { CLIENT_CAPABILITIES } from "./services.js";

/** What a handshake settles. */
export interface Established {
  agentInfo: InitializeResponse;
  sessionId: string;
  modes: SessionModeState | undefined;
  /** What the host has chosen for the agent's own options. */
  config: Map<string, string>;
  /** The agent has taken up an earlier conversation. */
  isRestored: boolean;
}

/** `earlier` is a session to take up again after an eviction, if the agent can. Otherwise a new one is made. */
export async function handshake(
  agent: Agent,
  options: SessionOptions & { cwd: string },
  earlier: Established | undefined,
): Promise<Established> {
  const agentInfo = await agent.initialize(CLIENT_CAPABILITIES);
  try {
    if (options.authMethod !== undefined)
      await agent.request("authenticate", { methodId: options.authMethod });
    const established = {
      agentInfo,
      config: new Map(),
      ...(await openSession(agent, agentInfo, options, earlier)),
    };
    const mode = earlier?.modes?.currentModeId ?? options.mode;
    if (mode !== undefined && mode !== established.modes?.currentModeId)
      await setMode(agent, established, mode);
    for (const [configId, value] of earlier?.config ?? [])
      await setConfigOption(agent, established, configId, value);
    return established;
  } catch (error) {
    if (!(error instanceof RefusalError) || !error.needsLogin) throw error;
    const methods = agentInfo.authMethods?.map(({ id }) => id).join(", ") || "none";
    throw new RefusalError(`${error.message} (its login methods: ${methods.slice(0, 500)})`, error.code);
  }
}

export async function setMode(agent: Agent, established: Established, modeId: string): Promise<void> {
  await agent.request("session/set_mode", { sessionId: established.sessionId, modeId });
  noteMode(established, modeId);
}

export async function setConfigOption(
  agent: Agent,
  { sessionId, config }: Established,
  configId: string,
  value: string,
): Promise<void> {
  await agent.request("session/set_config_option", { sessionId, configId, value });
  config.set(configId, value);
}

export function noteMode(established: Established, currentModeId: string): void {
  established.modes = { availableModes: [], ...established.modes, currentModeId };
}

async function openSession(
  agent: Agent,
  { agentCapabilities: can }: InitializeResponse,
  { cwd, mcpServers = [], additionalDirectories, resume }: SessionOptions & { cwd: string },
  earlier: Established | undefined,
): Promise<Omit<Established, "agentInfo" | "config">> {
  const place = {
    cwd,
    mcpServers: [...mcpServers],
    ...(additionalDirectories &&
      can?.sessionCapabilities?.additionalDirectories && {
        additionalDirectories: [...additionalDirectories],
      }),
  };
  const offered = [
    ...(can?.loadSession ? (["session/load"] as const) : []),
    ...(can?.sessionCapabilities?.resume ? (["session/resume"] as const) : []),
  ];
  // Only `load` replays the history. A host that resumes wants that; after an eviction it has it already.
  const method = earlier ? offered.at(-1) : offered[0];
  const sessionId = earlier?.sessionId ?? resume;
  if (sessionId !== undefined) {
    try {
      if (!method) throw new RefusalError("The agent can neither load nor resume a session.", -32_601);
      const response = await agent.request(method, { ...place, sessionId });
      return { sessionId, modes: response?.modes ?? undefined, isRestored: true };
    } catch (error) {
      if (!earlier || !(error instanceof RefusalError)) throw error;
    }
  }
  const created = await agent.request("session/new", place);
  return { sessionId: created.sessionId, modes: created.modes ?? undefined, isRestored: false };
}
