import { readFileSync } from "node:fs";
import { INSIDE } from "../layout.js";
import type { Step } from "../steps.js";
import { attempt, realPath } from "../system-folders.js";
import type { Network } from "./network.js";
import { NAME_SERVER } from "./subnet.js";

let loopbackLines: string[][] | undefined;

/** Any other name must come to the relay as a name, since that is what `--network` lists. */
function machineHostsFor(network: Network): string {
  loopbackLines ??= (attempt(() => readFileSync("/etc/hosts", "utf8")) ?? "")
    .split("\n")
    .map((line) => line.replace(/#.*/, "").trim().split(/\s+/))
    .filter(([address = ""]) => /^(127\.|::1$)/.test(address));
  const isOwn = (name: string): boolean => name === "localhost" || !network.lists(name.toLowerCase());
  return [["127.0.0.1", "localhost"], ...loopbackLines]
    .map(([address, ...names]) => `${address} ${names.filter(isOwn).join(" ")}\n`)
    .join("");
}

/** The steps that make a sandbox's programs ask the relay for names. */
export function nameFileSteps(hasImage: boolean, network: Network): Step[] {
  const resolver = `nameserver ${NAME_SERVER}\n`;
  if (hasImage) return [["fill", "/etc/resolv.conf", resolver]];
  const files = { "resolv.conf": resolver, hosts: machineHostsFor(network) };
  return Object.entries(files).flatMap(([name, text]): Step[] => {
    // It may be a link into /run.
    const [source, target] = [`${INSIDE.own}/${name}`, realPath(`/etc/${name}`)];
    return target
      ? [
          ["fill", source, text],
          ["bind", target, source],
          ["seal", target, ""],
        ]
      : [];
  });
}
