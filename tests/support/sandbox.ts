import { execFileSync } from "node:child_process";
import { hash } from "node:crypto";
import { chmodSync, copyFileSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { gzipSync } from "node:zlib";
import { CLI, start } from "./cli.js";
import { lacksTool } from "./requires.js";
import { jsonLines } from "./run.js";
import { scratchFolder } from "./scratch.js";

export const lacksBubblewrap = process.platform !== "linux" || lacksTool("bwrap") || lacksTool("busybox");
/** Set where podman has storage of its own. `.ci/run` runs these suites again there. */
export const hasPodman = process.env.CONTAINERS_STORAGE_CONF !== undefined;
export const ENGINES = lacksBubblewrap ? [] : hasPodman ? ["podman"] : ["bubblewrap"];
export const USERS = process.getuid?.() === 0 ? ["root", "a plain user"] : ["oneself"];

const NOBODY = 65_534;
/** In a mount namespace of its own, the user gets a range of ids and a way to this checkout. */
const AS_NOBODY = `
  mount --bind "$0/ids" /etc/subuid && mount --bind "$0/ids" /etc/subgid && mount --bind "$1" "$0/checkout" || exit
  shift; exec setpriv --reuid=${NOBODY} --regid=${NOBODY} --clear-groups "$@"`;

export function writeFiles(folder, files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content, { mode: content.startsWith("#!") ? 0o755 : 0o644 });
  }
  return folder;
}

/** A root folder with busybox and two users. */
export function busyboxIn(root, files = {}, hasMountPoints = false) {
  writeFiles(root, {
    "etc/passwd": "root:x:0:0::/root:/bin/sh\nada:x:1000:1000::/home/ada:/bin/sh\n",
    ...files,
  });
  // Apptainer mounts on the last three, and cannot make them.
  for (const name of ["bin", ...(hasMountPoints ? ["dev", "proc", "sys"] : [])])
    mkdirSync(join(root, name), { recursive: true });
  copyFileSync("/bin/busybox", join(root, "bin/busybox"));
  for (const name of execFileSync("/bin/busybox", ["--list"], { encoding: "utf8" }).trim().split("\n"))
    if (name !== "busybox") symlinkSync("busybox", join(root, "bin", name));
  chmodSync(root, 0o755);
  return root;
}

export const tarOf = (folder, ...flags) =>
  execFileSync("tar", ["-c", ...flags, "-C", folder, "."], { maxBuffer: 2 ** 26 });

/** An OCI layout of these layers. */
export function layoutOf(folder, tars, settings = {}) {
  mkdirSync(join(folder, "blobs/sha256"), { recursive: true });
  const blob = (kind, content) => {
    const bytes = Buffer.isBuffer(content) ? content : Buffer.from(JSON.stringify(content));
    writeFileSync(join(folder, "blobs/sha256", hash("sha256", bytes)), bytes);
    return {
      mediaType: `application/vnd.oci.image.${kind}`,
      digest: `sha256:${hash("sha256", bytes)}`,
      size: bytes.length,
    };
  };
  const rootfs = { type: "layers", diff_ids: tars.map((tar) => `sha256:${hash("sha256", tar)}`) };
  const config = blob("config.v1+json", {
    os: "linux",
    architecture: process.arch === "x64" ? "amd64" : process.arch,
    config: settings,
    rootfs,
  });
  const layers = tars.map((tar) => blob("layer.v1.tar+gzip", gzipSync(tar, { level: 1 })));
  const manifests = [blob("manifest.v1+json", { schemaVersion: 2, config, layers })];
  return writeFiles(folder, {
    "oci-layout": '{"imageLayoutVersion":"1.0.0"}',
    "index.json": JSON.stringify({ schemaVersion: 2, manifests }),
  });
}

/** A user's machine in small: a home with a project in it, a temporary folder, and `reins` run there by that user. */
export function machine({
  engine = ENGINES[0],
  user = USERS[0],
  tasks = [{ n: 0 }],
  files = {},
  prefix = [],
} = {}) {
  const root = scratchFolder();
  const [home, folder, temporary] = ["home", "home/project", "tmp"].map((name) => join(root, name));
  for (const path of [folder, temporary, join(root, "checkout"), join(root, "run")])
    mkdirSync(path, { recursive: true });
  writeFiles(folder, { "tasks.jsonl": jsonLines(tasks), ...files });
  writeFiles(root, {
    ids: "nobody:200000:65536\n",
    "storage.conf": `[storage]\ndriver = "overlay"\ngraphroot = "${root}/storage"\nrunroot = "${root}/run/storage"\nrootless_storage_path = "${root}/storage"\n`,
    "containers.conf":
      '[containers]\ncgroups = "disabled"\ndefault_ulimits = []\ndefault_sysctls = []\n[engine]\nruntime = "crun"\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\n',
  });
  const isPlain = user === "a plain user";
  const own = {
    HOME: home,
    TMPDIR: temporary,
    REINS_IMAGES: join(root, "images"),
    REINS_ENGINES: hasPodman ? `${engine},podman` : engine,
    ...(isPlain && {
      PATH: `${dirname(process.execPath)}:/usr/bin:/bin`,
      XDG_RUNTIME_DIR: join(root, "run"),
      CONTAINERS_CONF: join(root, "containers.conf"),
      CONTAINERS_STORAGE_CONF: join(root, "storage.conf"),
    }),
  };
  let isHandedOver = false;

  function startProgram(command, { env, ...options } = {}) {
    if (isPlain && !isHandedOver) execFileSync("chown", ["-R", `${NOBODY}:${NOBODY}`, root]);
    isHandedOver = true;
    const asUser = isPlain ? ["unshare", "-m", "sh", "-c", AS_NOBODY, root, resolve(".")] : [];
    // A prefix may enter another mount namespace, which loses the current folder.
    const before = prefix.length > 0 ? [...prefix, "env", "-C", options.cwd ?? folder] : [];
    const [program, ...args] = [...before, ...asUser, ...command];
    return start(program, args, { cwd: folder, input: "", env: { ...own, ...env }, ...options });
  }
  const cli = isPlain ? join(root, "checkout/dist/cli/main.js") : CLI;
  const startReins = (args, options) => startProgram([process.execPath, cli, ...args], options);
  const reins = (args, options) => startReins(args, options).result;

  async function run(args, options) {
    const result = await reins(["run", ...args], options);
    return {
      ...result,
      rows: result.stdout
        .split("\n")
        .filter(Boolean)
        .map((line) => JSON.parse(line)),
    };
  }

  /** What sandboxes have left on disk. */
  const leftovers = () =>
    readdirSync(temporary).flatMap((name) =>
      name.startsWith("reins-sandboxes") ? readdirSync(join(temporary, name)) : [],
    );
  const containers = async () =>
    engine === "podman" ? (await startProgram(["podman", "ps", "-aq"]).result).stdout : "";
  return { root, home, folder, startProgram, startReins, reins, run, leftovers, containers };
}
