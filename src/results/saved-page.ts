// The dashboard as one file, with the data of one or two runs in the place of a server.
import { hash } from "node:crypto";
import { readFile } from "node:fs/promises";
import { BadInputError } from "../errors/bad-input.js";
import type { Inspection, Overview, RolloutDetail } from "../schemas/inspection.js";
import type { LogName } from "../schemas/logs.js";
import type { SavedParts } from "../schemas/saved-page.js";
import type { Step } from "../schemas/steps.js";
import { packageFile } from "../tree/package-files.js";
import { counted, formatBytes } from "../wording/figures.js";
import { stepsOf } from "./following.js";

/** A browser holds the whole file in memory. */
const ROLLOUTS_MAX = 50_000;
const LENGTH_MAX = 500 * 1024 ** 2;
const LOG_BYTES_MAX = 256 * 1024;
/** On a gateway, each read is a round trip. */
const READ_AT_ONCE = 16;

const tooLarge = (limit: string): Error =>
  new BadInputError(`One page can hold ${limit}. For more, use \`reins view\` or \`reins export\`.`);

export async function* savedPage(
  inspection: Inspection,
  names: readonly string[],
  comparison: SavedParts["head"]["comparison"],
  redact: (text: string) => string,
): AsyncGenerator<string> {
  const whole = await Promise.all([...new Set(names)].map((run) => inspection.overview({ run })));
  const runs = whole.flatMap(({ selected }) => selected ?? []);
  if (runs.reduce((sum, { total }) => sum + total, 0) > ROLLOUTS_MAX)
    throw tooLarge(counted(ROLLOUTS_MAX, "rollout"));
  // Nothing of any other run, or of the machines.
  const overviews = whole.map(
    ({ now, selected }): Overview => ({
      ...{
        now,
        runs,
        selected,
        controllers: [],
        jobs: [],
        has_older_runs: false,
        unconfirmed: { count: 0, latest: [] },
      },
      proxy: { paused: false, reason: null, inflight: null },
    }),
  );
  let length = 0;
  function part<Name extends keyof SavedParts>(name: Name, data: SavedParts[Name]): string {
    const json = JSON.stringify(data, (_, value) => (typeof value === "string" ? redact(value) : value));
    length += json.length;
    if (length > LENGTH_MAX) throw tooLarge(formatBytes(LENGTH_MAX));
    return `<script type="application/json" class="${name}">${json.replaceAll("<", "\\u003c")}</script>\n`;
  }

  yield await head();
  yield part("head", { overviews, comparison });
  for (const { name } of runs) {
    for await (const rollout of rolloutsOf(inspection, name)) {
      rollout.logs = rollout.logs.filter((log) => log !== "transcript");
      yield part("rollout", rollout) + part("contents", await contentsOf(inspection, rollout));
    }
  }
  yield "</head><body><noscript>This page needs JavaScript.</noscript></body></html>\n";
}

async function head(): Promise<string> {
  const [code = "", style] = await Promise.all(
    ["app.js", "app.css"].map((name) => readFile(packageFile(`dist/web/${name}`), "utf8")),
  );
  const policy = `default-src 'none'; script-src 'sha256-${hash("sha256", code, "base64")}'; style-src 'unsafe-inline'; img-src data:`;
  return `<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="content-security-policy" content="${policy}"><title>Reins</title>
<style>${style}</style><script type="module">${code}</script>\n`;
}

async function* rolloutsOf(inspection: Inspection, run: string): AsyncGenerator<RolloutDetail> {
  for (const replaced of [false, true]) {
    for (let cursor: string | null | undefined; cursor !== null; ) {
      const page = await inspection.list({ run, replaced, cursor, sort: "oldest", limit: 1000 });
      const ids = page.items.map(({ id }) => id);
      while (ids.length > 0)
        yield* await Promise.all(
          ids.splice(0, READ_AT_ONCE).map((id) => inspection.detail(id, { exact: true })),
        );
      cursor = page.cursor;
    }
  }
}

async function contentsOf(inspection: Inspection, rollout: RolloutDetail): Promise<SavedParts["contents"]> {
  const { id, details } = rollout;
  const steps: Step[] = [];
  async function readSteps(): Promise<void> {
    for await (const step of stepsOf(inspection, rollout)) steps.push(step);
  }
  async function readLog(name: LogName): Promise<[LogName, { text: string; isCut: boolean }]> {
    const { base64, offset, is_tail } = await inspection.log(id, name, -LOG_BYTES_MAX, { exact: true });
    return [name, { text: Buffer.from(base64, "base64").toString(), isCut: is_tail || offset > 0 }];
  }
  const [, ...logs] = await Promise.all([
    readSteps(),
    ...rollout.logs.filter((log) => log !== "diff").map(readLog),
  ]);
  return {
    steps,
    logs: Object.fromEntries(logs),
    diff: details.diff_file === undefined ? { files: [], is_whole: true } : await inspection.diff(id),
  };
}
