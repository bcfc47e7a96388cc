import { INSIDE } from "../layout.js";
import { realPath, textOf } from "../readable.js";
import type { Step } from "../steps.js";
import type { Network } from "./network.js";
import type { Relay } from "./relay.js";
import { NAME_SERVER } from "./subnet.js";

let loopbackLines: string[][] | undefined;

/** Any other name must come to the relay as a name, since that is what `--network` lists. */
function machineHostsFor(network: Network): string {
  loopbackLines ??= textOf("/etc/hosts")
    .split("\n")
    .map((line) => line.replace(/#.*/, "").trim().split(/\s+/))
    .filter(([address = ""]) => /^(127\.|::1$)/.test(address));
  const isOwn = (name: string): boolean => name === "localhost" || !network.lists(name.toLowerCase());
  return [["127.0.0.1", "localhost"], ...loopbackLines]
    .map(([address, ...names]) => `${address} ${names.filter(isOwn).join(" ")}\n`)
    .join("");
}

function imageHostsFor({ address, membership }: Relay): string {
  const extra = Object.entries(membership?.extraHosts ?? {}).map(
    ([name, it]) => `${it.replace(/[[\]]/g, "")} ${name}\n`,
  );
  const own = membership ? `${address} ${membership.hostname}\n` : "";
  return `127.0.0.1 localhost\n::1 localhost\n${extra.join("")}${own}`;
}

/** The steps that make a sandbox's programs ask the relay for names. */
export function nameFileSteps(hasImage: boolean, relay: Relay): Step[] {
  const resolver = `nameserver ${NAME_SERVER}\n`;
  if (hasImage)
    return [
      ["fill", "/etc/resolv.conf", resolver],
      ["fill", "/etc/hosts", imageHostsFor(relay)],
    ];
  const files = { "resolv.conf": resolver, hosts: machineHostsFor(relay.network) };
  return Object.entries(files).flatMap(([name, text]): Step[] => {
    // It may be a link into /run.
    const [source, target] = [`${INSIDE.private}/${name}`, realPath(`/etc/${name}`)];
    return target
      ? [
          ["fill", source, text],
          ["bind", target, source],
          ["seal", target, ""],
        ]
      : [];
  });
}
