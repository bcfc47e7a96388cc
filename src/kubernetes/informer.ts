import { addAbortSignal } from "node:stream";
import { retryDelayMs } from "../controller/retry.js";
import { linesOf } from "../json/lines.js";
import { pause } from "../scope/deadline.js";
import { type Api, ApiError, type ApiRequest, type Resource, statusOf } from "./api.js";
import type { Metadata } from "./objects.js";

const PAGE_SIZE = 500;
/** The server ends each watch after this long, which is how a connection that died silently is noticed. */
const WATCH_SECONDS = 240;
const WATCH_MS_MAX = (WATCH_SECONDS + 30) * 1000;

interface Page<Item> {
  metadata: { resourceVersion: string; continue?: string };
  items: Item[];
}

export interface Informed<Item> {
  onChange(item: Item, isDeleted: boolean): void;
  /** A list begins, and `onChange` will be called for all that exists. Returns what to call once it has been. */
  onList?(): () => void;
  onTrouble(message: string): void;
}

/**
 * Tells of every change to the selected objects until the signal aborts, through dropped watches, expired
 * versions and restarts of the server. It keeps none of the objects.
 */
export async function inform<Item extends { metadata: Metadata }>(
  api: Api,
  resource: Resource,
  selector: ApiRequest["query"],
  informed: Informed<Item>,
  signal: AbortSignal,
): Promise<void> {
  let resourceVersion: string | undefined;
  let failures = 0;

  async function list(): Promise<void> {
    const finish = informed.onList?.();
    let page: Page<Item> | undefined;
    do {
      const query = { ...selector, limit: PAGE_SIZE, continue: page?.metadata.continue };
      page = await api.json<Page<Item>>({ resource, query, signal });
      for (const item of page.items) informed.onChange(item, false);
    } while (page.metadata.continue);
    resourceVersion = page.metadata.resourceVersion;
    finish?.();
  }

  async function watch(): Promise<void> {
    const query = {
      ...selector,
      watch: true,
      allowWatchBookmarks: true,
      timeoutSeconds: WATCH_SECONDS,
      resourceVersion,
    };
    for await (const lines of linesOf(
      addAbortSignal(signal, await api.open({ resource, query, signal }, WATCH_MS_MAX)),
    )) {
      for (const line of lines) {
        const { type, object } = JSON.parse(line);
        // A version that has expired is answered with 200, and then with this.
        if (type === "ERROR") throw new ApiError(object.message, object.code, false);
        failures = 0;
        resourceVersion = object.metadata.resourceVersion;
        if (type !== "BOOKMARK") informed.onChange(object, type === "DELETED");
      }
    }
  }

  while (!signal.aborted) {
    try {
      if (resourceVersion === undefined) await list();
      await watch();
      failures = 0;
    } catch (error) {
      // 504 is a version that the server has not reached, as after a restore from backup.
      if (statusOf(error) === 410 || statusOf(error) === 504) resourceVersion = undefined;
      if (++failures === 3 && !signal.aborted) {
        informed.onTrouble(`Could not watch ${resource}, and will keep trying: ${(error as Error).message}`);
      }
    }
    await pause(retryDelayMs(failures), signal);
  }
}
