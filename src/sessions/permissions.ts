import type {
  PermissionOption,
  RequestPermissionRequest,
  RequestPermissionResponse,
} from "@agentclientprotocol/sdk";

export type PermissionPolicy = "allow" | "deny";

/** One of the request's options, or a policy that picks one. */
export type PermissionDecision = PermissionPolicy | PermissionOption;

/** `signal` aborts when the answer is no longer wanted. A handler that throws has denied. */
export type PermissionHandler = (
  request: RequestPermissionRequest,
  signal: AbortSignal,
) => PermissionDecision | Promise<PermissionDecision>;

/** A policy never makes an agent remember a choice where it can be made once. */
const KINDS = { allow: ["allow_once", "allow_always"], deny: ["reject_once", "reject_always"] };

const CANCELLED: RequestPermissionResponse = { outcome: { outcome: "cancelled" } };

/** An agent's requests for permission, and their answers. */
export class Permissions {
  readonly #pending = new Set<AbortController>();

  constructor(private readonly decider: PermissionPolicy | PermissionHandler = "deny") {}

  get isPending(): boolean {
    return this.#pending.size > 0;
  }

  /** `withdrawn` aborts if the turn is cancelled, or the agent takes its request back or goes away. */
  async answer(
    request: RequestPermissionRequest,
    ...withdrawn: AbortSignal[]
  ): Promise<RequestPermissionResponse> {
    if (withdrawn.some(({ aborted }) => aborted)) return CANCELLED;
    const question = new AbortController();
    const withdraw = (): void => question.abort();
    for (const signal of withdrawn) signal.addEventListener("abort", withdraw);
    this.#pending.add(question);
    try {
      const unwanted = new Promise<undefined>((resolve) =>
        question.signal.addEventListener("abort", () => resolve(undefined)),
      );
      const option = await Promise.race([unwanted, this.#choose(request, question.signal)]);
      return option ? { outcome: { outcome: "selected", optionId: option.optionId } } : CANCELLED;
    } finally {
      this.#pending.delete(question);
      for (const signal of withdrawn) signal.removeEventListener("abort", withdraw);
    }
  }

  async #choose(
    request: RequestPermissionRequest,
    signal: AbortSignal,
  ): Promise<PermissionOption | undefined> {
    const { decider } = this;
    const ask = async (): Promise<PermissionDecision> =>
      typeof decider === "function" ? decider(request, signal) : decider;
    const decision = await ask().catch((): PermissionDecision => "deny");
    const chosen =
      typeof decision === "object" && request.options.find(({ optionId }) => optionId === decision?.optionId);
    if (chosen) return chosen;
    const kinds = KINDS[decision === "allow" ? "allow" : "deny"];
    return kinds.flatMap((kind) => request.options.filter((option) => option.kind === kind))[0];
  }
}
