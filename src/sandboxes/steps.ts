// What native/sandbox/steps.c is told: first for the whole sandbox, and then for each stage.
import { statSync } from "node:fs";
import { dirname } from "node:path";
import type { Image } from "./engine.js";
import { INSIDE, isWithin, type Mount, restOf } from "./layout.js";
import { realPath } from "./readable.js";
import type { Volume } from "./services/service.js";
import { systemFolders } from "./system-folders.js";

export type Step = [verb: string, path: string, operand: string];

/** An image that holds files of the host, each at its own path. */
export interface LentFiles {
  image: string;
  sources: readonly string[];
}

/** What all the stages of a sandbox have in common. */
export interface SandboxSetup {
  image?: Image;
  /** If the image lacks it, it is made for `worker`, or else for the image's user. */
  workdir?: string;
  worker?: string;
  /** All that any stage may see of the host, besides the system's folders. */
  mounts: readonly Mount[];
  sharesNetwork: boolean;
  /** No path of the host can be mounted, so each is copied in, unless it is among those that are `lent`. */
  isRemote?: boolean;
  lent?: LentFiles;
  /** Gives /tmp a file system of its own, of this size. Otherwise it is the image's. */
  temporaryBytes?: number;
  volumes?: readonly Volume[];
  /** The first of the processors that it keeps to, and how many. */
  processors?: readonly [first: number, count: number];
}

/** What one stage sees, and who it is. */
export interface View {
  /** Some of the sandbox's mounts, and of its own folders. */
  mounts: readonly Mount[];
  /** Paths of the host that no mount may show. */
  hidden?: readonly string[];
  cwd: string;
  /** Default: the image's, or else whoever runs Reins. */
  user?: string;
  /** It sees the processes of the other stages, and the keepers. None of them sees it. */
  seesOtherStages?: boolean;
  /** Links in `folders` that lead to `secrets` are removed before it starts, unless they lead to a `shown` part. */
  distrusts?: Record<"folders" | "secrets" | "shown", readonly string[]>;
}

export const SHARED_MEMORY_BYTES = 256 * 1024 * 1024;
const DEVICES = ["null", "zero", "full", "random", "urandom", "tty"];
const NAME_SERVICE = ["/etc/resolv.conf", "/etc/hosts"];
/** Files take memory too. */
const BYTES_PER_FILE = 4096;

export const tmpfs = (path: string, bytes: number): Step => [
  "tmpfs",
  path,
  `mode=1777,size=${bytes},nr_inodes=${Math.ceil(bytes / BYTES_PER_FILE)}`,
];

/** The host's paths, each at a place where only keepers see it. */
export function sourcesOf({ image, mounts, sharesNetwork, isRemote, lent }: SandboxSetup): Mount[] {
  const resolver = sharesNetwork && !isRemote ? NAME_SERVICE.flatMap((path) => realPath(path) ?? []) : [];
  const writable = new Map(
    [...(image ? [] : systemFolders().folders), ...resolver].map((path) => [path, false]),
  );
  for (const { source, isWritable = false } of mounts)
    if (!isWithin(source, INSIDE.own)) writable.set(source, isWritable || (writable.get(source) ?? false));
  return Array.from(writable, ([source, isWritable], at) => ({
    source,
    target: lent?.sources.includes(source) ? INSIDE.borrowed + source : `${INSIDE.sources}/${at}`,
    isWritable,
  }));
}

export function keeperPathOf(path: string, sources: readonly Mount[]): string {
  if (isWithin(path, INSIDE.own)) return path;
  const mount = sources.find(({ source }) => source === path);
  if (!mount) throw new Error(`${path} is not mounted in the sandbox`);
  return mount.target;
}

/** What an engine that shares files does itself. */
function remoteSteps({ lent, sharesNetwork }: SandboxSetup): Step[] {
  const steps: Step[] = [
    ["folder", `${INSIDE.own}/sources`, ""],
    // The first can then be sealed, and the second stays writable.
    ...[INSIDE.root, INSIDE.own].map((path): Step => ["bind", path, path]),
    ["bind", INSIDE.sources, `${INSIDE.own}/sources`],
    ["seal", INSIDE.sources, ""],
  ];
  if (lent) steps.push(["borrow", INSIDE.borrowed, INSIDE.lenderSocket], ["seal", INSIDE.borrowed, ""]);
  // They are written next, and the engine may have mounted its machine's own.
  for (const path of ["/etc/hostname", ...(sharesNetwork ? [] : NAME_SERVICE)])
    steps.push(["detach", path, ""]);
  return steps;
}

