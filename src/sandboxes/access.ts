// Turns what a user asked for into what of the host each side of a rollout sees.
import { readdirSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, isAbsolute, join, resolve } from "node:path";
import type { SandboxSettings } from "../recipe/sandbox-settings.js";
import {
  type Command,
  copiesOf,
  filesIn,
  isShell,
  pathsIn,
  programsIn,
  repositoriesAbove,
  wordsOf,
} from "./command-files.js";
import { sandboxesFolder } from "./folders.js";
import { imagesFolder } from "./images/cache.js";
import { holdsHome, installationOf, packagesAbove } from "./installations.js";
import { isWithin, type Mount, pathInside } from "./layout.js";
import { canMount, existing, mountFrom, mountsOf } from "./mounts.js";
import { PrivateFiles } from "./private-files.js";
import { realPath } from "./readable.js";
import { isSystemPath } from "./system-folders.js";

/** What a shell script most often goes on to run. */
const USUAL_INTERPRETERS = ["python3", "python", "node"];
/** Unlike /usr/src/app, these are nobody's project, and nothing would run without them. */
const SYSTEMS_OWN = /^(\/usr(\/local)?)?(\/(s?bin|lib\w*|share|etc|nix))?$/;

export interface Script extends Command {
  text: string;
  /** All that it names is kept from the agent, and not only its code. */
  isGrader: boolean;
}

export interface Needs extends Command {
  settings: SandboxSettings;
  command: readonly string[];
  /** Other commands that the agent is told to start. */
  companions?: readonly (readonly string[])[];
  /** A task's own solution sees all that the scripts do. */
  isTrusted?: boolean;
  scripts?: readonly Script[];
  /** Hidden from the agent, as with `--hide-path`. */
  answers?: readonly string[];
  /** Hidden from the scripts too. */
  records?: readonly string[];
  /** A folder of the host's for the agent to work in. */
  writable?: string;
  hasImage: boolean;
}

export interface VisiblePaths {
  mounts: Mount[];
  hidden: string[];
}

export interface Access {
  agent: VisiblePaths;
  scripts: VisiblePaths;
  /** What else the agent's folders must not show. */
  privateFiles: PrivateFiles;
  /** The same in the scripts' folders, which no other machine gets. */
  unsentFiles?: PrivateFiles;
  /** Where a command of the caller's starts. */
  cwd: string;
}

export function accessFor(needs: Needs): Access {
  const { settings, scripts = [], answers = [], records = [], hasImage } = needs;
  const folder = realPath(needs.folder) ?? needs.folder;
  const given = (settings.mount ?? []).map((text) => mountFrom(text, folder));
  const writable = needs.writable ? [realPath(needs.writable) ?? needs.writable] : [];
  const named = [...given.map(({ source }) => source), ...writable];
  const forAgent = pathsOfAgent({ ...needs, folder });
  const forScripts = scripts.flatMap((script) => pathsOfScript(script, hasImage));
  const hiddenFromAll = [
    sandboxesFolder(),
    imagesFolder(),
    resolve(folder, process.env.REINS_STATE || ".reins"),
    ...records,
    ...privateInHome(folder, [...forAgent, ...forScripts]),
  ];
  const ofScripts = {
    mounts: [...mountsOf([...forAgent, ...forScripts], hasImage), ...given],
    hidden: hiddenFromAll,
  };
  const cwd = canMount(folder) ? pathInside(folder) : "/tmp";
  const unsentFiles = new PrivateFiles(
    ofScripts.mounts.map(({ source }) => source),
    named,
  );
  if (needs.isTrusted)
    return { agent: ofScripts, scripts: ofScripts, privateFiles: new PrivateFiles(), unsentFiles, cwd };

  const wanted = [...needs.started, ...needs.imported].flatMap((path) => realPath(path) ?? []).concat(named);
  const graders = scripts
    .flatMap(ownFilesOf)
    .filter((path) => !wanted.some((other) => isWithin(other, path)));
  const asked = (settings.hide_path ?? []).map((path) => existing(resolve(folder, path), "--hide-path"));
  // The caller's folder may lie in a system folder, or in one that a program needs.
  const isCovered =
    canMount(folder) && !SYSTEMS_OWN.test(folder) && !named.some((it) => isWithin(folder, it));
  const isInside = (path: string): boolean => isCovered && isWithin(path, folder);
  const mounts = [
    ...mountsOf(
      forAgent.filter((path) => !isInside(path)),
      hasImage,
    ),
    ...mountsOf(forAgent.filter(isInside), true),
    ...given,
  ];
  const hidden = [
    ...hiddenFromAll,
    ...answers,
    ...asked,
    ...graders,
    ...graders.flatMap(copiesOf),
    ...new Set([...asked, ...graders].flatMap(repositoriesAbove)),
    ...(isCovered ? [folder] : []),
  ];
  const privateFiles = new PrivateFiles(
    [...mounts.map(({ source }) => source), ...writable],
    given.map(({ source }) => source),
  );
  return { agent: { mounts, hidden }, scripts: ofScripts, privateFiles, unsentFiles, cwd };
}

