// The name of an image in a registry. Only a name that fits this grammar reaches a program's arguments or a URL.

const DOCKER_HUB = "docker.io";
const LENGTH_MAX = 512;
const HOST = /^([a-z\d]([a-z\d.-]*[a-z\d])?|\[[\da-f:]+\])(:\d+)?$/i;
const PATH_PART = /^[a-z\d]+((\.|__?|-+)[a-z\d]+)*$/;
const PARTS = /^(.+?)(?::(\w[\w.-]{0,127}))?(?:@(sha256:[\da-f]{64}))?$/;

export interface Reference {
  host: string;
  repository: string;
  /** A digest, or else a tag. */
  version: string;
}

export const isDigest = (version: string): boolean => version.includes(":");

/** As Docker reads a name: it is Docker Hub's unless it begins with a host. */
export function parseReference(text: string): Reference {
  const short = text.length <= LENGTH_MAX ? text.replace(/^docker:\/\//, "") : "";
  const [, name = "", tag = "latest", digest] = PARTS.exec(short) ?? [];
  const path = name.split("/");
  const hasHost = path.length > 1 && /[.:]|^localhost$/.test(path[0] ?? "");
  const host = hasHost ? (path.shift() ?? "").replace(/^index\.(?=docker\.io$)/, "") : DOCKER_HUB;
  if (!HOST.test(host) || !path.every((part) => PATH_PART.test(part)))
    throw new Error("that is no image's name, which is written in lower case as [HOST/]NAME[:TAG][@DIGEST]");
  if (host === DOCKER_HUB && path.length === 1) path.unshift("library");
  return { host, repository: path.join("/"), version: digest ?? tag };
}

export const fullName = ({ host, repository, version }: Reference): string =>
  `${host}/${repository}${isDigest(version) ? "@" : ":"}${version}`;

/** As in Docker, a registry on this machine needs no certificate. */
export const isOnLoopback = ({ host }: Reference): boolean =>
  /^(localhost|127(\.\d+){3}|\[::1\])(:|$)/.test(host);

export const isOnDockerHub = ({ host }: Reference): boolean => host === DOCKER_HUB;
