// An open sandbox, and the few ways in which the conformance suite acts on it.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { RawJson } from "../../json/raw-json.js";
import type { Blueprint } from "../../sandboxes/blueprint.js";
import { HostWorkspace } from "../../sandboxes/host/workspace.js";
import { IsolatedWorkspace } from "../../sandboxes/isolated-workspace.js";
import type { Sandbox, Stage, StageRequest, Workspace } from "../../sandboxes/sandbox.js";
import type { SpawnOptions } from "../../tree/spawn.js";
import type { Tree } from "../../tree/tree.js";

/** How long a process that is left running sleeps, and for whoever can see the engine's machine, a count of such. */
export interface Mark {
  seconds: string;
  expect?(survivors: number): Promise<void>;
}

export interface Subject {
  workspace: Workspace;
  sandbox: Sandbox;
  /** The origin of a server that answers with the path that it was asked for. */
  gateway: string;
  mark: Mark;
  enter(request?: Partial<StageRequest>): Promise<Stage>;
  start(stage: Stage, script: string, options?: SpawnOptions): Promise<Tree>;
  /** Gives all that it prints. */
  run(script: string, stage?: Stage): Promise<string>;
  close(): Promise<void>;
}

/** Without a blueprint, it is the host. */
export async function openSubject(
  blueprint: Blueprint | undefined,
  mark: Mark = { seconds: "300" },
): Promise<Subject> {
  const server = createServer(({ url }, response) => response.end(url)).listen(0, "127.0.0.1");
  await once(server, "listening");
  const gateway = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const workspace: Workspace = blueprint
    ? new IsolatedWorkspace(randomUUID(), { blueprint: () => blueprint, gatewayUrl: gateway })
    : new HostWorkspace(randomUUID());
  async function close(): Promise<void> {
    server.close();
    await workspace.close(false);
    await workspace.remove(true);
  }
  try {
    await workspace.open(new AbortController());
  } catch (error) {
    await close();
    throw error;
  }
  const { sandbox } = workspace;
  const inherited = { PATH: process.env.PATH ?? "" };
  const enter: Subject["enter"] = (request) =>
    sandbox.enter({ role: "agent", task: RawJson.of({}), inherited, added: {}, ...request });
  const start: Subject["start"] = (stage, script, options) =>
    stage.spawnShell(script, { env: stage.env, cwd: stage.workdir, ...options });
  async function run(script: string, stage?: Stage): Promise<string> {
    const tree = await start(stage ?? (await enter()), `exec 2>&1; ${script}`);
    return (await Promise.all([text(tree.stdout as Readable), tree.done]))[0];
  }
  return { workspace, sandbox, gateway, mark, enter, start, run, close };
}