const installationsIn = (words: readonly string[], folder: string): string[] =>
  programsIn(words, folder).flatMap((program) => installationOf(program, folder));

/** The scripts that its command names, and what the host has installed to run them. */
function pathsOfAgent({ command, companions = [], started, folder, hasImage }: Needs): string[] {
  const [program = "", ...args] = command;
  const words = isShell(program, folder)
    ? [program, ...args.flatMap(wordsOf), ...USUAL_INTERPRETERS]
    : [program];
  const imports = process.env.PYTHONPATH?.split(":").filter(isAbsolute) ?? [];
  const installed = hasImage
    ? []
    : [...installationsIn([...words, ...companions.flatMap((each) => each.slice(0, 1))], folder), ...imports];
  const files = [
    ...filesIn([...command, ...words, ...companions.flat()], folder),
    ...started.filter((path) => !isSystemPath(path) || (folder !== "/" && isWithin(path, folder))),
  ];
  return [...installed, ...files, ...files.flatMap(packagesAbove)].filter(
    (path) => realPath(path) !== folder,
  );
}

function pathsOfScript({ text, folder }: Script, hasImage: boolean): string[] {
  return [
    folder,
    ...(hasImage ? [] : installationsIn([...wordsOf(text), ...USUAL_INTERPRETERS], folder)),
    ...filesIn(wordsOf(text), folder).flatMap((file) => [
      canMount(dirname(file)) && !holdsHome(dirname(file)) ? dirname(file) : file,
      ...packagesAbove(file),
    ]),
  ];
}

/** Without installed programs, such as a venv's, which the agent may run too. */
function ownFilesOf({ text, code, started, isGrader, ...script }: Script): string[] {
  const folder = realPath(script.folder) ?? script.folder;
  const words = wordsOf(text);
  const programs = programsIn(words, folder);
  const installed = installationsIn(words, folder).filter((path) => !programs.includes(path));
  return [...code, ...started, ...filesIn(words, folder), ...(isGrader ? pathsIn(words, folder) : [])]
    .flatMap((path) => realPath(path) ?? [])
    .filter(
      (path) =>
        !isSystemPath(path) || (!SYSTEMS_OWN.test(folder) && folder !== "/" && isWithin(path, folder)),
    )
    .filter((path) => !installed.some((other) => isWithin(path, other)));
}

/** For a run that is started in or above the home folder, where logins and keys lie in names with a dot. */
function privateInHome(folder: string, needed: readonly string[]): string[] {
  const home = realPath(homedir());
  if (!home || !isWithin(home, folder)) return [];
  const others = (path: string): string[] =>
    needed.includes(path)
      ? []
      : needed.some((it) => isWithin(it, path))
        ? readdirSync(path).flatMap((name) => others(join(path, name)))
        : [path];
  const names = readdirSync(home).filter((name) => name.startsWith(".") || home !== folder);
  return names.flatMap((name) => others(join(home, name)));
}
