// Asks Docker the probes again, and writes answers.json. Its arguments are a command that runs shell code where Docker is:
//   npx tsx tests/sandboxes/docker/record.ts sh -c
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { quote } from "shell-quote";
import { answersIn, IMAGE_USERS, probeImageIn, SCRIPT, SETTINGS } from "./probes.js";

const [program = "sh", ...args] = process.argv.slice(2);
const docker = (words: string[], input: string | Buffer = ""): string =>
  execFileSync(program, [...args, quote(["docker", ...words])], { input, encoding: "utf8" }).trim();

const root = mkdtempSync(join(tmpdir(), "reins-probes-"));
const image = docker(["import", "-"], probeImageIn(root));
rmSync(root, { recursive: true });
const flags = [...SETTINGS.Env.map((variable) => `--env=${variable}`), `--workdir=${SETTINGS.WorkingDir}`];
const answers = IMAGE_USERS.map((user) => [
  user,
  answersIn(
    docker(["run", "--rm", "-i", `--user=${user}`, ...flags, image, "sh", "-c", 'eval "$(cat)"'], SCRIPT),
  ),
]);
docker(["rmi", image]);
const recorded = {
  docker: docker(["version", "--format={{.Server.Version}}"]),
  ...Object.fromEntries(answers),
};
writeFileSync(join(import.meta.dirname, "answers.json"), `${JSON.stringify(recorded, null, 2)}\n`);
