import { randomUUID } from "node:crypto";
import { chmodSync, copyFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { EngineName } from "../recipe/sandbox-settings.js";
import { messageOf } from "../scope/message.js";
import type { Evidence } from "../scoring/evidence.js";
import { InfrastructureError } from "../scoring/infrastructure-error.js";
import { hasMarkers, markersGone } from "../tree/markers.js";
import type { Blueprint } from "./blueprint.js";
import { bubblewrap } from "./bubblewrap/engine.js";
import type { Engine } from "./engine.js";
import { workingEngine } from "./engines.js";
import { removeFolder, sandboxesFolder, sandboxesPath } from "./folders.js";
import { INSIDE, isWithin } from "./layout.js";
import type { Entry, Place, Space, StageAccess } from "./place.js";
import { readReward } from "./reward-file.js";
import { type SeatOptions, Site } from "./site.js";
import { realPath } from "./system-folders.js";

/** Names the container engine, which a restart must ask to remove what is left. */
const ENGINE_FILE = "engine";

export interface SandboxPlan {
  blueprint(signal?: AbortSignal): Promise<Blueprint> | Blueprint;
  /** Variables that point there are led through the relay. */
  gatewayUrl?: string;
}

/** A rollout's sandbox, and any other that it needs beside it. */
export class SandboxSpace implements Space {
  readonly isSandbox = true;
  workdir: string;
  readonly copies: string;
  readonly #root: string;
  readonly #sites: Site[] = [];
  #engine: Engine | undefined;

  /** Without a plan, it can only clean up after a crash. */
  constructor(
    token: string,
    private readonly plan?: SandboxPlan,
  ) {
    this.#root = join(sandboxesPath(), token);
    this.workdir = join(this.#root, "work");
    this.copies = join(this.#root, "copies");
  }

  static exists(token: string): boolean {
    return existsSync(join(sandboxesPath(), token));
  }

  get site(): Site {
    if (!this.#sites[0]) throw new Error("its sandbox was never started");
    return this.#sites[0];
  }

  get isOverfull(): boolean {
    return this.#sites.some((site) => site.isOverfull);
  }

  get unreachedHosts(): string[] {
    return this.#sites.flatMap((site) => [...site.sandbox.relay.unreachedHosts]);
  }

  async open({ signal }: { signal?: AbortSignal } = {}): Promise<void> {
    if (this.plan) await this.addSite(await this.plan.blueprint(signal));
  }

  reopen(): Promise<void> {
    return this.open();
  }

  async addSite(blueprint: Blueprint): Promise<Site> {
    const { engine } = blueprint;
    this.#engine = engine;
    try {
      sandboxesFolder();
      const folder = this.#folderOf(this.#sites.length);
      mkdirSync(folder, { recursive: true });
      if (engine.name !== "bubblewrap") writeFileSync(join(this.#root, ENGINE_FILE), engine.name);
      const site = new Site(blueprint, folder);
      this.#sites.push(site);
      await site.start();
      return site;
    } catch (error) {
      throw new InfrastructureError("sandbox_failed", `its sandbox could not be made: ${messageOf(error)}`);
    }
  }

  enter(entry: Entry): StageAccess {
    return this.placeIn(this.site).enter(entry);
  }

  placeIn(site: Site, options: SeatOptions = {}): Place {
    return { enter: (entry) => this.#enter(site, entry, options) };
  }

  /** Copied by a process inside, since what still runs there could swap a folder for a link to the host's. */
  async showWork(exclude = [".git"]): Promise<string> {
    const copy = this.freshPath("work");
    await this.site.copyOut(this.site.workdir, copy, exclude);
    return copy;
  }

  freshPath(extension: string): string {
    return join(this.#root, `${randomUUID()}.${extension}`);
  }

  async isVacated(): Promise<boolean> {
    const folders: string[] = [];
    while (existsSync(this.#folderOf(folders.length))) folders.push(this.#folderOf(folders.length));
    try {
      const file = join(this.#root, ENGINE_FILE);
      if (existsSync(file)) this.#engine = await workingEngine(readFileSync(file, "utf8") as EngineName);
      for (const folder of folders) await this.#engine?.forget(folder);
    } catch {
      return false;
    }
    return (await Promise.all(folders.map(markersGone))).every(Boolean);
  }

  async close(details: Evidence["details"], keepsWork: boolean): Promise<void> {
    const [site] = this.#sites;
    if (!site) return;
    if (keepsWork && site.workdir !== INSIDE.work && site.workdir !== "/")
      this.workdir = await this.showWork([]).catch(() => this.workdir);
    const refused_hosts = [...new Set(this.#sites.flatMap(({ facts }) => facts.refused_hosts))];
    details.sandbox = { ...site.facts, refused_hosts };
    await Promise.all(this.#sites.map((each) => each.stop()));
  }

  async remove(isVacant: boolean): Promise<void> {
    // Removing a marker would tell the next controller that its tree is gone.
    if (isVacant || !hasMarkers(this.#root)) await removeFolder(this.#root, this.#engine ?? bubblewrap());
  }

  #folderOf(index: number): string {
    return index === 0 ? this.#root : join(this.#root, `site-${index}`);
  }

  #enter(
    site: Site,
    { role, task, inherited, added, readable = {} }: Entry,
    options: SeatOptions,
  ): StageAccess {
    const folder = site.makeFolder(site.freshPath());
    const taskFile = join(folder, "task.json");
    writeFileSync(taskFile, `${task.oneLine().text}\n`);
    chmodSync(taskFile, 0o644);
    const own = Object.entries(readable).map(([name, path]) => {
      const file = name.replace(/^REINS_|_FILE$/g, "").toLowerCase();
      copyFileSync(path, join(folder, file));
      chmodSync(join(folder, file), 0o644);
      return [name, `${INSIDE.stage}/${file}`];
    });
    const mounts = [{ source: folder, target: INSIDE.stage }, ...(options.mounts ?? [])];
    const { env, ...seat } = site.seat(role, inherited, { ...options, mounts });
    const { access, network } = site.blueprint;
    const isRelayed = (value: string): boolean =>
      !network.isShared && this.plan?.gatewayUrl !== undefined && isWithin(value, this.plan.gatewayUrl);
    const given = Object.entries(added).map(([name, value]) => [
      name,
      isRelayed(value) ? site.sandbox.relay.admit(value) : value,
    ]);
    const shown = (role === "agent" ? access.agent : access.scripts).mounts;
    return {
      ...seat,
      env: {
        ...env,
        ...Object.fromEntries([...given, ...own]),
        REINS_WORKDIR: site.workdir,
        REINS_TASK_FILE: `${INSIDE.stage}/task.json`,
        REINS_REWARD_FILE: `${INSIDE.stage}/reward`,
      },
      taskFile,
      workdir: site.workdir,
      home: INSIDE.home,
      startIn(wanted = process.cwd()) {
        const real = realPath(wanted) ?? wanted;
        return options.cwd ?? (shown.some(({ target }) => isWithin(real, target)) ? real : undefined);
      },
      async editWork(edit) {
        if (site.workdir === INSIDE.work) return edit(site.work);
        const copy = site.freshPath();
        await site.copyOut(site.workdir, copy);
        await edit(site.makeFolder(copy));
        await site.copyIn(copy, site.workdir, { replaces: true });
      },
      readReward: () => readReward(join(folder, "reward"), "refuse"),
    };
  }
}
