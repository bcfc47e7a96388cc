import { hash } from "node:crypto";
import { basename } from "node:path";
import type Sqlite from "better-sqlite3";

const TABLES = `
  ALTER TABLE runs ADD COLUMN samples INTEGER NOT NULL DEFAULT 1;
  ALTER TABLE runs ADD COLUMN queued INTEGER NOT NULL DEFAULT 0; -- of its total, in task order
  ALTER TABLE runs ADD COLUMN is_served INTEGER NOT NULL DEFAULT 0; -- by a gateway, to its controllers
  ALTER TABLE runs ADD COLUMN resumed_at REAL;
  ALTER TABLE runs ADD COLUMN stop TEXT;
  ALTER TABLE runs ADD COLUMN fault_streak INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE runs ADD COLUMN sealed_keys TEXT;

  -- So that a link to a pruned run never opens another.
  CREATE TABLE pruned_names (name TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

  CREATE TABLE recipes (
    name      TEXT,
    digest    TEXT,
    offer     TEXT NOT NULL,
    loaded_at REAL NOT NULL,
    PRIMARY KEY (name, digest)
  ) STRICT;
  ALTER TABLE controllers ADD COLUMN recipes TEXT NOT NULL DEFAULT '[]';

  -- Since its run was last resumed: tries that used up a retry, and tries that Reins itself cut short.
  ALTER TABLE rollouts ADD COLUMN retries_used INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE rollouts ADD COLUMN losses INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE rollouts ADD COLUMN stage TEXT;

  UPDATE payloads SET input = whole.input FROM whole_tasks AS whole WHERE whole.rollout = payloads.rollout;
  DROP TABLE whole_tasks;

  -- Each run now has its own order of endings.
  DROP INDEX rollouts_by_finish;
  UPDATE rollouts SET finish_position = numbered.position FROM (
    SELECT seq, row_number() OVER (PARTITION BY run ORDER BY finished_at, seq) AS position
    FROM rollouts WHERE run != 0 AND finished_at IS NOT NULL
  ) AS numbered WHERE numbered.seq = rollouts.seq;
  CREATE INDEX rollouts_by_finish ON rollouts (run, finish_position) WHERE finish_position IS NOT NULL;

  UPDATE runs SET queued = (SELECT count(*) FROM rollouts WHERE run = runs.id AND try = 1);
`;

const QUEUE_SPEC = {
  recipe: { name: null, digest: null, settings: {}, files: {} },
  rules: { max_faults: 0 },
  source: null,
  regrades: null,
};

/** Runs get rules and a recipe of their own, and the gateway's queue becomes run 0. */
export function migrateRuns(sqlite: Sqlite.Database): void {
  sqlite.exec(TABLES);
  const update = sqlite.prepare("UPDATE runs SET spec = ?, samples = ? WHERE id = ?");
  for (const { id, spec } of sqlite.prepare<[], { id: number; spec: string }>("SELECT * FROM runs").all()) {
    const converted = specFrom(JSON.parse(spec));
    update.run(JSON.stringify(converted), converted.rules.samples, id);
  }
  sqlite
    .prepare(
      "INSERT INTO runs (id, name, total, spec, created_at, is_served) VALUES (0, 'queue', 0, ?, 0, 1)",
    )
    .run(JSON.stringify(QUEUE_SPEC));
}

interface SpecByFlags {
  tasks_file: string;
  tasks_digest: string;
  agent: Record<string, unknown>;
  options: Record<string, unknown>;
}

/** With no digest, since its scripts were never read. The first resume takes them as they then are. */
function specFrom({ tasks_file, tasks_digest, agent, options }: SpecByFlags): {
  rules: { samples: number } & Record<string, unknown>;
} & Record<string, unknown> {
  const { "--samples": samples = 1, "--model": model, "--train": train, ...rest } = { ...agent, ...options };
  const {
    "--job-template": template,
    "the Job template's digest": templateDigest,
    ...flags
  } = rest as Record<string, unknown>;
  const settings: Record<string, unknown> = {};
  const env: [string, unknown][] = [];
  for (const [flag, value] of Object.entries(flags)) {
    if (flag.startsWith("--env ")) env.push([flag.slice("--env ".length), value]);
    else if (flag !== "--hide" || String(value))
      settings[flag.replace(/^--/, "").replaceAll("-", "_")] = value;
  }
  if (env.length > 0) settings.env = Object.fromEntries(env.sort(([a], [b]) => (a < b ? -1 : 1)));
  if (settings.profile)
    settings.profile = `(digest ${hash("sha256", JSON.stringify(settings.profile)).slice(0, 8)})`;
  if (template) settings.job_template = basename(String(template));
  const files = template ? { [String(settings.job_template)]: templateDigest } : {};
  return {
    recipe: { name: null, digest: null, settings, files },
    rules: { samples: Number(samples), train, model: model && { name: model } },
    source: { file: tasks_file, digest: tasks_digest },
    regrades: null,
  };
}
