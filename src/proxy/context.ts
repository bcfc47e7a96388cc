import type { Logger } from "pino";
import type { Store } from "../store/store.js";
import type { Controls } from "./controls.js";
import type { Gate } from "./gate.js";
import type { ServerHealths } from "./outages.js";
import type { Outbound } from "./outbound.js";
import type { ProxySettings } from "./settings.js";

/** What all the calls of one proxy share. */
export interface CallContext {
  store: Store;
  settings: ProxySettings;
  gate: Gate;
  outbound: Outbound;
  controls: Controls;
  healths: ServerHealths;
  log: Logger;
  /** Tells the user, unless that was done under the same key before. */
  tellOnce(key: string, message: string): void;
  /** Starts each `cache_salt`. Another trainer on the same servers counts its versions from 0 again. */
  saltPrefix: string;
  /** The gateway is stopping, so it is not the agent that cuts its calls off. */
  isClosing: boolean;
}
