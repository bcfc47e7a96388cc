// What a Dockerfile needs before it can be built.

/** Syntax that came with Docker's BuildKit, and the first version of each other builder that knows it. */
const FEATURES = [
  { name: "a heredoc", pattern: /^(RUN|COPY|ADD)\s(.*\s)?\d*<<-?["']?\w/i, buildah: "1.33", podman: "4.8" },
  { name: "--link", pattern: /^(COPY|ADD)\s+(--\S+\s+)*--link\b/i, buildah: "1.41", podman: "5.6" },
];

export type Feature = (typeof FEATURES)[number];

export interface DockerfileNeeds {
  /** The images that it starts from or copies from. */
  images: string[];
  features: Feature[];
}

/** Each on one line, without comments and without the text of heredocs. */
function instructionsIn(text: string): string[] {
  const instructions: string[] = [];
  let [instruction, ends]: [string, string[]] = ["", []];
  for (const line of text.split("\n").map((each) => each.trim())) {
    if (ends.length > 0) {
      if (line === ends[0]) ends.shift();
    } else if (line !== "" && !line.startsWith("#")) {
      instruction += line.replace(/\\$/, " ");
      if (line.endsWith("\\")) continue;
      // In quotes or in arithmetic, `<<` begins no heredoc.
      const bare = instruction.replace(/(<<-?)["'](\w+)["']|"[^"]*"|'[^']*'|\$\(\(.*?\)\)/g, "$1$2");
      ends = Array.from(bare.matchAll(/\s\d*<<-?(\w+)/g), ([, end = ""]) => end);
      instructions.push(/^(RUN|COPY|ADD)\s/i.test(instruction) ? bare : instruction);
      instruction = "";
    }
  }
  return instructions;
}

export function needsOf(text: string, args: Readonly<Record<string, string>> = {}): DockerfileNeeds {
  const instructions = instructionsIn(text);
  const [stages, images] = [new Set(["scratch"]), new Set<string>()];
  const defaults = new Map(Object.entries(args));
  const expanded = (word: string): string =>
    word
      .replace(/["']/g, "")
      .replace(
        /\$(\w+)|\$\{(\w+)(?::-([^}]*))?\}/g,
        (_, bare, name, other = "") => defaults.get(bare ?? name) || other,
      );
  for (const instruction of instructions) {
    for (const [, name = "", value = ""] of /^ARG\s/i.test(instruction)
      ? instruction.matchAll(/(\w+)=(\S*)/g)
      : [])
      if (!defaults.has(name)) defaults.set(name, expanded(value));
    const [, base, stage] = /^FROM\s+(?:--\S+\s+)*(\S+)(?:\s+AS\s+(\S+))?/i.exec(instruction) ?? [];
    const [, flags = ""] = /^(?:COPY|RUN)((?:\s+--\S+)+)/i.exec(instruction) ?? [];
    const sources = Array.from(flags.matchAll(/[-=,]from=([^\s,]+)/g), ([, source]) => source);
    for (const name of [base, ...sources].map((word = "") => expanded(word)))
      if (!/^\d*$/.test(name) && !stages.has(name.toLowerCase())) images.add(name);
    if (stage) stages.add(stage.toLowerCase());
  }
  const features = FEATURES.filter(({ pattern }) => instructions.some((it) => pattern.test(it)));
  return { images: [...images], features };
}
