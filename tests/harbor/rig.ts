import { join } from "node:path";
import { busyboxIn, machine } from "../support/sandbox.js";

export const script = (text) => `#!/bin/sh\n${text}\n`;
export const rewardIf = (condition) =>
  script(`if ${condition}; then echo 1; else echo 0; fi > /logs/verifier/reward.txt`);

const PLAIN = {
  "task.toml": '[environment]\nworkdir = "/app"\n',
  "instruction.md": "Make the file done.\n",
  "environment/Dockerfile": "FROM localhost/base\n",
  "solution/solve.sh": script("touch done"),
  "tests/test.sh": rewardIf("[ -e /app/done ]"),
};

/** A machine with these tasks in `tasks/`, each a plain one but for its own files. `image` is the flag for busybox. */
export function benchmark(tasks, options = {}) {
  const files = Object.entries(tasks).flatMap(([name, own]) =>
    Object.entries({ ...PLAIN, ...own }).flatMap(([path, text]) =>
      text === null ? [] : [[`tasks/${name}/${path}`, text]],
    ),
  );
  const made = machine({ ...options, files: { ...Object.fromEntries(files), ...options.files } });
  return { ...made, image: ["--image", busyboxIn(join(made.root, "image"))] };
}
