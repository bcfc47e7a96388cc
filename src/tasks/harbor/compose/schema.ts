// The part of the Compose Specification that Reins can honour. Any other key is refused by its name.
// Every scalar is text by now, since any may have come from a variable.
import * as z from "zod";

const UNIT_MS: Record<string, number> = { ns: 1e-6, us: 1e-3, ms: 1, s: 1000, m: 60_000, h: 3_600_000 };
/** What the root of an image has anyway. */
const CAPABILITIES =
  /^(CAP_)?(CHOWN|DAC_OVERRIDE|FOWNER|FSETID|KILL|SETGID|SETUID|SETPCAP|NET_BIND_SERVICE|SYS_CHROOT|AUDIT_WRITE|SETFCAP)$/i;
const WORD = /(?:[^\s\\'"]|\\.|'[^']*'|"(?:\\.|[^"\\])*")+/gs;
const PLATFORM = new RegExp(
  `^linux(/${process.arch === "x64" ? "(amd64|x86_64)" : "(arm64|aarch64)"}(/v\\d)?)?$`,
);

/** The message of a value that is valid, but that Reins cannot give. */
export const UNSUPPORTED = "unsupported";

/** Keys with no value count as absent, and so does a table with none. Those that begin with x- are the author's own. */
const table = <Shape extends z.ZodRawShape>(shape: Shape) =>
  z.preprocess(
    (given) =>
      typeof given === "object" && !Array.isArray(given)
        ? Object.fromEntries(
            Object.entries(given ?? {}).filter(([key, it]) => it !== null && !/^x-/.test(key)),
          )
        : given,
    z.strictObject(shape).partial(),
  );

/** `widen` makes the long form of a short one. */
const orText = <Schema extends z.ZodType>(widen: (text: string) => unknown, schema: Schema) =>
  z.preprocess((given) => (typeof given === "string" ? widen(given) : given), schema);
const orList = <Schema extends z.ZodType>(entryOf: (text: string) => unknown[], schema: Schema) =>
  z.preprocess(
    (given) => (Array.isArray(given) ? Object.fromEntries(given.map((it) => entryOf(String(it)))) : given),
    schema,
  );

const text = z.string();
const texts = z.array(text);
const only = (pattern: RegExp) => text.regex(pattern, UNSUPPORTED);
const ignored = z.unknown();
const flag = text
  .regex(/^(true|false|yes|no|on|off)$/i, "Use true or false")
  .transform((it) => /^[ty]|on/i.test(it));
const off = only(/^(false|no|off)$/i);
const number = text.regex(/^\d*\.?\d+$/, "Use a number").transform(Number);
const name = text.regex(/^\w[\w.-]*$/, "Use letters, digits, dots and dashes");
const inside = text
  .regex(/^\/+[^/]/, "Use an absolute path below /")
  .regex(/^(?!\/+reins(\/|$))/, UNSUPPORTED);

export const size = text
  .regex(/^\d*\.?\d+ ?([kmgt]i?)?b?$/i, "Use a size such as 64m")
  .transform((it) =>
    Math.floor(
      Number.parseFloat(it) * 1024 ** ("kmgt".indexOf(/[kmgt]/.exec(it.toLowerCase())?.[0] ?? "-") + 1),
    ),
  );

const duration = text
  .regex(/^(0|(\d*\.?\d+(ns|us|ms|s|m|h))+)$/, "Use a duration such as 1m30s")
  .transform((it) => {
    const parts = Array.from(
      it.matchAll(/([\d.]+)([a-z]+)/g),
      ([, count, unit = ""]) => Number(count) * (UNIT_MS[unit] ?? 0),
    );
    return Math.ceil(parts.reduce((sum, part) => sum + part, 0));
  });

/** Split as a shell would, but no shell runs it. */
function wordsOf(line: string): string[] | string {
  const unquoted = (word: string): string =>
    word.replace(
      /\\(.)|'([^']*)'|"((?:\\.|[^"\\])*)"/gs,
      (_, escaped, single, double) => escaped ?? single ?? double.replace(/\\(.)/gs, "$1"),
    );
  return line.replace(WORD, "").trim() ? line : (line.match(WORD) ?? []).map(unquoted);
}
const command = orText(wordsOf, z.array(text, "Use a list, or a line whose quotes are closed"));

