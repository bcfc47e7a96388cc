import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { lstat } from "node:fs/promises";
import { join, posix } from "node:path";
import type { SandboxFacts } from "../recipe/sandbox-settings.js";
import { messageOf } from "../scope/message.js";
import { InfrastructureError } from "../scoring/infrastructure-error.js";
import { hasMarkers, markersGone } from "../tree/markers.js";
import type { Blueprint } from "./blueprint.js";
import type { Engine, EngineRequest, Loss } from "./engine.js";
import { engineToForget } from "./engines.js";
import { discardFolder, sandboxesFolder, sandboxesPath } from "./folders.js";
import { IsolatedSandbox } from "./isolated-sandbox.js";
import { INSIDE, isWithin } from "./layout.js";
import { archiveOf, extract } from "./local-files.js";
import { HostLog } from "./network/host-log.js";
import type { Workspace } from "./sandbox.js";
import { attachVolumes, sharesVolume } from "./services/volumes.js";
import type { Environment } from "./variables.js";

/** Names the engine that a restart must ask to remove what is left, and on a second line its namespace. */
const ENGINE_FILE = "engine";

export interface SandboxPlan {
  blueprint(signal?: AbortSignal): Promise<Blueprint> | Blueprint;
  /** Variables that point there are led through the relay. */
  gatewayUrl?: string;
  /** Hosts that its checks cannot reach, whatever the network allows. */
  refusedToCheck?: readonly string[];
  onWait?: EngineRequest["onWait"];
}

/** Its own, and those of its services, verifiers and controls. */
function sandboxFoldersIn(root: string): string[] {
  if (!existsSync(root)) return [];
  const others = readdirSync(root).filter((name) => /^(site|control)-\d+$/.test(name));
  return [root, ...others.flatMap((name) => sandboxFoldersIn(join(root, name)))];
}

/** A rollout's sandbox, and any other that it needs beside it. */
export class IsolatedWorkspace implements Workspace {
  keptWork: string;
  readonly copies: string;
  readonly #root: string;
  readonly #sandboxes: IsolatedSandbox[] = [];
  readonly #hosts = new HostLog();
  #engine: Pick<Engine, "forget" | "empty"> | undefined;

