import { Channel } from "./channel.js";
import { requireKeeper } from "./keeper.js";
import { canUseServer, openLink } from "./link.js";
import type { Stdio } from "./stdio.js";

const SPARE_MS = 100;

/** Forked keepers whose trees are empty. Each takes another if one comes soon, which saves forking one. */
const spares = new Map<Channel, NodeJS.Timeout>();

export async function takeKeeper(stdio: readonly Stdio[]): Promise<Channel> {
  const keeper = await requireKeeper();
  for (const [channel, expiry] of canUseServer(stdio) ? spares : []) {
    if (channel.link.keeper !== keeper || !channel.isSound) continue;
    spares.delete(channel);
    clearTimeout(expiry);
    channel.link.control.ref?.();
    return channel;
  }
  return new Channel(await openLink(stdio));
}

/** Only for a keeper that has confirmed its tree empty. */
export function releaseKeeper(channel: Channel): void {
  const { isReusable, control } = channel.link;
  const dismiss = (): void => {
    spares.delete(channel);
    channel.close();
  };
  channel.rest();
  control.unref?.();
  if (isReusable && channel.isSound) spares.set(channel, setTimeout(dismiss, SPARE_MS).unref());
  else dismiss();
}
