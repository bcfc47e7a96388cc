// What of the host a program needs, so that one from a venv, conda or nvm runs in a sandbox as it does outside.
import { existsSync, readlinkSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { attempt } from "../scope/attempt.js";
import { isWithin } from "./layout.js";
import { headOf, namesIn, realPath, textOf } from "./readable.js";
import { findProgram } from "./tool.js";

/** A folder with one of these was made for its programs alone. Another, such as ~/.local, also holds the user's files. */
const INSTALLATION_MARKS = ["pyvenv.cfg", "conda-meta", "include/node", "shims", "Cellar"];
const PROGRAM_FOLDERS = ["bin", "lib", "lib64", "libexec", "include"];
const STEPS_MAX = 40;

/** The interpreter that a script names, and its arguments. `env` is looked through. */
export function interpreterOf(file: string): string[] | undefined {
  const words = /^#!(.+)/.exec(headOf(file))?.[1]?.trim().split(/\s+/);
  if (basename(words?.[0] ?? "") !== "env") return words;
  return words?.slice(words.findIndex((word, at) => at > 0 && !/^-|=/.test(word)));
}

/** The files and folders that must be seen at their own paths for a program to run. `folder` is the caller's. */
export function installationOf(program: string, folder: string): string[] {
  const needed = new Set<string>();
  const files = new Set([program]);
  for (const file of files) {
    if (files.size > STEPS_MAX) break;
    const places = placesOf(file, realPath(folder) ?? folder);
    for (const place of places) needed.add(place);
    const link = attempt(() => readlinkSync(file));
    const [interpreter] = link ? [] : (interpreterOf(file) ?? []);
    const next = [
      link && resolve(realPath(dirname(file)) ?? "", link),
      interpreter && findProgram(interpreter),
      baseInterpreterOf(dirname(dirname(file))),
      !link && realPath(file),
    ];
    for (const path of next) if (path) files.add(path);
  }
  return [...needed];
}

function placesOf(file: string, caller: string): string[] {
  const [packages] = /^.*?\/node_modules(?=\/)/.exec(file) ?? [];
  if (packages) return [packages];
  if (!["bin", "sbin", "shims"].includes(basename(dirname(file)))) return [file];
  const prefix = dirname(dirname(file));
  if (!holdsHome(prefix) && isInstallation(prefix)) {
    const parts = prefix === caller ? [...PROGRAM_FOLDERS, ...INSTALLATION_MARKS] : ["."];
    const editable = editablePackagesOf(prefix).filter((path) => realPath(path) !== caller);
    return [...parts.map((name) => join(prefix, name)), ...editable];
  }
  // A project's own bin and lib are no installation.
  if (prefix === caller) return [file];
  const folders = holdsHome(prefix) ? [] : PROGRAM_FOLDERS.map((name) => join(prefix, name));
  return [dirname(file), ...folders.filter((folder) => existsSync(folder))];
}

export const isInstallation = (folder: string): boolean =>
  INSTALLATION_MARKS.some((mark) => existsSync(join(folder, mark)));

export const holdsHome = (folder: string): boolean =>
  isWithin(realPath(homedir()) ?? "/root", realPath(folder) ?? folder);

export function baseInterpreterOf(venv: string): string | undefined {
  const folder = /^home *= *(.+)/m.exec(textOf(join(venv, "pyvenv.cfg")))?.[1];
  return folder && findProgram("python3", ".", folder.trim());
}

/** `pip install -e` leaves a package where it is, and writes down its path. */
export function editablePackagesOf(prefix: string): string[] {
  const sites = namesIn(join(prefix, "lib")).flatMap((name) =>
    name.startsWith("python") ? [join(prefix, "lib", name, "site-packages")] : [],
  );
  const notes = sites.flatMap((site) =>
    namesIn(site).flatMap((name) =>
      /\.pth$|^__editable__.*\.py$/.test(name) ? [textOf(join(site, name))] : [],
    ),
  );
  const paths = notes.flatMap((text) => [
    ...(text.match(/^\/.+/gm) ?? []),
    ...(/^MAPPING\b.*/m.exec(text)?.[0].match(/(?<=')\/[^']+/g) ?? []),
  ]);
  return paths.filter((path) => existsSync(path) && !holdsHome(path));
}

/** The node_modules folders in which a script's imports are found. */
export function packagesAbove(file: string): string[] {
  if (!/\.[cm]?[jt]s$/.test(file)) return [];
  const found = [join(dirname(file), "package.json")];
  for (let folder = dirname(file); folder !== dirname(folder); folder = dirname(folder))
    found.push(join(folder, "node_modules"));
  return found.filter((path) => existsSync(path));
}
