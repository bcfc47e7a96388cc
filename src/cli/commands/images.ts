import type { Command } from "commander";
import { imagesFolder, isInUse } from "../../sandboxes/images/cache.js";
import { bytesOf, cachedBytes, entries } from "../../sandboxes/images/eviction.js";
import { counted, formatBytes, formatTime } from "../../wording/figures.js";
import { endQuietlyOnClosedPipe, print, printJson } from "../output.js";
import { table } from "../table.js";

export function define(command: Command): void {
  command
    .description("list the images in this machine's cache, the most recently used first")
    .option("--json", "print JSON")
    .addHelpText("after", "\nExample:\n  reins images\n  reins prune --images --older-than 1d")
    .action(list);
}

function list({ json }: { json?: boolean }): Promise<void> {
  const all = entries().reverse();
  const users = new Map<string, number>();
  for (const layer of all.flatMap(({ layers }) => layers)) users.set(layer, (users.get(layer) ?? 0) + 1);
  const images = all.map(({ key, name, layers, tagged, usedAt }) => ({
    name,
    layers: layers.length,
    bytes: bytesOf(layers),
    shared_bytes: bytesOf(layers.filter((layer) => users.get(layer) !== 1)),
    kept_by: tagged?.[0] ?? "reins",
    in_use: isInUse(key),
    used_at: usedAt.getTime() / 1000,
  }));
  const [folder, bytes] = [imagesFolder(), cachedBytes()];
  endQuietlyOnClosedPipe();
  if (json) return printJson({ folder, bytes, images });
  const listed = table(images, [
    { title: "SIZE", value: (image) => formatBytes(image.bytes), isNumeric: true },
    { title: "SHARED", value: (image) => formatBytes(image.shared_bytes), isNumeric: true },
    { title: "LAYERS", value: (image) => image.layers, isNumeric: true },
    { title: "KEPT BY", value: (image) => image.kept_by },
    {
      title: "LAST USED",
      value: ({ in_use, used_at }) => (in_use ? "in use" : used_at > 0 ? formatTime(used_at) : "never"),
    },
    { title: "IMAGE", value: (image) => image.name },
  ]);
  const total = `${counted(images.length, "image")} in ${folder}: ${formatBytes(bytes)}.\n`;
  return print(images.length > 0 ? `${listed}\n${total}` : total);
}
