import { Option } from "commander";

export interface GatewayFlags {
  url?: string;
  key?: string;
}

export const urlOption = (): Option => new Option("--url <url>", "a gateway's address").env("REINS_URL");

export const keyOption = (): Option =>
  new Option("--key <key>", "the gateway's key; the variable keeps it out of process lists").env("REINS_KEY");
