import { once } from "node:events";
import { chmodSync, cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { pathToFileURL } from "node:url";
import { Worker } from "node:worker_threads";
import { expect, test } from "vitest";
import { requireKeeper } from "../../src/tree/keeper.js";
import { keeperPath } from "../../src/tree/keeper-path.js";
import { start } from "../support/cli.js";
import { lacks, lacksTool } from "../support/requires.js";
import { scratchFolder } from "../support/scratch.js";
import { newMark, survivors } from "../support/survivors.js";
import { own, shell } from "../support/trees.js";

const lacksRoot = lacks("root", process.getuid() === 0);
/** No account has it, so the limit on processes counts this test's alone. */
const UNUSED_UID = 54_321;
/** Node starts as root, because it may be installed in a home that no other user can enter. */
const AS_UNUSED_USER = `process.setgid(${UNUSED_UID}); process.setuid(${UNUSED_UID});`;

/** Writes a program beside a copy of the library that any user can read, and that has no node_modules. */
function host(source) {
  const folder = scratchFolder();
  chmodSync(folder, 0o755);
  cpSync("dist", join(folder, "dist"), { recursive: true });
  cpSync(keeperPath(), join(folder, "keeper"));
  writeFileSync(join(folder, "package.json"), '{ "type": "module" }');
  const file = join(folder, "host.js");
  writeFileSync(file, `import { spawn } from "./dist/index.js";\n${source}`);
  return { file, options: { cwd: folder, env: { REINS_KEEPER: join(folder, "keeper") } } };
}

async function runHost(source, { before = ":" } = {}) {
  const { file, options } = host(source);
  const script = `${before}; exec "$0" "$1"`;
  const { status, stdout, stderr } = await start("bash", ["-c", script, process.execPath, file], options)
    .result;
  expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
  return stdout;
}

test("the library needs no other package, installs no signal handler, and lets an idle Node exit", async () => {
  const source = `await (await spawn("true", [], { timeoutMs: 2e5 })).done;
    console.log(process.eventNames().filter((name) => String(name).startsWith("SIG")).length);`;
  expect(await runHost(source)).toBe("0\n");
});

test("a descriptor or an ignored signal that Node itself inherited does not reach the root", async () => {
  const source = `await spawn("sh", ["-c", "ls /proc/$$/fd; grep SigIgn /proc/$$/status"], { stdio: "inherit" });`;
  expect(await runHost(source, { before: "exec 77</dev/null; trap '' HUP" })).toMatch(
    /^0\n1\n2\nSigIgn:\s+0+\n$/,
  );
});

test.skipIf(lacksRoot)("it works for a user who is not root", async () => {
  const mark = newMark();
  const source = `const tree = await spawn("sh", ["-c", "setsid sleep ${mark} & id -u"]);
    tree.stdout.pipe(process.stdout);
    console.log((await tree.done).clean);`;
  expect(await runHost(AS_UNUSED_USER + source)).toBe(`${UNUSED_UID}\ntrue\n`);
  expect(survivors(mark)).toEqual([]);
});

test.skipIf(lacksRoot)(
  "a host that drops its privileges does not get them back through a spawn",
  async () => {
    const source = `await (await spawn("true")).done;
    process.setuid(${UNUSED_UID});
    await spawn("id", ["-u"], { stdio: "inherit" });`;
    expect(await runHost(source)).toBe(`${UNUSED_UID}\n`);
  },
);

const exhaust = (mark) => `const trees = [];
  try {
    while (trees.length < 200) trees.push(await spawn("sleep", ["${mark}"]));
  } catch (error) {
    console.log(error.message);
  }
  const outcomes = await Promise.all(trees.map((tree) => tree.stop()));
  console.log(outcomes.every(({ clean }) => clean), (await (await spawn("true")).done).exitCode);`;

test.for([60, 61, 62, 63])(
  "a limit of %i descriptors gives a clear error, and leaks nothing",
  async (limit) => {
    const mark = newMark();
    expect(await runHost(exhaust(mark), { before: `ulimit -n ${limit}` })).toMatch(/EMFILE.*\ntrue 0\n$/);
    expect(survivors(mark)).toEqual([]);
  },
);

test.skipIf(lacksRoot).for([40, 41])(
  "a limit of %i processes gives a clear error, and leaks nothing",
  async (limit) => {
    const mark = newMark();
    const output = await runHost(AS_UNUSED_USER + exhaust(mark), { before: `ulimit -u ${limit}` });
    expect(output).toMatch(/the limit on processes has been reached \(EAGAIN\).\ntrue 0\n$/);
    expect(survivors(mark)).toEqual([]);
  },
);

test("a worker thread can own a tree, which ends with the thread", async () => {
  const mark = newMark();
  const source = `import(${JSON.stringify(pathToFileURL("dist/index.js"))})
    .then(({ spawn }) => spawn("sh", ["-c", "setsid sleep ${mark} & wait"]))`;
  const worker = new Worker(source, { eval: true });
  await expect.poll(() => survivors(mark)).toHaveLength(1);
  await worker.terminate();
  await expect.poll(() => survivors(mark)).toEqual([]);
});

test("a worker thread that has used pipes closes no other thread's files as it ends", async () => {
  const source = `import { fstatSync, openSync } from "node:fs";
    import { text } from "node:stream/consumers";
    import { isMainThread, parentPort, Worker } from "node:worker_threads";
    if (isMainThread) {
      const worker = new Worker(new URL(import.meta.url)).on("message", async (echoed) => {
        const files = Array.from({ length: 20 }, () => openSync("/dev/null"));
        await worker.terminate();
        console.log(echoed, files.every((file) => fstatSync(file)));
      });
    } else {
      const tree = await spawn("cat");
      tree.stdin.end("echoed");
      const [echoed] = await Promise.all([text(tree.stdout), text(tree.stderr), tree.done]);
      parentPort.on("message", () => {}).postMessage(echoed);
    }`;
  expect(await runHost(source)).toBe("echoed true\n");
});

test("a worker thread's tree is swept if its keeper is killed", async () => {
  const mark = newMark();
  const source = `import { isMainThread, Worker } from "node:worker_threads";
    if (isMainThread) new Worker(new URL(import.meta.url));
    else {
      const tree = await spawn("sh", ["-c", "setsid sleep ${mark} & read line; kill -9 $PPID; wait"]);
      tree.stdin.end();
      const { cause, clean } = await tree.done;
      console.log(cause, clean);
    }`;
  expect(await runHost(source)).toBe("lost true\n");
  expect(survivors(mark)).toEqual([]);
});

test("the fork server hangs up on any process but its owner", async () => {
  const { server } = await requireKeeper();
  const visitor = `require("net").connect("\\0" + process.argv[1]).on("end", () => console.log("hung up")).resume()`;
  const tree = await own(process.execPath, ["-e", visitor, server.address.slice(1)], { timeoutMs: 10_000 });
  expect(await text(tree.stdout)).toBe("hung up\n");
});

/** clone3 lets root choose a pid, so no counter has to be wound round. */
const TAKE_PID = `
import ctypes, os, sys
pid = ctypes.c_int(int(sys.argv[1]))
arguments = (ctypes.c_uint64 * 11)(0, 0, 0, 0, 17, 0, 0, 0, ctypes.addressof(pid), 1, 0)
if ctypes.PyDLL(None).syscall(435, arguments, 88) == 0:
    os.setsid()
    os.execvp("sleep", ["sleep", sys.argv[2]])
os.wait()`;

test.skipIf(lacksRoot || lacksTool("python3"))(
  "a stranger that has been given the root's pid is untouched",
  async () => {
    const mark = newMark();
    const tree = await shell("setsid sh -c 'echo; exec sleep 200' &", { keepDescendants: true });
    await Promise.all([tree.exited, once(tree.stdout, "data")]);
    await shell(`exec python3 -c '${TAKE_PID}' ${tree.pid} $MARK`, { env: { ...process.env, MARK: mark } });
    await expect.poll(() => survivors(mark)).toContain(tree.pid);
    expect(await tree.stop({ force: true })).toMatchObject({ leftovers: 1, clean: true });
    expect(survivors(mark)).toContain(tree.pid);
  },
);

test.for(["other", "batch", "idle"])("the root has its owner's scheduling policy: %s", async (policy) => {
  const source = `await spawn("sh", ["-c", "chrt --pid $$"], { stdio: "inherit" });`;
  const output = await runHost(source, { before: `chrt --${policy} --pid 0 $$` });
  expect(output).toContain(`SCHED_${policy.toUpperCase()}`);
});
