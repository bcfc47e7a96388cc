// biome-ignore-all lint/suspicious/noTemplateCurlyInString: they are a compose file's variables
import { execFileSync } from "node:child_process";
import { realpathSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readTask } from "../../src/tasks/harbor/index.js";
import { readHarborTask } from "../../src/tasks/harbor/task.js";
import { lacks } from "../support/requires.js";
import { writeFiles } from "../support/sandbox.js";
import { scratchFolder } from "../support/scratch.js";

const inherited = { SET: "set", EMPTY: "", BOTH: "outer" };
const { REINS_TEST_DOCKER: DOCKER } = process.env;

const taskWith = (compose, files = {}) =>
  writeFiles(realpathSync(scratchFolder()), {
    "task.toml": "",
    "instruction.md": "Do it.",
    "tests/test.sh": "",
    "environment/Dockerfile": "FROM scratch",
    "environment/docker-compose.yaml": compose,
    ...files,
  });
const environmentIn = async (folder) => (await readHarborTask(folder, false, { inherited })).environment;

const VALUES = {
  "$SET/${SET}x": "set/setx",
  "[$UNSET]": "[]",
  "$$SET $${SET} 5$": "$SET ${SET} 5$",
  "${UNSET:-a}${EMPTY:-b}${EMPTY-c}${UNSET-d}${SET:-e}": "abdset",
  "${SET:+a}${EMPTY:+b}${EMPTY+c}${UNSET+d}": "ac",
  "${UNSET:-${EMPTY:-$SET}}!": "set!",
  '${UNSET:-{"a":1}}': '{"a":1}',
  "${EMPTY?why}": "",
  "$OWN $BOTH": "own set outer",
  $constructor: "",
};
const FILLED = {
  "environment/.env": "OWN=own $SET # why\nBOTH=inner\n",
  "environment/db.env": `# A comment\r\nexport A = 1\r\nB='$SET'\r\nC="x\\n$SET \\$A"\r\nSET\r\nV0=overridden\r\n`,
};
const filledCompose = JSON.stringify({
  services: {
    db: {
      image: "db:${TAG:-16}",
      command: `sh -c 'echo "a b"' "c \\" d" e\\ f ""`,
      env_file: "db.env",
      environment: {
        ...Object.fromEntries(Object.keys(VALUES).map((it, n) => [`V${n}`, it])),
        N: 5,
        BOTH: null,
      },
    },
  },
});
const EXPECTED = {
  command: ["sh", "-c", 'echo "a b"', 'c " d', "e f", ""],
  env: {
    ...Object.fromEntries(Object.values(VALUES).map((it, n) => [`V${n}`, it])),
    ...{ N: "5", BOTH: "outer", A: "1", B: "$SET", C: "x\nset $A", SET: "set" },
  },
};

test("variables are expanded, and a command is split", async () => {
  const [{ image, command, env }] = (await environmentIn(taskWith(filledCompose, FILLED))).services;
  expect({ image, command, env }).toEqual({ image: { reference: "db:16" }, ...EXPECTED });
});

test.skipIf(lacks("docker-compose", DOCKER))("Docker Compose reads that file in the same way", () => {
  const options = {
    cwd: join(taskWith(filledCompose, FILLED), "environment"),
    env: inherited,
    stdio: "pipe",
  };
  const printed = execFileSync(join(DOCKER, "docker-compose"), ["config", "--format=json"], options);
  const { command, environment } = JSON.parse(String(printed).replaceAll("$$", "$")).services.db;
  expect({ command, env: environment }).toEqual(EXPECTED);
});

