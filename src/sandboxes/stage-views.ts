// What each stage of a sandbox sees of the files, and which of those are watched for changes.
import { posix } from "node:path";
import type { Blueprint } from "./blueprint.js";
import type { Watched } from "./changes.js";
import { HOMES, INSIDE, isWithin, type Mount } from "./layout.js";
import type { Role } from "./sandbox.js";
import { secretsOf } from "./secrets.js";
import type { View } from "./steps.js";

const WORK_AND_HOME: readonly Mount[] = [
  { source: `${INSIDE.own}/work`, target: INSIDE.work },
  { source: `${INSIDE.own}/home`, target: INSIDE.home },
];

export interface StageOptions extends Partial<Pick<View, "cwd" | "user" | "mounts" | "seesOtherStages">> {
  env?: Readonly<Record<string, string>>;
  /** Its command is the image's own, even if the mounted agent has the same name. */
  isInImage?: boolean;
  /** Further places that the agent could not see. */
  secrets?: readonly string[];
  /** Further places where the agent may have left links. */
  distrusted?: readonly string[];
  /** Paths in its mounts, in place of REINS_REWARD_FILE. The first that exists counts. */
  rewardFiles?: readonly string[];
}

export class StageViews {
  /** With the private files that its folders held when the sandbox started. */
  #hiddenFromAgent: string[] = [];

  constructor(
    private readonly blueprint: Blueprint,
    private readonly workdir: string,
  ) {}

  /** Before the first stage. */
  async findPrivateFiles(): Promise<void> {
    const { agent, privateFiles } = this.blueprint.access;
    this.#hiddenFromAgent = [...agent.hidden, ...(await privateFiles.find())];
  }

  of(role: Role, options: StageOptions): View {
    const { access, image } = this.blueprint;
    const { mounts, hidden } =
      role === "agent" ? { ...access.agent, hidden: this.#hiddenFromAgent } : access.scripts;
    const homes = [INSIDE.home, ...(image ? [...HOMES, image.env.HOME ?? INSIDE.home] : [])].filter(
      (home) => !mounts.some(({ target }) => isWithin(home, target)),
    );
    const folders = [...new Set([this.workdir, ...homes, "/tmp", "/dev/shm", ...(options.distrusted ?? [])])];
    return {
      mounts: [...mounts, ...WORK_AND_HOME, ...(options.mounts ?? [])],
      hidden,
      cwd: options.cwd ?? access.cwd,
      user: options.user,
      seesOtherStages: options.seesOtherStages,
      distrusts:
        role === "check"
          ? { folders, ...secretsOf(access, this.#hiddenFromAgent, options.secrets) }
          : undefined,
    };
  }

  /** For a stage with these mounts of its own. */
  watched(mounts: readonly Mount[]): Watched {
    const { image, temporaryBytes, access, mountedAgent } = this.blueprint;
    const roots = [
      ...(image ? [{ source: image.layers ? INSIDE.upper : "/", target: "/" }] : []),
      ...(temporaryBytes ? [{ source: "/tmp", target: "/tmp" }] : []),
      ...[...WORK_AND_HOME, ...mounts].filter(({ source }) => isWithin(source, INSIDE.own)),
    ];
    const mounted = [
      ...mounts,
      ...access.agent.mounts,
      ...access.scripts.mounts,
      ...(mountedAgent?.mounts ?? []),
    ];
    const mountPoints = [access.cwd, ...mounted.map(({ target }) => target)];
    return { roots, mountPoints, workdir: this.workdir };
  }
}

/** Where a path is among the sandbox's own folders: only if it is one, or lies right in one, so no link is on its way. */
export function ownPathOf(path: string, mounts: readonly Mount[]): string | undefined {
  if (mounts.some(({ target }) => target !== path && isWithin(target, path))) return undefined;
  const at = (place: string): Mount | undefined => mounts.findLast(({ target }) => target === place);
  const mount = at(path) ?? at(posix.dirname(path));
  if (!mount || posix.dirname(mount.source) !== INSIDE.own) return undefined;
  return posix.basename(mount.source) + path.slice(mount.target.length);
}
