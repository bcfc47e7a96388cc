// An agent of the host's, run in an image that may have another C library, an older one or none.
import { readdirSync, readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { SpawnError } from "../tree/errors.js";
import type { spawn } from "../tree/spawn.js";
import { type Archive, fileOf, folderOf } from "./archive.js";
import type { Image } from "./engine.js";
import { baseInterpreterOf, editablePackagesOf, installationOf, interpreterOf } from "./installations.js";
import { HOMES, INSIDE, isWithin, type Mount } from "./layout.js";
import { mountsOf } from "./mounts.js";
import { headOf, namesIn, realPath } from "./readable.js";
import type { Launcher } from "./sandbox.js";
import type { View } from "./steps.js";
import { isSystemPath, systemFolders } from "./system-folders.js";
import { findProgram, runTool } from "./tool.js";

const LOADER = /\/[\w./-]*\/ld-(linux|musl)[\w.-]*\.so\.\d/;

/** Those that a compiled module of Python's or Node's may take for granted. */
const USUAL_LIBRARY = /^lib(stdc\+\+|gcc_s|z|m|pthread|dl|rt|util|resolv|nss_dns|nss_files)\.so\.\d+$/;

/** The host's system folders and homes are kept out of the way of the image's, which may be closed to its user. */
const pathInImage = (path: string): string =>
  isSystemPath(path) || HOMES.some((folder) => isWithin(path, folder)) ? INSIDE.host + path : path;

interface Executable {
  /** As it was found, which tells Python of its venv. */
  spelled: string;
  real: string;
  /** What comes before the command's own arguments: a script, if this is its interpreter. */
  args: string[];
  loader?: string;
  libraries: string[];
  libraryFolders: string[];
}

interface AgentHost {
  launcher(view: View): Launcher;
  newFolder(files: Archive): Promise<string>;
}

/** How the executable gets its libraries in one image. */
type Linking = "image's" | "host's, in their usual place" | "host's, through its loader";

export class MountedAgent {
  readonly #linkings = new WeakMap<Image, Promise<Linking>>();

  private constructor(
    private readonly program: string,
    /** A bare name, or a shell script, is the image's to run if it can. */
    private readonly prefersImage: boolean,
    private readonly executable: Executable,
    private readonly own: Mount[],
    /** Its command's file, and the packages beside that. */
    private readonly files: string[],
    /** It is neither one of the system's programs nor an interpreter that images have, so another machine needs it. */
    readonly isWorthLending: boolean,
  ) {}

  /** Undefined if the host has no such program either. */
  static async find(program: string, folder: string): Promise<MountedAgent | undefined> {
    const file = findProgram(program, folder);
    if (!file) return undefined;
    const [interpreter, ...flags] = isShim(file) ? [] : (interpreterOf(file) ?? []);
    const found = interpreter ? findProgram(interpreter) : file;
    if (!found) return undefined;
    const ask = [found, "-c", "import sys; print(sys.executable)"];
    const spelled = isShim(found) ? (await runTool(ask, { cwd: folder })).trim() : found;
    const real = realPath(spelled) ?? spelled;
    const loader = LOADER.exec(headOf(real))?.[0];
    const libraries = loader ? await librariesOf(real, loader) : [];
    const libraryFolders = [...new Set(libraries.map(dirname))];
    const args = interpreter ? [...flags, pathInImage(realPath(file) ?? file)] : [];
    const needed = [file, spelled].flatMap((path) => installationOf(path, folder));
    const installed = needed.filter((path) => !isSystemPath(path));
    const packages = needed.filter((path) => isSystemPath(path) && basename(path) === "node_modules");
    const system = systemFolders().folders.filter((path) => path !== "/etc");
    const moved = [...mountsOf(installed, false), ...system.map((source) => ({ source, target: source }))];
    // Python finds these by paths that are written down.
    const editable = mountsOf(editablePackagesOf(dirname(dirname(spelled))), false);
    const own = [
      ...moved.map(({ source, target }) => ({ source, target: pathInImage(target) })),
      ...editable.filter(({ target }) => target !== pathInImage(target) && installed.includes(target)),
    ];
    const prefersImage = !program.includes("/") || isSystemPath(file) || /sh$/.test(interpreter ?? "");
    const isUsual = isPython(file) || basename(file) === "node";
    const isWorthLending = isUsual ? !prefersImage : packages.length > 0 || !/^\/(usr\/)?s?bin\//.test(file);
    const executable = { spelled, real, args, loader, libraries, libraryFolders };
    return new MountedAgent(program, prefersImage, executable, own, [file, ...packages], isWorthLending);
  }

  /** All that it may need. */
  get mounts(): Mount[] {
    return [...this.own, ...this.#usualPlaces()];
  }

  /** What it needs of the system's folders, for a sandbox that cannot mount them whole. */
  async systemFiles(): Promise<string[]> {
    const { spelled, real, loader, libraries, libraryFolders } = this.executable;
    const paths = [...this.files, real, ...libraries, ...(loader ? [loader] : [])];
    for (const folder of libraryFolders)
      paths.push(
        ...readdirSync(folder).flatMap((name) => (USUAL_LIBRARY.test(name) ? join(folder, name) : [])),
      );
    if (loader && isPython(real)) {
      const standard = (
        await runTool([spelled, "-c", "import sysconfig; print(sysconfig.get_path('stdlib'))"])
      ).trim();
      const modules = join(standard, "lib-dynload");
      paths.push(standard);
      for (const name of namesIn(modules))
        paths.push(...(await librariesOf(join(modules, name), loader).catch(() => [])));
    }
    // A library is found by the name of a link to it.
    const both = (path: string): string[] => [
      join(realPath(dirname(path)) ?? "", basename(path)),
      realPath(path) ?? path,
    ];
    return [...new Set(paths.filter(realPath).flatMap(both))].filter(isSystemPath);
  }

  /** Starts everything else as the view has it. */
  launcher(sandbox: AgentHost, image: Image, view: View): Launcher {
    const plain = sandbox.launcher(view);
    const start: typeof spawn = async (command, args = [], options) => {
      if (command !== this.program) return plain.spawn(command, args, options);
      try {
        if (this.prefersImage) return await plain.spawn(command, args, options);
      } catch (error) {
        if (!(error instanceof SpawnError && error.step === "command" && error.code === "ENOENT"))
          throw error;
      }
      const mounts = [...view.mounts, ...this.own, ...(await this.#venvSettings(sandbox))];
      const launcherWith = (more: Mount[]): Launcher =>
        sandbox.launcher({ ...view, mounts: [...mounts, ...more] });
      const linking = await this.#linkingIn(image, launcherWith);
      const [first = "", ...rest] = this.#command(linking);
      const more = linking === "host's, in their usual place" ? this.#usualPlaces() : [];
      return launcherWith(more).spawn(first, [...rest, ...args], options);
    };
    return { ...plain, spawn: start };
  }

  #command(linking: Linking): string[] {
    const { spelled, real, args, loader = "", libraryFolders } = this.executable;
    if (linking !== "host's, through its loader") return [pathInImage(real), ...args];
    const inHost = (path: string): string => pathInImage(realPath(path) ?? path);
    const name = isSystemPath(spelled) ? [] : ["--argv0", pathInImage(spelled)];
    return [
      inHost(loader),
      "--library-path",
      libraryFolders.map(inHost).join(":"),
      ...name,
      pathInImage(real),
      ...args,
    ];
  }

  /** Through the loader is the last resort, since a program then cannot find or start itself. */
  #linkingIn(image: Image, launcherWith: (mounts: Mount[]) => Launcher): Promise<Linking> {
    const { loader, real } = this.executable;
    const probe = async (): Promise<Linking> => {
      if (!loader) return "image's";
      // Its modules load more libraries than it is seen to need.
      if (isPython(real)) return "host's, through its loader";
      return runTool([loader, "--list", pathInImage(real)], { spawn: launcherWith([]).spawn }).then(
        () => "image's",
        (error) => (error.code === "ENOENT" ? "host's, in their usual place" : "host's, through its loader"),
      );
    };
    const linking = this.#linkings.get(image) ?? probe();
    this.#linkings.set(image, linking);
    return linking;
  }

  /** An image without this loader has no use for these paths. */
  #usualPlaces(): Mount[] {
    const { loader, libraryFolders } = this.executable;
    const paths = loader ? [loader, ...libraryFolders.filter(isSystemPath)] : [];
    return paths.map((target) => ({ source: realPath(target) ?? target, target }));
  }

  /** A venv names the folder of its Python, which may have moved. */
  async #venvSettings(sandbox: AgentHost): Promise<Mount[]> {
    const venv = dirname(dirname(this.executable.spelled));
    const base = baseInterpreterOf(venv);
    if (!base || base === pathInImage(base)) return [];
    const file = join(venv, "pyvenv.cfg");
    const home = `home = ${pathInImage(dirname(base))}`;
    const settings = fileOf(readFileSync(file, "utf8").replace(/^home *=.*/m, () => home));
    const source = `${await sandbox.newFolder(folderOf([["pyvenv.cfg", settings]]))}/pyvenv.cfg`;
    return [{ source, target: pathInImage(file) }];
  }
}

async function librariesOf(file: string, loader: string): Promise<string[]> {
  return (await runTool([loader, "--list", file])).match(/(?<==> )\/\S+/g) ?? [];
}

const isPython = (file: string): boolean => /^python[\d.]*$/.test(basename(file));

/** pyenv's and its like are shell scripts that choose a Python. */
const isShim = (file: string): boolean => isPython(file) && interpreterOf(file) !== undefined;
