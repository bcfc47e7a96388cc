// A service is a program that runs beside the agent, in a sandbox of its own.

/** What the agent's own sandbox is called among the services. */
export const MAIN = "main";

/** How far a service must have come. One that has no healthcheck is healthy once it has started. */
export type Condition = "started" | "healthy" | "completed";

export type Dependencies = Readonly<Record<string, Condition>>;

export interface ServiceRules {
  name: string;
  dependencies: Dependencies;
  /** How often it is started again after a failure, and after a success. */
  restarts: { failed: number; succeeded: number };
  /** Its input stays open, as a shell needs. */
  keepsInput: boolean;
}

export interface Volume {
  /** The same in each sandbox that shares it. */
  name: string;
  target: string;
  isWritable: boolean;
  /** It begins as a copy of a path of this machine, as what the image has at its target, or else empty. */
  seed?: { path: string } | "image";
}