test("an older task's file, which repeats Harbor's own, changes only what it adds", async () => {
  const compose = `x-limits: &limits { cpus: "\${CPUS}", memory: "\${MEMORY}" }
services:
  main:
    build: { context: "\${CONTEXT_DIR}" }
    image: \${MAIN_IMAGE_NAME}
    environment: ["TEST_DIR=\${TEST_DIR}", MODE]
    volumes:
      - \${HOST_VERIFIER_LOGS_PATH}:\${ENV_VERIFIER_LOGS_PATH}
    deploy: { resources: { limits: *limits } }
  debug: { image: debug, profiles: [tools] }
  db:
    image: db
    shm_size: 1.5gb
    ports: ["5432:5432", 80]
    healthcheck: { interval: 1m30s, timeout: 500ms }`;
  const settings = '[environment]\ncpus = 2\nmemory_mb = 512\nenv = { MODE = "${SET}" }';
  const folder = taskWith(compose, { "task.toml": settings });
  expect(await environmentIn(folder)).toMatchObject({
    image: { context: join(folder, "environment") },
    cpus: 2,
    memoryBytes: 2 ** 29,
    main: { env: { TEST_DIR: "", MODE: "set" }, volumes: [] },
    services: [
      { memoryFolders: { "/dev/shm": 1.5 * 2 ** 30 }, healthcheck: { intervalMs: 90_000, timeoutMs: 500 } },
    ],
  });
});

test.each([
  ["privileged: true, ulimits: {}", "sets (services.db.privileged: true, services.db.ulimits)"],
  ["network_mode: 'service:main'", "services.db.network_mode: service:main"],
  ["cap_add: [CHOWN, NET_ADMIN]", "sets (services.db.cap_add: NET_ADMIN)"],
  ["ports: ['53:53/udp']", "services.db.ports: 53:53/udp"],
  ["deploy: {replicas: 2}", "services.db.deploy.replicas: 2"],
  ["networks: {default: {ipv4_address: 10.0.0.2}}", "services.db.networks.default.ipv4_address"],
  ["extra_hosts: ['host:host-gateway']", "host-gateway"],
  ["volumes: ['/var/run/docker.sock:/sock']", "names /var/run/docker.sock, which is outside"],
  ["volumes: ['~/.ssh:/keys']", "names ~/.ssh, which is outside"],
  ["volumes: ['../..:/up']", "names ../.., which is outside"],
  ["volumes: ['./x:/reins/private']", "services.db.volumes.target: /reins/private"],
  ["volumes: ['../out:/out']", "names ../out, which is outside"],
  ["volumes: ['..:/task']", "its out is a link that leads out of it"],
  ["env_file: /etc/passwd", "names /etc/passwd, which is outside"],
  ["build: {dockerfile: /etc/passwd}", "names /etc/passwd, which is outside"],
  ["build: ./absent", "it has no environment/absent/Dockerfile"],
  ["volumes: ['data:/data']", "does not declare the volume data"],
  ["networks: [back]", "does not declare the network back"],
  ["depends_on: [cache]", "has db depend on cache, which it does not have"],
  ["depends_on: [db]", "depend on each other (db, db)"],
  ["shm_size: plenty", "bad services.db.shm_size (Use a size such as 64m)"],
  [`command: 'echo "a'`, "bad services.db.command (Use a list, or a line whose quotes are closed)"],
  ["user: '${EMPTY:?name one}'", "needs the variable EMPTY, which is not set (name one)"],
  ["user: '${SET/a/b}'", "has ${SET/a/b}, which is no variable"],
])("a service with %s is refused", async (keys, message) => {
  const folder = taskWith(`services: {db: {image: db, ${keys}}}`);
  symlinkSync("/etc", join(folder, "out"));
  await expect(environmentIn(folder)).rejects.toThrow(message);
});

test("a variable that turns out to hold the gateway's key is not handed over", async () => {
  const task = await readTask(taskWith("services: {db: {image: db, environment: [SET]}}"), {}, { inherited });
  expect(() => task.compile({}, { inherited: {} })).toThrow("asks for SET, which holds the gateway's key");
});

test("a volume that a folder of Reins's would cover is refused", async () => {
  const folder = taskWith("services: {main: {volumes: ['./db:/logs/db']}}");
  await expect(environmentIn(folder)).rejects.toThrow("mounts /logs/db in main");
});

test("an artifact of a service that is not started is refused", async () => {
  const folder = taskWith("services:", { "task.toml": 'artifacts = [{ source = "/a", service = "db" }]' });
  await expect(environmentIn(folder)).rejects.toThrow("it names the service db");
});
