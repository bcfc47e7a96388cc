export { RawJson } from "../json/raw-json.js";
export type { CancelResult, ControllerStatus } from "../schemas/claim.js";
export type { RolloutEvent } from "../schemas/event.js";
export type { Model, ProxyState } from "../schemas/model.js";
export type { Rollout, RolloutConfig, StatusPatch, TerminalPage } from "../schemas/rollout.js";
export type { State } from "../schemas/states.js";
export { type ConnectionOptions, GatewayError } from "./connection.js";
export { GatewayClient, type RolloutRequest } from "./gateway-client.js";
