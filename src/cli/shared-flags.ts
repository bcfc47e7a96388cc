import { Option } from "commander";

export interface GatewayFlags {
  url?: string;
  key?: string;
}

export const urlOption = (): Option => new Option("--url <url>", "a gateway's address").env("REINS_URL");

export const keyOption = (what = "the gateway's key"): Option =>
  new Option("--key <key>", `${what}; the variable keeps it out of process lists`).env("REINS_KEY");

export const stateOption = (): Option =>
  new Option("--state <folder>", "where rollouts, results and logs are kept")
    .env("REINS_STATE")
    .default(".reins");