  /** Without a plan, it can only clean up after a crash. */
  constructor(
    token: string,
    private readonly plan?: SandboxPlan,
  ) {
    this.#root = join(sandboxesPath(), token);
    this.keptWork = join(this.#root, "work");
    this.copies = join(this.#root, "copies");
  }

  static exists(token: string): boolean {
    return existsSync(join(sandboxesPath(), token));
  }

  get sandbox(): IsolatedSandbox {
    if (!this.#sandboxes[0]) throw new Error("its sandbox was never started");
    return this.#sandboxes[0];
  }

  get facts(): SandboxFacts | undefined {
    return this.#sandboxes[0]?.facts;
  }

  get isOverfull(): boolean {
    return this.#sandboxes.some(({ isOverfull }) => isOverfull);
  }

  get droppedMs(): number {
    return Math.max(0, ...this.#sandboxes.map(({ droppedMs }) => droppedMs));
  }

  async losses(): Promise<Loss[]> {
    await Promise.all(this.#sandboxes.map((sandbox) => sandbox.hearFrom()));
    return this.#sandboxes.flatMap(({ loss }) => loss ?? []);
  }

  cancelStarts(): void {
    for (const sandbox of this.#sandboxes) sandbox.cancelStart();
  }

  async open({ signal }: { signal?: AbortSignal } = {}): Promise<void> {
    if (this.plan) await this.addSandbox(await this.plan.blueprint(signal));
  }

  reopen(): Promise<void> {
    return this.open();
  }

  /** The sandboxes of its services are started too, but nothing runs in them yet. */
  async addSandbox(blueprint: Blueprint): Promise<IsolatedSandbox> {
    try {
      const group = this.#makeGroup(blueprint);
      const requests = group.map(({ request }) => request);
      const starts = group.map((sandbox, index) => sandbox.start(requests, index));
      await Promise.all(starts).catch(async (error) => {
        // None may still be starting when the workspace is closed.
        for (const sandbox of group) sandbox.cancelStart();
        await Promise.allSettled(starts);
        throw error;
      });
      await attachVolumes(group);
      return group[0];
    } catch (error) {
      if (error instanceof InfrastructureError) throw error;
      throw new InfrastructureError("sandbox_failed", `its sandbox could not be made: ${messageOf(error)}`);
    }
  }

  /** In the order of its blueprint's services. */
  servicesOf(main: IsolatedSandbox): IsolatedSandbox[] {
    return this.#sandboxes.filter((it) => it !== main && it.relay.subnet === main.relay.subnet);
  }

  /** Those of the variables that point at the gateway then lead there from that sandbox. */
  relayed({ relay }: IsolatedSandbox, env: Environment): Environment {
    const url = this.plan?.gatewayUrl;
    const inside = (value: string): string => (url && isWithin(value, url) ? relay.admit(value) : value);
    return Object.fromEntries(Object.entries(env).map(([name, value]) => [name, inside(value)]));
  }

  /** A sandbox, and then its services, which share its subnet. */
  #makeGroup(blueprint: Blueprint): [IsolatedSandbox, ...IsolatedSandbox[]] {
    const { engine } = blueprint;
    const others = blueprint.services?.services.map((service) => service.blueprint) ?? [];
    const folder = this.#folderOf(this.#sandboxes.length);
    const sharedFolder = sharesVolume([blueprint, ...others])
      ? join(folder, posix.basename(INSIDE.volumes))
      : undefined;
    sandboxesFolder();
    this.#engine = engine;
    if (sharedFolder) mkdirSync(sharedFolder, { recursive: true });
    const main = this.#make(blueprint, sharedFolder);
    if (engine.forget)
      writeFileSync(join(this.#root, ENGINE_FILE), `${engine.name}\n${engine.namespace ?? ""}`);
    return [
      main,
      ...others.map((other) => this.#make({ ...other, subnet: main.relay.subnet }, sharedFolder)),
    ];
  }

  #make(blueprint: Blueprint, sharedFolder?: string): IsolatedSandbox {
    const folder = this.#folderOf(this.#sandboxes.length);
    mkdirSync(folder, { recursive: true });
    const { gatewayUrl, onWait, refusedToCheck } = this.plan ?? {};
    const whole = { ...blueprint, hosts: this.#hosts, refusedToCheck };
    const sandbox = new IsolatedSandbox(whole, folder, { gatewayUrl, onWait, sharedFolder });
    this.#sandboxes.push(sandbox);
    return sandbox;
  }

  freshPath(extension: string): string {
    return join(this.#root, `${randomUUID()}.${extension}`);
  }

  async editWork(edit: (folder: string) => Promise<void>): Promise<void> {
    if (this.#hasWorkHere) return edit(this.keptWork);
    const copy = await this.#copyWork();
    await edit(copy);
    await this.sandbox.put(this.sandbox.workdir, archiveOf(copy), { replaces: true });
  }

  async isVacated(): Promise<boolean> {
    const folders = sandboxFoldersIn(this.#root);
    try {
      const file = join(this.#root, ENGINE_FILE);
      const [name, namespace] = existsSync(file) ? readFileSync(file, "utf8").split("\n") : [];
      if (name) this.#engine = await engineToForget(name, namespace);
      await this.#engine?.forget?.(folders);
    } catch {
      return false;
    }
    return (await Promise.all(folders.map(markersGone))).every(Boolean);
  }

  async close(keepsWork: boolean): Promise<boolean> {
    if (keepsWork && this.#sandboxes[0] && !this.#hasWorkHere && this.sandbox.workdir !== "/")
      this.keptWork = await this.#copyWork().catch(() => this.keptWork);
    await Promise.all(this.#sandboxes.map((sandbox) => sandbox.stop()));
    return true;
  }

  async remove(isVacant: boolean): Promise<void> {
    // Removing a marker would tell the next controller that its tree is gone.
    if (isVacant || !hasMarkers(this.#root)) await discardFolder(this.#root, this.#engine);
  }

  get #hasWorkHere(): boolean {
    return this.sandbox.workdir === INSIDE.work && this.sandbox.blueprint.engine.sharesFiles;
  }

  async #copyWork(): Promise<string> {
    const copy = this.freshPath("work");
    await extract(this.sandbox.get(this.sandbox.workdir), copy);
    // A link in the folder's place would lead somewhere on this machine.
    if (!(await lstat(copy)).isDirectory()) throw new Error("its work folder is no longer a folder");
    return copy;
  }

  /** State folders of earlier releases hold rollouts with these names. */
  #folderOf(index: number): string {
    return index === 0 ? this.#root : join(this.#root, `site-${index}`);
  }
}
