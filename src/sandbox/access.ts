// Turns what a user asked for into what of the host each side of a rollout sees.
import { readdirSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { BadInputError } from "../rollout/bad-input.js";
import type { SandboxSettings } from "../rollout/sandbox-settings.js";
import { sandboxesFolder } from "./folders.js";
import { imagesFolder } from "./images/cache.js";
import { holdsHome, installationOf, interpreterOf, packagesAbove } from "./installations.js";
import { INSIDE, isWithin, type Mount } from "./layout.js";
import { attempt, isSystemPath, realPath } from "./system-folders.js";
import { findProgram } from "./tool.js";

/** A sandbox has its own of each. */
const OWN_PLACES = ["/proc", "/dev", "/sys", INSIDE.root];
const SHELLS = /^(env|(ba|da|z|a)?sh)$/;
/** What a shell script most often goes on to run. */
const USUAL_INTERPRETERS = ["python3", "python", "node"];

export interface Needs {
  settings: SandboxSettings;
  /** The caller's directory. */
  folder: string;
  command: readonly string[];
  /** Other commands that the agent is told to start. */
  companions?: readonly (readonly string[])[];
  /** Otherwise it sees only the files there that its command names. */
  agentSeesFolder: boolean;
  scripts?: readonly { text: string; folder: string }[];
  /** Hidden from the agent, as with `--hide-path`. */
  answers?: readonly string[];
  /** Hidden from the scripts too. */
  records?: readonly string[];
  hasImage: boolean;
}

export interface VisiblePaths {
  mounts: Mount[];
  hidden: string[];
}

export interface Access {
  agent: VisiblePaths;
  scripts: VisiblePaths;
  /** Where the scripts see what the agent does not. */
  secrets: string[];
  /** Where a command of the caller's starts. */
  cwd: string;
}

export function accessFor(needs: Needs): Access {
  const { settings, command, companions = [], scripts = [], answers = [], records = [], hasImage } = needs;
  const folder = realPath(needs.folder) ?? needs.folder;
  const given = (settings.mount ?? []).map((text) => mountFrom(text, folder));
  const here = canMount(folder) ? [folder] : [];
  const programs = (words: readonly string[], from = folder): string[] =>
    hasImage ? [] : programsIn(words, from).flatMap(installationOf);
  const [program = "", ...args] = command;
  const agentWords = isShell(program, folder)
    ? [program, ...args.flatMap(wordsOf), ...USUAL_INTERPRETERS]
    : [program];
  const imports =
    process.env.PYTHONPATH?.split(":").filter((path) => isAbsolute(path) && path !== folder) ?? [];

  const forAgent = [
    ...(needs.agentSeesFolder ? here : []),
    ...programs([...agentWords, ...companions.flatMap((words) => words.slice(0, 1))]),
    ...(hasImage ? [] : imports),
    ...filesIn([...command, ...agentWords, ...companions.flat()], folder).flatMap((file) => [
      file,
      ...packagesAbove(file),
    ]),
  ];
  const forScripts = scripts.flatMap((script) => [
    script.folder,
    ...programs([...wordsOf(script.text), ...USUAL_INTERPRETERS], script.folder),
    ...filesIn(wordsOf(script.text), script.folder).flatMap((file) => [
      canMount(dirname(file)) && !holdsHome(dirname(file)) ? dirname(file) : file,
      ...packagesAbove(file),
    ]),
  ]);
  const agentMounts = [...mountsOf(forAgent, hasImage), ...given];
  const scriptMounts = [...mountsOf([...forAgent, ...forScripts], hasImage), ...given];

  const hiddenFromAll = [
    sandboxesFolder(),
    imagesFolder(),
    resolve(folder, process.env.REINS_STATE || ".reins"),
    ...records,
    ...privateInHome(folder, [...forAgent, ...forScripts]),
  ];
  const hiddenPaths = (settings.hide_path ?? []).map((path) =>
    existing(resolve(folder, path), "--hide-path"),
  );
  const isFolderInSight = needs.agentSeesFolder || !isSystemPath(folder) || hasImage;
  const fromAgent = [
    ...hiddenPaths,
    ...answers.flatMap((path) => realPath(path) ?? []),
    ...(isFolderInSight ? [] : here),
  ];
  const insidePathsOf = (path: string): string[] =>
    given.flatMap(({ source, target }) =>
      isWithin(path, source) ? [target + path.slice(source.length)] : [],
    );
  return {
    agent: {
      mounts: isFolderInSight ? agentMounts : [...mountsOf(forAgent, true), ...given],
      hidden: [...hiddenFromAll, ...fromAgent],
    },
    scripts: { mounts: scriptMounts, hidden: hiddenFromAll },
    secrets: [
      ...fromAgent.flatMap((path) => [path, ...insidePathsOf(path)]),
      ...scriptMounts
        .map(({ target }) => target)
        .filter((path) => !agentMounts.some(({ target }) => target === path)),
    ],
    cwd: here[0] ?? "/tmp",
  };
}

/** A whole root or /tmp would take the place of the sandbox's own. */
const canMount = (path: string): boolean =>
  path !== "/" && path !== "/tmp" && !OWN_PLACES.some((place) => isWithin(path, place));

function existing(path: string, flag: string): string {
  const real = realPath(path);
  if (!real) throw new BadInputError(`${flag} names ${path}, which does not exist. Nothing was run.`);
  return real;
}

function mountFrom(text: string, folder: string): Mount {
  const [, path = text, inside] = /^(.+?):(\/.*)$/.exec(text) ?? [];
  const target = resolve(folder, inside ?? path);
  if (!canMount(target))
    throw new BadInputError(
      `--mount ${text}: a sandbox has its own ${target}. Name another place, as in ${path}:/mnt/data.`,
    );
  return { source: existing(resolve(folder, path), "--mount"), target };
}

/** Each path where it is spelled and where it really is, without those that another one already shows. */
export function mountsOf(paths: readonly string[], hasImage: boolean): Mount[] {
  const targets = [
    ...new Set(paths.flatMap((path) => (realPath(path) ? [path, realPath(path) as string] : []))),
  ].filter((path) => canMount(path) && (hasImage || !isSystemPath(path)));
  return targets
    .filter((path) => !targets.some((other) => other !== path && isWithin(path, other)))
    .map((target) => ({ source: realPath(target) as string, target }));
}

const wordsOf = (script: string): string[] =>
  Array.from(
    script.matchAll(/"([^"$]+)"|'([^']+)'|[^\s;&|<>()"'`]+/g),
    ([word, a, b]) => a ?? b ?? word,
  ).slice(0, 500);

function isShell(program: string, folder: string): boolean {
  const [interpreter = program] = interpreterOf(findProgram(program, folder) ?? "") ?? [];
  return SHELLS.test(basename(interpreter));
}

const programsIn = (words: readonly string[], folder: string): string[] =>
  [...new Set(words)].flatMap((word) => findProgram(word, folder) ?? []);

/** The scripts and programs that a command names, other than the system's. A data file takes `--mount`. */
function filesIn(words: readonly string[], folder: string): string[] {
  return words.flatMap((word) => {
    const path = resolve(folder, word);
    const isCode =
      /\.([cm]?[jt]s|py|sh|bash|rb|pl|jar)$/.test(word) || (word.includes("/") && findProgram(path));
    const isOwn = !isSystemPath(path) || (folder !== "/" && isWithin(path, folder));
    return isCode && isOwn && attempt(() => statSync(path).isFile()) ? [path] : [];
  });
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
