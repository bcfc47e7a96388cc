import { execFileSync } from "node:child_process";
import { dirname, join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { readQuestion, writeAnswer } from "../../src/sandboxes/network/dns.js";
import { Network } from "../../src/sandboxes/network/network.js";
import { readPacket, refusalOf } from "../../src/sandboxes/network/packets.js";
import { benchmark, rewardIf, script } from "../harbor/rig.js";
import { lacks, lacksTool } from "../support/requires.js";
import { sh } from "../support/run.js";
import { ENGINES, machine, USERS, writeFiles } from "../support/sandbox.js";
import { lacksRoot, outside } from "./outside.js";

const { REINS_TEST_DEBIAN: DEBIAN, REINS_TEST_HARBOR: PYTHON_TOOLS } = process.env;

// Nothing is sent to these addresses: the rule is a function of them.
const PUBLIC = "198.51.100.7";
test.each([
  ["none", "example.com", PUBLIC, 443, false],
  ["any", "example.com", PUBLIC, 443, true],
  ["Example.com., b.org", "example.com", PUBLIC, 443, true],
  ["example.com", "www.example.com", PUBLIC, 443, false],
  ["*.example.com", "a.b.example.com", PUBLIC, 443, true],
  ["*.example.com", "badexample.com", PUBLIC, 443, false],
  ["example.com:443", "example.com", PUBLIC, 22, false],
  ["198.51.100.0/24", PUBLIC, PUBLIC, 80, true],
  ["[2001:db8::1]:80", "2001:db8::1", "2001:db8::1", 80, true],
  ...[
    "127.0.0.1",
    "127.9.9.9",
    "0.0.0.0",
    "::1",
    "::",
    "::ffff:7f00:1",
    "169.254.169.254",
    "::ffff:a9fe:a9fe",
    "fe80::1",
  ].flatMap((address) => [
    ["any", address, address, 80, false],
    ["rebound.example.com", "rebound.example.com", address, 80, false],
  ]),
  ...[
    "10.1.2.3",
    "172.31.0.1",
    "192.168.1.1",
    "100.64.0.1",
    "fd12::1",
    "::ffff:a01:203",
    "224.0.0.1",
  ].flatMap((address) => [
    ["any", address, address, 80, false],
    ["any", "db.example.com", address, 80, false],
    ["any,db.example.com:81", "db.example.com", address, 80, false],
    ["db.example.com", "db.example.com", address, 80, true],
    ["*.example.com", "db.example.com", address, 80, true],
  ]),
  ["any", "172.32.0.1", "172.32.0.1", 80, true],
  ["any,10.0.0.0/8", "db.example.com", "10.1.2.3", 80, true],
  ["any", "localhost", "127.0.0.1", 80, false],
  ["any,localhost:80", "localhost", "127.0.0.1", 80, true],
  ["any,127.0.0.1:80", "127.0.0.1", "127.0.0.1", 81, false],
  ["169.254.1.1", "169.254.1.1", "169.254.1.1", 80, true],
])("under %s, %s at %s port %d is allowed: %s", (text, host, address, port, isAllowed) => {
  expect(new Network(text).mayConnect(host, address, port)).toBe(isAllowed);
});

test.each(["https://pypi.org", "none,pypi.org", "10.0.0.0/99", "*", "db:0", "db:70000"])(
  "--network %s is refused",
  (text) => {
    expect(() => new Network(text)).toThrow("--network");
  },
);

const questionFor = (...labels) =>
  Buffer.from(
    `id\x01\0\0\x01\0\0\0\0\0\0${labels.map((it) => String.fromCharCode(it.length) + it).join("")}\0\0\x01\0\x01`,
    "latin1",
  );

test.each([
  [["PyPI", "org"], "pypi.org"],
  [["a.b", "org"], undefined],
  [["a\r\nb", "org"], undefined],
  [["127", "1"], undefined],
  [["0x7f000001"], undefined],
  [[], undefined],
])("a question about %j is about the host %s", (labels, name) => {
  expect(readQuestion(questionFor(...labels)).name).toBe(name);
});

test("no packet makes its readers throw", () => {
  const valid = Buffer.concat([Buffer.alloc(28, 0x45), questionFor("pypi", "org")]);
  const changes = fc.array(fc.tuple(fc.nat(valid.length - 1), fc.nat(255)), { maxLength: 4 });
  const property = fc.property(changes, fc.nat(valid.length * 2), (list, size) => {
    const bytes = Buffer.from(valid);
    for (const [at, byte] of list) bytes[at] = byte;
    const packet = readPacket(bytes.subarray(0, size));
    const question = packet && readQuestion(packet.body);
    if (packet) expect(readPacket(refusalOf(packet, "port")).to.address).toBe(packet.from.address);
    if (question)
      expect(readQuestion(writeAnswer(question, { address: "1.2.3.4" })).name).toBe(question.name);
  });
  fc.assert(property, { numRuns: 3000 });
});

/** Prints what becomes of a connection to each HOST:PORT. */
const CONNECT = `import errno, socket, sys
for given in sys.argv[1:]:
    try: print(socket.create_connection(given.split(":"), 9).recv(99).decode().strip())
    except socket.gaierror: print("no such name")
    except OSError as error: print(errno.errorcode[error.errno])`;

async function beside(options = {}) {
  const { folder, prefix } = await outside();
  const made = machine({ ...options, prefix, files: { "connect.py": CONNECT } });
  async function rowUnder(network, args, more) {
    const { rows, stderr } = await made.run(
      ["tasks.jsonl", "--mount=.", "--network", network, ...args],
      more,
    );
    expect(rows, stderr).toHaveLength(1);
    return { ...rows[0], lines: rows[0].output.trim().split("\n") };
  }
  return { ...made, served: folder, rowUnder };
}
const connecting = (...targets) => ["--", "/usr/bin/python3", "connect.py", ...targets];
const python = (code) => ["--", "/usr/bin/python3", "-c", `import socket, threading\n${code}`];

describe.skipIf(lacksRoot).each(ENGINES)("on %s", () => {
  test.for(USERS)(
    "as %s, a connection succeeds or fails as the network allows and the far end answers",
    async (user) => {
      const { rowUnder } = await beside({ user });
      const expected = {
        "far.test:5432": "hello",
        "far.test:5433": "ECONNREFUSED",
        "203.0.113.9:5432": "hello",
        "office.test:5432": "hello",
        "office.test:7000": "ENETUNREACH",
        "other.test:5432": "no such name",
        "203.0.113.5:5432": "ENETUNREACH",
        "localhost:5432": "ECONNREFUSED",
        "localhost:7000": "bye",
        "host.reins.internal:7000": "bye",
        "host.reins.internal:5432": "ENETUNREACH",
      };
      const row = await rowUnder(
        "far.test,203.0.113.9,office.test:5432,localhost:7000",
        connecting(...Object.keys(expected)),
      );
      expect(row.lines).toEqual(Object.values(expected));
      expect(row.sandbox.hosts_by_stage).toEqual({
        agent: {
          reached: ["far.test", "203.0.113.9", "office.test", "localhost"],
          refused: ["office.test", "other.test", "203.0.113.5", "localhost"],
          unreached: ["far.test"],
        },
      });
    },
  );

  test("any reaches neither the local network nor this machine, and host does", async () => {
    const { rowUnder } = await beside();
    const agent = connecting(
      ...["far.test", "office.test", "10.9.0.5", "localhost"].map((host) => `${host}:5432`),
    );
    expect((await rowUnder("any", agent)).lines).toEqual([
      "hello",
      "no such name",
      "ENETUNREACH",
      "ECONNREFUSED",
    ]);
    expect((await rowUnder("host", agent)).lines).toEqual(Array(4).fill("hello"));
  });

  test("each stage's hosts are recorded apart", async () => {
    const { rowUnder } = await beside();
    const scripts = ["--setup=curl other.test", "--check=curl 203.0.113.7", "--teardown=curl office.test"];
    expect((await rowUnder("any", [...scripts, ...sh("curl far.test")])).sandbox).toMatchObject({
      reached_hosts: ["far.test"],
      refused_hosts: ["office.test"],
      hosts_by_stage: {
        setup: { reached: ["other.test"] },
        check: { reached: ["203.0.113.7"] },
        teardown: { refused: ["office.test"] },
      },
    });
  });

  test("the agent's own server answers to each of its names, and takes no connection that is meant for the outside", async () => {
    const { rowUnder } = await beside();
    const agent = sh(`echo own > /tmp/index.html; busybox httpd -p 5432 -h /tmp; env | grep -i _proxy=
      for host in localhost 0.0.0.0 mine.test app.localhost $(hostname) $(hostname -I | cut -d' ' -f1); do curl -s $host:5432; done
      python3 connect.py far.test:5432`);
    const { lines, sandbox } = await rowUnder("far.test", agent);
    expect([lines, sandbox.refused_hosts]).toEqual([[...Array(6).fill("own"), "hello"], []]);
  });

  test("data, each direction's end and a reset all arrive", async () => {
    const { rowUnder } = await beside();
    const agent = python(`import os
data, echo = os.urandom(20_000_000), socket.create_connection(("far.test", 5432))
threading.Thread(target=lambda: (echo.sendall(data), echo.shutdown(socket.SHUT_WR))).start()
print(echo.makefile("rb").read() == b"hello\\n" + data)
broken = socket.create_connection(("far.test", 7001)); broken.send(b"x")
try: broken.recv(1)
except ConnectionResetError: print("reset")`);
    expect((await rowUnder("any", agent)).lines).toEqual(["True", "reset"]);
  });

  test("a port can be used again at once, and connections beyond the limit wait while the check runs", async () => {
    const { rowUnder } = await beside();
    const agent = python(`import os, time
for _ in range(50):
    again = socket.create_connection(("203.0.113.5", 7000), 9, ("", 4000)); assert again.makefile().read() == "bye\\n"; again.close(); time.sleep(0.005)
held = [socket.create_connection(("203.0.113.5", 5432)) for _ in range(512)]
late = socket.socket(); late.settimeout(0.5)
print(late.connect_ex(("203.0.113.5", 5432)) != 0, flush=True)
held.pop().close(); late.settimeout(9); print(late.recv(99).decode(), flush=True)
if os.fork() == 0: time.sleep(60)`);
    const row = await rowUnder("any", ["--keep-leftovers", "--check=true", ...agent]);
    expect([row.lines, row.reward]).toEqual([["True", "hello"], 1]);
  });

  test("a connection ends when a later stage may not reach its host", async () => {
    const { prefix } = await outside();
    const hold =
      "(echo one; until [ -e go ]; do sleep 0.05; done; echo two; sleep 9) | nc far.test 5432 > heard &";
    const { run, image } = benchmark(
      {
        one: {
          "task.toml": '[environment]\nworkdir = "/app"\n[verifier]\nnetwork_mode = "no-network"',
          "solution/solve.sh": script(`${hold}\nuntil grep -qs one heard; do sleep 0.05; done`),
          "tests/test.sh": rewardIf("touch go; sleep 1; ! grep -q two heard"),
        },
      },
      { prefix },
    );
    const { rows, stderr } = await run(["tasks", ...image, "--oracle"]);
    expect(rows, stderr).toMatchObject([{ score: 1, sandbox: { reached_hosts: ["far.test"] } }]);
  });

  test("the way out leads through this machine's own proxy", async () => {
    const { rowUnder } = await beside();
    const agent = sh(`curl -s -H "host: other.test" behind.test/page; curl -s behind.test:8080/
      python3 connect.py behind.test:443 office.test:5432 other.test:443; curl -s far.test`);
    const proxy = "http://me:hush@127.0.0.1:3128";
    const env = { http_proxy: proxy, https_proxy: proxy, no_proxy: "far.test" };
    expect((await rowUnder("behind.test,office.test,far.test", agent, { env })).lines).toEqual([
      `http://behind.test/page Basic ${btoa("me:hush")}`,
      `http://behind.test:8080/ Basic ${btoa("me:hush")}`,
      "tunnel to behind.test:443",
      "hello",
      "no such name",
      "far.test",
    ]);
  });

  test("a host behind a proxy that is down is recorded as unreached", async () => {
    const { rowUnder } = await beside();
    const env = { http_proxy: "127.0.0.1:3129", https_proxy: "127.0.0.1:3129" };
    const row = await rowUnder("any", sh("curl -s plain.test; curl -s https://secure.test; true"), { env });
    expect(row.sandbox.hosts_by_stage.agent.unreached).toEqual(["plain.test", "secure.test"]);
  });

  test.skipIf(lacks("Debian", DEBIAN) || lacksTool("dpkg-deb"))(
    "apt installs a package",
    { timeout: 120_000 },
    async () => {
      const { rowUnder, served } = await beside();
      const control = "Package: greet\nVersion: 1\nArchitecture: all\nMaintainer: x\nDescription: x\n";
      writeFiles(served, {
        "deb/DEBIAN/control": control,
        "deb/usr/bin/greet": "#!/bin/sh\necho from apt\n",
      });
      const index = `dpkg-deb -b deb greet.deb; printf '%sFilename: greet.deb\\nSize: %s\\nSHA256: %.64s\\n' "$0" $(stat -c %s greet.deb) "$(sha256sum greet.deb)" > Packages`;
      execFileSync("sh", ["-ec", index, control], { cwd: served });
      const agent =
        sh(`echo 'deb [trusted=yes] http://far.test/ ./' > /etc/apt/sources.list; rm -f /etc/apt/apt.conf.d/*
      apt-get update >&2; apt-get install -y greet >&2; greet`);
      const row = await rowUnder("far.test", [`--image=${DEBIAN}`, ...agent]);
      expect([row.lines, row.sandbox.reached_hosts, row.sandbox.refused_hosts]).toEqual([
        ["from apt"],
        ["far.test"],
        [],
      ]);
    },
  );

  test.skipIf(lacks("pip and uv", PYTHON_TOOLS) || lacksTool("git"))(
    "pip, uv, npm, git and fetch each reach a server",
    { timeout: 120_000 },
    async () => {
      const { rowUnder, served } = await beside();
      const wheel = "greet-1-py3-none-any.whl";
      writeFiles(served, {
        "simple/greet/index.html": `<a href="/${wheel}">${wheel}</a>`,
        "greet-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1\n",
        "greet-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "greet-1.dist-info/RECORD": "",
        "greet.py": "hello\n",
        "package/package.json": '{"name":"greet","version":"1.0.0"}',
        "package/greet.js": "hello\n",
        "npm/greet":
          '{"name":"greet","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"greet","version":"1.0.0","dist":{"tarball":"http://far.test/npm/greet.tgz"}}}}',
      });
      const pack = `python3 -m zipfile -c ${wheel} greet.py greet-1.dist-info; tar czf npm/greet.tgz package; cd package
      git init -q; git add .; git -c user.name=x -c user.email=x@x commit -qm x; git update-server-info`;
      execFileSync("sh", ["-ec", pack], { cwd: served });
      const agent = sh(
        `cd "$REINS_WORKDIR"; index="--index-url http://far.test/simple --trusted-host far.test greet"
      "$1/pip" install -q --disable-pip-version-check --target pip $index >&2
      "$1/uv" pip install -q --python "$1/python" --target uv $index
      npm install --silent --no-audit --no-update-notifier --prefix npm --registry http://far.test/npm greet
      git clone -q http://far.test/package/.git git
      cat pip/greet.py uv/greet.py npm/node_modules/greet/greet.js git/greet.js
      node -e 'fetch("http://far.test/greet.py").then((answer) => answer.text()).then(console.log)'`,
        PYTHON_TOOLS,
      );
      const mounts = [join(PYTHON_TOOLS, "../.."), join(dirname(process.execPath), "..")].map(
        (path) => `--mount=${path}`,
      );
      const row = await rowUnder("far.test", [...mounts, ...agent]);
      expect(row.lines, row.stderr_tail).toEqual(Array(5).fill("hello"));
    },
  );
});
