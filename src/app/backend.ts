import type { Inspection } from "../schemas/inspection.js";
import type { RunService } from "../schemas/run-service.js";

/** Where a run is kept: a state folder that this process works on, or a gateway. */
export interface Backend {
  runs: RunService;
  inspection: Inspection;
  /** Present if this process runs the rollouts. */
  work?(runName: string): Promise<Worker>;
  /** How many it runs at once. */
  slots?: number;
  close(): Promise<void>;
}

export interface Worker {
  /** Resolves with the error that made it stop taking work, such as a full disk. */
  halted: Promise<unknown>;
  /** Stops what is running, and reports it. Rejects if cleanup is not confirmed. */
  stop(force?: AbortSignal): Promise<void>;
}

export async function gatewayBackend(
  url: string,
  key: string | undefined,
  onTrouble: (message: string) => void,
): Promise<Backend> {
  const { Connection } = await import("../client/connection.js");
  const { inspectionThrough } = await import("../client/inspection-client.js");
  const { runsThrough } = await import("../client/runs-client.js");
  const connection = new Connection({ url, key });
  return {
    runs: runsThrough(connection, onTrouble),
    inspection: inspectionThrough(connection),
    close: () => connection.close(),
  };
}
