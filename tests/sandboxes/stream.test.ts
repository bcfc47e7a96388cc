import { execFileSync, spawnSync } from "node:child_process";
import { hash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { PassThrough, Transform } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { bubblewrap } from "../../src/sandboxes/bubblewrap/engine.js";
import { FirstProcess } from "../../src/sandboxes/first-process.js";
import { GATEWAY_PORT } from "../../src/sandboxes/network/gateway-routes.js";
import { Network } from "../../src/sandboxes/network/network.js";
import { SandboxStream } from "../../src/sandboxes/stream/channels.js";
import { FRAME } from "../../src/sandboxes/stream/frames.js";
import { deferred } from "../../src/scope/deferred.js";
import { lacksTool } from "../support/requires.js";
import { ENGINES } from "../support/sandbox.js";
import { scratchFolder } from "../support/scratch.js";
import { newMark, survivors } from "../support/survivors.js";

const RUNS = process.env.REINS_FUZZ_RUNS ?? "100000";
const GREETING = Buffer.from("reins/1\n\0\0\0\0\0\0\0\0");
const CLIENT = 2 ** 31;
const PORT = [80, 0];

function frame(kind, channel, payload = "") {
  const bytes = Buffer.concat([Buffer.alloc(8), Buffer.from(payload)]);
  bytes.writeUInt32LE(channel);
  bytes.writeUInt16LE(kind, 4);
  bytes.writeUInt16LE(bytes.length - 8, 6);
  return bytes;
}

async function started(engine = bubblewrap()) {
  const sandbox = new FirstProcess({ engine, folder: scratchFolder(), mounts: [], network: new Network() });
  onTestFinished(() => sandbox.stop());
  await sandbox.start();
  return { ...sandbox.launcher({ mounts: [], cwd: "/" }), relay: sandbox.relay };
}

/** Each connection is cut after as many bytes from the sandbox as `cutAfter` says, and what is on its way is lost. */
function dropping({ cutAfter, patienceMs, mayAttach = true }) {
  const real = bubblewrap();
  const engine = { ...real, canAttach: true, attachments: 0, start };
  function fragile(stdin, stdout) {
    let left = cutAfter();
    const [toSandbox, fromSandbox] = [new PassThrough(), new Transform({ transform })];
    engine.cut = () => {
      toSandbox.unpipe();
      stdin.destroy();
      fromSandbox.destroy();
    };
    function transform(chunk, _, done) {
      done(null, chunk.subarray(0, Math.max(left, 0)));
      left -= chunk.length;
      if (left < 0) engine.cut();
    }
    toSandbox.pipe(stdin.on("error", () => {}));
    return { stdin: toSandbox, stdout: stdout.pipe(fromSandbox) };
  }
  async function start(request) {
    const command = patienceMs ? request.command.with(3, String(patienceMs)) : request.command;
    const running = await real.start({ ...request, command });
    let isGone = false;
    void running.ended.then(() => {
      isGone = true;
    });
    async function attach() {
      if (isGone) return undefined;
      if (!mayAttach) throw new Error("no route");
      const socket = connect(join(request.folder, "attach"));
      await once(socket, "connect");
      engine.attachments++;
      return fragile(socket, socket);
    }
    return { ...running, attach, connection: fragile(running.connection.stdin, running.connection.stdout) };
  }
  return engine;
}

describe.skipIf(!ENGINES.includes("bubblewrap"))("with a real first process", () => {
  test("a flood that nobody reads holds up only its own stage, and takes little memory", async () => {
    const { spawn, spawnShell } = await started();
    const flood = await spawn("head", ["-c", String(2 ** 24), "/dev/zero"], { timeoutMs: 1500 });
    expect(await text((await spawnShell("echo other")).stdout)).toBe("other\n");
    expect(await flood.done).toMatchObject({ cause: "timeout", clean: true });
    expect((await buffer(flood.stdout)).length).toBeLessThan(2 ** 21);
  });

  test("a flood that is read delays neither another stage nor a stop", async () => {
    const { spawn, spawnShell } = await started();
    const flood = await spawn("yes");
    let bytes = 0;
    flood.stdout.on("data", (chunk) => {
      bytes += chunk.length;
    });
    await expect.poll(() => bytes).toBeGreaterThan(2 ** 24);
    expect(await text((await spawnShell("echo other")).stdout)).toBe("other\n");
    expect(await flood.stop({ force: true })).toMatchObject({ cause: "cancelled", clean: true });
  });

  test("input that a stage never reads holds up nothing else", async () => {
    const { spawn, spawnShell } = await started();
    const deaf = await spawn("sleep", ["30"]);
    deaf.stdin.write(Buffer.alloc(2 ** 24));
    expect(await text((await spawnShell("echo other")).stdout)).toBe("other\n");
    expect(deaf.stdin.writableLength).toBe(2 ** 24);
    expect(await deaf.stop({ force: true })).toMatchObject({ clean: true });
  });

  test("all that a root wrote has arrived when its end is heard, though its pipe stays open", async () => {
    const { spawn } = await started();
    const code =
      "import fcntl, os; fcntl.fcntl(1, 1031, 2**20); os.write(1, bytes(2**20)); os.fork() or os.system('sleep 30'); os._exit(0)";
    const tree = await spawn("python3", ["-c", code], { keepDescendants: true });
    await tree.exited;
    let bytes = 0;
    tree.stdout.on("data", (chunk) => {
      bytes += chunk.length;
    });
    // Ticks alone let nothing more come in from the sandbox.
    for (let ticks = 0; ticks < 1000; ticks++) await new Promise(process.nextTick);
    expect(bytes).toBe(2 ** 20);
  });

  test("connections that drop in the middle of frames lose no byte and repeat none", async () => {
    let seed = 1;
    const engine = dropping({ cutAfter: () => 200_000 + ((seed++ * 104_729) % 300_000) });
    const tree = await (await started(engine)).spawn("cat");
    const sent = randomBytes(2 ** 23);
    tree.stdin.end(sent);
    expect(hash("sha256", await buffer(tree.stdout))).toBe(hash("sha256", sent));
    expect(await tree.done).toMatchObject({ cause: "exit", exitCode: 0, clean: true });
    expect(engine.attachments).toBeGreaterThan(10);
  });

  test("a sandbox whose owner stays away ends by itself", async () => {
    const [engine, mark] = [
      dropping({ cutAfter: () => Infinity, patienceMs: 3000, mayAttach: false }),
      newMark(),
    ];
    const tree = await (await started(engine)).spawn("sleep", [mark]);
    engine.cut();
    expect(survivors(mark)).toHaveLength(1);
    expect(await tree.done).toMatchObject({ cause: "lost", clean: false });
    expect(survivors(mark)).toEqual([]);
  });

  const READ = "s.recv(1, socket.MSG_PEEK)\nwhile not s.recv(9999).endswith(b'answer'): pass";
  const SEE = "while not s.recv(9999, socket.MSG_PEEK).endswith(b'answer'): pass";
  test.for([
    ["reads its answer", "keep-alive", READ, false],
    ["reads its answer", "close", READ, false],
    ["hangs up on a whole answer", "keep-alive", SEE, true],
    ["hangs up on a whole answer", "close", SEE, true],
  ])("the gateway learns that a client %s (%s)", async ([, connection, ending, isUnread]) => {
    const closed = deferred();
    const gateway = createServer((request, response) => {
      request.socket.on("close", closed.resolve);
      response.end("answer");
    }).listen(0, "127.0.0.1");
    onTestFinished(() => gateway.close());
    await once(gateway, "listening");
    const { spawn, relay } = await started();
    relay.admit(`http://127.0.0.1:${gateway.address().port}/r`);
    const request = `GET /r HTTP/1.1\\r\\nhost: x\\r\\nconnection: ${connection}\\r\\n\\r\\n`;
    const code = `import socket\ns = socket.create_connection(("127.0.0.1", ${GATEWAY_PORT}))\ns.sendall(b"${request}")\n${ending}\ns.close()`;
    expect(await (await spawn("python3", ["-c", code])).done).toMatchObject({ exitCode: 0 });
    expect(await closed.promise).toBe(isUnread);
  });

  test("what is sent just before a reset still arrives", async () => {
    const { spawn, relay } = await started();
    relay.onClient = (client) =>
      client.once("data", () => {
        client.write("why");
        client.destroy(new Error("reset"));
      });
    const code = `import socket\ns = socket.create_connection(("127.0.0.1", ${GATEWAY_PORT})); s.send(b"x"); print(s.recv(9))\ntry: s.recv(9)\nexcept ConnectionResetError: print("reset")`;
    expect(await text((await spawn("python3", ["-c", code])).stdout)).toBe("b'why'\nreset\n");
  });

  test("an answer to a client that has just hung up is a reset, and not a clean end", async () => {
    const { spawn, relay } = await started();
    const gone = deferred();
    relay.onClient = (client) =>
      client
        .on("gone", gone.resolve)
        .on("end", () => client.end("late"))
        .resume();
    await spawn("python3", [
      "-c",
      `import socket; socket.create_connection(("127.0.0.1", ${GATEWAY_PORT})).close()`,
    ]);
    expect(await gone.promise).toBe(true);
  });
});

function fakeSandbox() {
  const connection = { stdin: new PassThrough().resume(), stdout: new PassThrough() };
  const clients = [];
  const stream = new SandboxStream(connection, { onClient: (client) => clients.push(client), onPacket() {} });
  return { stream, clients, connection, say: (bytes) => connection.stdout.emit("data", bytes) };
}

const full = frame(FRAME.data, CLIENT, Buffer.alloc(65_535));
test.for([
  ["noise for a greeting", [Buffer.from("Welcome to this machine!\n")]],
  ["more than a window", [GREETING, frame(FRAME.open, CLIENT, PORT), ...Array(21).fill(full)]],
  [
    "too many clients",
    [GREETING, ...Array.from({ length: 257 }, (_, n) => frame(FRAME.open, CLIENT + n, PORT))],
  ],
  [
    "credit that was never spent",
    [GREETING, frame(FRAME.open, CLIENT, PORT), frame(FRAME.credit, CLIENT, [1, 0, 0, 0])],
  ],
  ["data for no channel", [GREETING, full]],
])("a sandbox that sends %s is hung up on", ([, chunks]) => {
  const { connection, say } = fakeSandbox();
  for (const chunk of chunks.slice(0, -1)) say(chunk);
  expect(connection.stdin.writableEnded).toBe(false);
  say(chunks.at(-1));
  expect(connection.stdin.writableEnded).toBe(true);
});

test("whatever a sandbox sends, the owner does not throw, and each channel ends with the stream", async () => {
  const frames = fc.tuple(fc.nat(10), fc.constantFrom(0, 1, 2, 3, CLIENT), fc.uint8Array({ maxLength: 9 }));
  const property = fc.asyncProperty(
    fc.array(frames),
    fc.integer({ min: 1, max: 40 }),
    async (list, piece) => {
      const { stream, clients, say } = fakeSandbox();
      const { control, pipes } = stream.openKeeper([true, true, true]);
      const bytes = Buffer.concat([GREETING, ...list.map((each) => frame(...each))]);
      for (let at = 0; at < bytes.length; at += piece) say(bytes.subarray(at, at + piece));
      stream.close();
      for (const channel of [control, ...pipes, ...clients]) {
        if (channel.writable) channel.end();
        if (!channel.closed) await new Promise((resolve) => channel.resume().on("close", resolve));
      }
    },
  );
  await fc.assert(property, { numRuns: 2000 });
});

test.skipIf(process.platform !== "linux" || lacksTool("clang"))(
  "the first process's parser survives fuzzing under the sanitizers",
  { timeout: 3_600_000 },
  () => {
    const folder = scratchFolder();
    const [fuzzer, corpus] = [join(folder, "fuzzer"), join(folder, "corpus")];
    const flags = [
      "-O1",
      "-D_GNU_SOURCE",
      "-fsanitize=fuzzer,address,undefined",
      "-fno-sanitize-recover=all",
    ];
    execFileSync("clang", [...flags, "tests/sandboxes/fuzz-stream.c", "-o", fuzzer]);
    mkdirSync(corpus);
    for (const name of "abcdef") {
      const opening = [
        frame(FRAME.open, 0, `${name}\0text\0`),
        frame(FRAME.open, 2, "c\0x\0"),
        frame(FRAME.data, 0, "data"),
      ];
      const ending = [
        frame(FRAME.credit, 0, [1, 0, 0, 0]),
        frame(FRAME.ack, 0, Buffer.alloc(8)),
        frame(FRAME.close, 0),
      ];
      writeFileSync(join(corpus, name), Buffer.concat([Buffer.of(9), GREETING, ...opening, ...ending]));
    }
    const { status, stderr } = spawnSync(fuzzer, ["-seed=1", `-runs=${RUNS}`, corpus], {
      cwd: folder,
      encoding: "utf8",
    });
    expect([status, stderr.slice(-2000)]).toEqual([0, expect.stringContaining(`Done ${RUNS} runs`)]);
  },
);
