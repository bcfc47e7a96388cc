import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { basename, delimiter, dirname, join, resolve } from "node:path";
import { CORE_SCHEMA, loadAll, mergeTag } from "js-yaml";
import * as z from "zod";
import { BadInputError } from "../errors/bad-input.js";

const text = z.string().nullish();

const pluginSchema = z.object({
  apiVersion: z.string(),
  command: z.string(),
  args: z.array(z.string()).nullish(),
  env: z.array(z.object({ name: z.string(), value: z.string() })).nullish(),
  installHint: text,
  interactiveMode: text,
  provideClusterInfo: z.boolean().nullish(),
});
export type Plugin = z.output<typeof pluginSchema>;

/** Only what Reins reads itself. The official client gets the rest as it stands. */
function fileSchema(folder: string) {
  const path = text.transform((given) => (given ? resolve(folder, given) : undefined));
  const command = z
    .string()
    .transform((given) => (basename(given) === given ? given : resolve(folder, given)));
  const list = <Shape extends z.ZodRawShape>(shape: Shape) =>
    z.array(z.object({ name: z.string(), ...shape })).nullish();
  const cluster = z.looseObject({
    server: text,
    "certificate-authority": path,
    extensions: list({ extension: z.unknown() }),
  });
  const user = z.looseObject({
    "client-certificate": path,
    "client-key": path,
    tokenFile: path,
    exec: pluginSchema.extend({ command }).nullish(),
  });
  return z.object({
    "current-context": text,
    contexts: list({ context: z.object({ cluster: text, user: text }).nullish() }),
    clusters: list({ cluster: cluster.nullish() }),
    users: list({ user: user.nullish() }),
  });
}

type File = z.output<ReturnType<typeof fileSchema>>;

export interface Context {
  cluster: NonNullable<NonNullable<File["clusters"]>[number]["cluster"]>;
  user: Partial<NonNullable<NonNullable<File["users"]>[number]["user"]>>;
}

/**
 * The context that kubectl would use: a missing file is passed over, and the first to set a thing wins. The
 * official client lets the last one win.
 */
export function currentContext(): Context | undefined {
  const paths = (process.env.KUBECONFIG || join(homedir(), ".kube", "config")).split(delimiter);
  const files = paths.filter((path) => path && existsSync(path)).map(readFile);
  const current = files.map((file) => file["current-context"]).find(Boolean);
  if (!current) return undefined;
  const find = <Entry extends { name: string }>(
    kind: string,
    lists: (Entry[] | null | undefined)[],
    name: unknown,
  ): Entry => {
    const entry = lists.flat().find((it) => it?.name === name);
    if (!entry) throw new BadInputError(`The Kubernetes configuration has no ${kind} named "${name}".`);
    return entry;
  };
  const { context } = find(
    "context",
    files.map((file) => file.contexts),
    current,
  );
  const { cluster } = find(
    "cluster",
    files.map((file) => file.clusters),
    context?.cluster,
  );
  const user = context?.user
    ? find(
        "user",
        files.map((file) => file.users),
        context.user,
      ).user
    : undefined;
  if (!cluster?.server)
    throw new BadInputError(`The Kubernetes cluster "${context?.cluster}" has no server.`);
  return { cluster, user: user ?? {} };
}

function readFile(path: string): File {
  try {
    return fileSchema(dirname(resolve(path))).parse(
      loadAll(readFileSync(path, "utf8"), { schema: CORE_SCHEMA.withTags(mergeTag) })[0] ?? {},
    );
  } catch (cause) {
    // A parser's message goes on to quote the file, which holds keys.
    const reason =
      cause instanceof z.ZodError ? z.prettifyError(cause) : (cause as Error).message.split("\n")[0];
    throw new BadInputError(`Cannot read the Kubernetes configuration ${path}: ${reason}`, { cause });
  }
}