/** A name with no value takes the variable's. */
const assignments = orList(
  (entry) => (entry.includes("=") ? entry.split(/=(.*)/s, 2) : [entry, null]),
  z.record(text, text.nullable()),
);

const build = orText(
  (context) => ({ context }),
  table({
    context: text,
    dockerfile: text,
    target: text,
    args: assignments,
    network: ignored,
    pull: ignored,
    no_cache: ignored,
    cache_from: ignored,
    labels: ignored,
    tags: ignored,
  }),
);

const dependency = table({
  condition: z.enum(["service_started", "service_healthy", "service_completed_successfully"]),
  required: flag,
  restart: ignored,
});

const healthcheck = table({
  test: orText(
    (line) => ["CMD-SHELL", line],
    texts.refine(
      ([kind = "", word]) => kind === "NONE" || (/^CMD(-SHELL)?$/.test(kind) && word),
      "Begin it with CMD, CMD-SHELL or NONE",
    ),
  ),
  interval: duration,
  timeout: duration,
  start_period: duration,
  start_interval: duration,
  retries: number,
  disable: flag,
});

function longVolume(short: string): unknown {
  const [first = "", second, options = ""] = short.split(":");
  if (second === undefined) return { type: "volume", target: first };
  const has = (option: string): string => String(options.split(",").includes(option));
  const type = /^[./~]/.test(first) ? "bind" : "volume";
  return { type, source: first, target: second, read_only: has("ro"), volume: { nocopy: has("nocopy") } };
}

const volume = orText(
  longVolume,
  table({
    type: only(/^(volume|bind|tmpfs)$/),
    source: text,
    target: inside,
    read_only: flag,
    consistency: ignored,
    volume: table({ nocopy: flag }),
    bind: table({ create_host_path: ignored, selinux: ignored }),
    tmpfs: table({ size }),
  }).refine(({ target }) => target, "It needs a target"),
);

/** Nothing is published on this machine, and every TCP port is open to the other services. */
const ports = z.array(z.unknown().refine((port) => !/udp/.test(JSON.stringify(port)), UNSUPPORTED));
const resources = table({ cpus: number, memory: size, pids: number });

const service = table({
  image: text,
  build,
  platform: only(PLATFORM),
  command,
  entrypoint: command,
  user: text,
  working_dir: text,
  environment: assignments,
  stdin_open: flag,
  tty: flag,
  profiles: texts,
  healthcheck,
  env_file: orText(
    (path) => [path],
    z.array(orText((path) => ({ path }), table({ path: text, required: flag }))),
  ),
  depends_on: orList((it) => [it, {}], z.record(text, dependency)),
  restart: text.regex(
    /^(no|false|always|unless-stopped|on-failure(:\d+)?)$/,
    "Use no, always, on-failure or unless-stopped",
  ),
  volumes: z.array(volume),
  tmpfs: orText((it) => [it], z.array(inside)),
  shm_size: size,
  hostname: name,
  container_name: name,
  links: texts,
  ports,
  expose: ports,
  network_mode: only(/^none$/),
  networks: orList((it) => [it, {}], z.record(text, table({ aliases: z.array(name) }))),
  extra_hosts: orList((it) => it.split(/[=:](.*)/, 2), z.record(name, only(/^\[?[\da-f.:]+\]?$/i))),
  cpus: number,
  mem_limit: size,
  pids_limit: number,
  deploy: table({ replicas: only(/^1$/), resources: table({ limits: resources, reservations: resources }) }),
  cap_add: z.array(only(CAPABILITIES)),
  privileged: off,
  read_only: off,
  init: ignored,
  labels: ignored,
  logging: ignored,
  pull_policy: ignored,
  mem_reservation: ignored,
  stop_signal: ignored,
  stop_grace_period: ignored,
});

export const composeSchema = table({
  version: ignored,
  name: ignored,
  services: z.record(name, service),
  volumes: z.record(text, table({ driver: only(/^local$/), name: ignored, labels: ignored })),
  networks: z.record(
    text,
    table({ driver: only(/^bridge$/), internal: flag, name: ignored, labels: ignored }),
  ),
});

export type ComposeFile = z.output<typeof composeSchema>;
export type ServiceConfig = z.output<typeof service>;
