import { once } from "node:events";
import { within } from "../../scope/deadline.js";
import { deferred } from "../../scope/deferred.js";
import { messageOf } from "../../scope/message.js";
import { InfrastructureError } from "../../scoring/infrastructure-error.js";
import type { Service } from "../blueprint.js";
import type { IsolatedSandbox } from "../isolated-sandbox.js";
import { type Failure, RunningService, type ServiceContext } from "./running-service.js";
import { type Dependencies, MAIN, type Volume } from "./service.js";

/** The services beside one sandbox. The workspace owns their sandboxes, and the scope their programs. */
export class Services {
  readonly #running = new Map<string, RunningService>();
  readonly #mainReady = deferred<void>();
  #allReady: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly main: IsolatedSandbox,
    private readonly context: ServiceContext,
  ) {}

  /** Resolves once those are ready that the main sandbox depends on, or all. It must itself be ready before that. */
  async start(which: "dependencies" | "all"): Promise<void> {
    if (which === "dependencies") return this.#begin();
    this.#mainReady.resolve();
    if (this.#running.size > 0) await this.#wait(this.#allReady);
  }

  async #begin(): Promise<void> {
    const plan = this.main.blueprint.services;
    if (!plan) return;
    const sandboxes = this.context.workspace.servicesOf(this.main);
    for (const [index, service] of plan.services.entries()) {
      const isExposed = (): boolean =>
        this.main.relay.hasMetMembers || this.#sharedWith(service).some(({ isWritable }) => isWritable);
      const sandbox = sandboxes[index] as IsolatedSandbox;
      this.#running.set(service.name, new RunningService(service, sandbox, this.context, isExposed));
    }
    this.#allReady = Promise.all(Array.from(this.#running.values(), (it) => this.#bringUp(it)));
    await this.#wait(Promise.race([this.#reach(plan.dependencies), this.#allReady]));
  }

  named(name: string): RunningService {
    const service = this.#running.get(name);
    if (!service) throw new Error(`there is no service ${name}`);
    return service;
  }

  /** Of those that are down now. */
  get failures(): Failure[] {
    return Array.from(this.#running.values(), ({ failure }) => failure ?? []).flat();
  }

  async #bringUp(running: RunningService): Promise<void> {
    const { service } = running;
    await this.#reach(service.dependencies);
    running.start();
    await running.reach("healthy");
    if (this.#sharedWith(service).length > 0 && !service.blueprint.image?.healthcheck) await running.settle();
    await running.reach("started");
  }

  #reach(dependencies: Dependencies): Promise<unknown> {
    const each = Object.entries(dependencies).map(([name, condition]) =>
      name === MAIN ? this.#mainReady.promise : this.named(name).reach(condition),
    );
    return Promise.all(each);
  }

  /** Of the main sandbox's volumes. */
  #sharedWith({ blueprint }: Service): Volume[] {
    const mains = this.main.blueprint.volumes ?? [];
    return mains.filter(({ name }) => blueprint.volumes?.some((volume) => volume.name === name));
  }

  async #wait(readiness: Promise<unknown>): Promise<void> {
    const { signal } = this.context;
    const timeoutMs = this.main.blueprint.services?.timeoutMs ?? 0;
    try {
      await within(
        timeoutMs,
        "Starting its services",
        Promise.race([readiness, signal.aborted || once(signal, "abort")]),
      );
    } catch (error) {
      if (!signal.aborted) throw new InfrastructureError("setup_failed", messageOf(error));
    }
    signal.throwIfAborted();
  }
}