export function sandboxSteps(
  setup: SandboxSetup,
  sources: readonly Mount[],
  nameFiles: readonly Step[],
): Step[] {
  const { image, sharesNetwork, temporaryBytes, processors, isRemote } = setup;
  const { folders, links, rootOnly } = systemFolders();
  const bind = (target: string, source: string): Step => ["bind", target, keeperPathOf(source, sources)];
  const steps = isRemote ? remoteSteps(setup) : [];
  steps.push(["socket", `${INSIDE.root}/unreadable`, ""]);
  const ownPlaces = [INSIDE.work, INSIDE.home, INSIDE.stage, INSIDE.host];
  steps.push(...ownPlaces.map((path): Step => ["folder", path, ""]));
  if (!image) {
    steps.push(...folders.map((path) => bind(path, path)), ...links.map((link): Step => ["link", ...link]));
    steps.push(...rootOnly.map((path): Step => ["hide", path, ""]), ["link", "/var/tmp", "/tmp"]);
  }
  for (const path of sharesNetwork && !isRemote ? NAME_SERVICE : []) {
    const source = realPath(path);
    // On the host it may be a link into /run.
    if (source && image) steps.push(["copy", path, keeperPathOf(source, sources)]);
    else if (source && source !== path) steps.push(bind(source, source));
  }
  steps.push(temporaryBytes ? tmpfs("/tmp", temporaryBytes) : ["provide", "/tmp", "1777 0"]);
  if (image) steps.push(...imageSteps(image, setup));
  else steps.push(...["work", "home"].map((name): Step => ["provide", `${INSIDE.own}/${name}`, "755"]));
  if (setup.volumes?.length) steps.push(["provide", INSIDE.volumes, "755"]);
  if (!sharesNetwork) steps.push(["permit", "ports and pings", ""], ...nameFiles);
  steps.push(["mount", "/sys", ""], tmpfs("/dev/shm", SHARED_MEMORY_BYTES));
  // These are the host's own nodes, whose mode its root could change.
  if (isRemote || process.geteuid?.() === 0)
    steps.push(...DEVICES.map((name): Step => ["seal", `/dev/${name}`, "?"]));
  steps.push(["seal", "/dev", ""], ["seal", INSIDE.root, ""]);
  if (processors) steps.push(["cpus", String(processors[0]), String(processors[1])]);
  return steps;
}

/** What Docker adds to an image's files, and the folders to work in. */
function imageSteps(image: Image, { workdir, worker = image.user ?? "0" }: SandboxSetup): Step[] {
  const steps: Step[] = [
    ["fill", "/.dockerenv", ""],
    ["copy", "/etc/hostname", "/proc/sys/kernel/hostname"],
    ["link", "/etc/mtab", "/proc/mounts"],
    // Reins changes the work too, and may be another user.
    ["provide", `${INSIDE.own}/work`, `777 ${worker}`],
    ["provide", `${INSIDE.own}/home`, "777"],
  ];
  for (const path of [workdir, image.workdir]) if (path) steps.push(["provide", path, `755 ${worker}`]);
  return steps;
}

export function stageSteps(view: View, setup: SandboxSetup, sources: readonly Mount[]): Step[] {
  const steps: Step[] = [];
  const mounts = view.mounts.toSorted((a, b) => a.target.length - b.target.length);
  const system = setup.image ? [] : systemFolders().folders;
  // Hidden at the source, where no stage can have moved anything.
  for (const path of new Set(view.hidden?.flatMap((given) => realPath(given) ?? []))) {
    if (system.some((folder) => isWithin(path, folder))) steps.push(["hide", path, ""]);
    for (const source of new Set(mounts.map((mount) => mount.source))) {
      if (!isWithin(source, INSIDE.own) && isWithin(path, source))
        steps.push(["hide", keeperPathOf(source, sources) + restOf(path, source), ""]);
    }
  }
  const covered = placesInTemporary(setup.mounts);
  steps.push(...covered.map((path): Step => ["cover", path, ""]));
  if (mounts.some(({ target }) => isWithin(target, INSIDE.host))) steps.push(["cover", INSIDE.host, ""]);
  const user = setup.image && (view.user ?? setup.image.user);
  const outside = mounts.filter(({ source }) => !isWithin(source, INSIDE.own)).map(({ target }) => target);
  if (view.cwd !== (setup.workdir ?? setup.image?.workdir)) outside.push(view.cwd);
  if (user) for (const path of outside) steps.push(["reach", path, user]);
  for (const { source, target } of mounts) steps.push(["bind", target, keeperPathOf(source, sources)]);
  steps.push(["enter", view.cwd, ""]);
  if (!setup.image) steps.push(["seal", "/", ""]);
  for (const path of covered)
    if (!mounts.some(({ target }) => target === path)) steps.push(["seal", path, ""]);
  for (const path of view.distrusts?.shown ?? []) steps.push(["secret", path, "not"]);
  for (const path of view.distrusts?.secrets ?? []) steps.push(["secret", path, ""]);
  for (const path of view.distrusts?.folders ?? []) if (path !== "/") steps.push(["disarm", path, ""]);
  return steps;
}

/** Mounted in every stage, these cannot be renamed by one to put its own files in the way of another. */
function placesInTemporary(mounts: readonly Mount[]): string[] {
  const places = mounts.flatMap(({ source, target }) => {
    const isLoneFile = dirname(target) === "/tmp" && !statSync(source).isDirectory();
    return isLoneFile ? [] : (/^\/tmp\/[^/]+/.exec(target) ?? []);
  });
  return [...new Set(places)];
}
