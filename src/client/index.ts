export { RawJson } from "../json/raw-json.js";
export type { CancelResult, ControllerStatus } from "../rollout/claim.js";
export type { RolloutEvent } from "../rollout/event.js";
export type { Model, ProxyState } from "../rollout/model.js";
export type { Rollout, RolloutConfig, StatusPatch, TerminalPage } from "../rollout/rollout.js";
export type { State } from "../rollout/states.js";
export { type ConnectionOptions, GatewayError } from "./connection.js";
export { GatewayClient, type RolloutRequest } from "./gateway-client.js";
