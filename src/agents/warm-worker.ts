import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { basename } from "node:path";
import { BadInputError } from "../errors/bad-input.js";
import type { Environment } from "../sandboxes/variables.js";
import type { Scope } from "../scope/scope.js";
import { requireKeeper } from "../tree/keeper.js";
import type { Link } from "../tree/link.js";
import { newMarkerIn } from "../tree/markers.js";
import { packageFile } from "../tree/package-files.js";
import { spawn } from "../tree/spawn.js";
import type { Tree } from "../tree/tree.js";
import type { Agent } from "./agent.js";

const PYTHON_NAME = /^python[\d.]*t?$/;
const IMPORTS_MS_MAX = 10 * 60_000;
const OUTPUT_KEPT_LENGTH = 64 * 1024;
/** A client that an import made with one of these would bypass the proxy. */
const MODEL_ADDRESS_NAME = /^(OPENAI|ANTHROPIC|GOOGLE_GEMINI)_(BASE_URL|API_BASE)$/;
/** It fills the address, because versions of Node differ on whether they pad a shorter one. */
const NAME_LENGTH = 107;

/** A command of Python's, cut where the interpreter's own options end. */
export interface PythonCommand {
  interpreter: readonly string[];
  /** A script, `-c` or `-m`. */
  start: string;
}

export function pythonCommandIn(command: readonly string[]): PythonCommand | undefined {
  if (!PYTHON_NAME.test(basename(command[0] ?? ""))) return undefined;
  let end = 1;
  while (/^-([uBEIOsSqbP]+|[XW].*)$/.test(command[end] ?? ""))
    end += /^-[XW]$/.test(command[end] ?? "") ? 2 : 1;
  const start = command[end] ?? "-";
  return /^(-[cm]$|[^-])/.test(start) ? { interpreter: command.slice(0, end), start } : undefined;
}

export interface Preload extends PythonCommand {
  modules: readonly string[];
  cwd: string | undefined;
  /** Those that are the same for every rollout. */
  variables: Environment;
}

interface Worker {
  tree: Tree;
  address: string;
  marker: string;
  /** Variables that an import looked for, and did not find. */
  missed: readonly string[];
}

export function requireForks(): void {
  if (process.platform !== "linux")
    throw new BadInputError("--preload needs Linux, where a fork of a running program is safe to own.");
}

/** One interpreter that has imported the modules, and forks each agent. It is replaced if it dies. */
export class WarmWorker {
  #current: Promise<Worker> | undefined;

  constructor(
    private readonly preload: Preload,
    private readonly env: Environment,
    private readonly scope: Scope,
  ) {}

  /** The same agent, with its tree forked from the worker. */
  warm(agent: Agent): Agent {
    return (stage) =>
      agent({
        ...stage,
        spawn: async (command, args, options = {}) => {
          const { address, marker, missed } = await unlessAborted(this.#worker(), options.signal);
          const stale = missed.find((name) => name in stage.env);
          if (stale)
            throw new Error(
              `a preloaded module read ${stale} as it was imported, but each rollout has its own. Preload only the libraries that this module imports`,
            );
          return stage.spawn(command, args, { ...options, inside: { link: () => linkTo(address), marker } });
        },
      });
  }

  #worker(): Promise<Worker> {
    if (this.#current) return this.#current;
    const forget = (): void => {
      this.#current = undefined;
    };
    this.#current = this.#start();
    this.#current.then(({ tree }) => tree.exited).then(forget, forget);
    return this.#current;
  }

  async #start(): Promise<Worker> {
    const { interpreter, start, modules, cwd, variables } = this.preload;
    const [python = "", ...options] = interpreter;
    const name = randomBytes(NAME_LENGTH).toString("hex").slice(0, NAME_LENGTH);
    const { path: keeper } = await requireKeeper();
    const settings = { name, keeper, modules, start, owner: process.pid, skipped: interpreter.length };
    const inherited = Object.entries(this.env).filter(([each]) => !MODEL_ADDRESS_NAME.test(each));
    const marker = newMarkerIn(tmpdir());
    const tree = await this.scope.start((signal) =>
      spawn(python, [...options, packageFile("python/warm_worker.py"), JSON.stringify(settings)], {
        ...{ cwd, signal, marker },
        env: { ...Object.fromEntries(inherited), ...variables },
        stdio: ["ignore", "pipe", "pipe"],
        timeoutMs: IMPORTS_MS_MAX,
        // The agents that it forked are in its tree, and must outlive it if it dies.
        keepDescendants: true,
      }),
    );
    const missed = await readiness(tree, modules);
    tree.setDeadline(0);
    return { tree, marker, missed, address: `\0${name}` };
  }
}

function readiness(tree: Tree, modules: readonly string[]): Promise<string[]> {
  return new Promise((resolve, reject) => {
    let [said, complaint] = ["", ""];
    tree.stdout?.setEncoding("utf8").on("data", (text: string) => {
      said = (said + text).slice(-OUTPUT_KEPT_LENGTH);
      const [, missed] = /\0ready (.*)\n/.exec(said) ?? [];
      if (missed) resolve(JSON.parse(missed));
    });
    tree.stderr?.setEncoding("utf8").on("data", (text: string) => {
      complaint = (complaint + text).slice(-OUTPUT_KEPT_LENGTH);
    });
    void tree.exited.then(async () => {
      if (said.includes("\0ready ")) return;
      const { cause } = await tree.stop().catch(() => tree.done);
      const why = cause === "timeout" ? "it took too long" : complaint.trim().split("\n").at(-1) || cause;
      reject(new Error(`cannot preload ${modules.join(", ")}: ${why}`));
    });
  });
}

async function linkTo(address: string): Promise<Link> {
  const control = connect(address);
  await once(control, "connect");
  // The guard kills a keeper whose owner has hung up its own half.
  const abandon = (): void => void control.end();
  return { keeper: await requireKeeper(), control, isReusable: false, pipes: [], abandon, kill() {} };
}

function unlessAborted<Value>(work: Promise<Value>, signal: AbortSignal | undefined): Promise<Value> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal?.reason);
    signal?.throwIfAborted();
    signal?.addEventListener("abort", abort);
    work.then(resolve, reject).finally(() => signal?.removeEventListener("abort", abort));
  });
}
