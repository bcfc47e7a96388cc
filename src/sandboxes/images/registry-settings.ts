// The mirrors and certificates that podman and Docker are set up with on this machine.
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { rootCertificates, type SecureContextOptions } from "node:tls";
import { parse } from "smol-toml";
import * as z from "zod";
import { attempt } from "../../scope/attempt.js";
import { namesIn, textOf } from "../readable.js";
import { fullName, isDigest, isOnLoopback, parseReference, type Reference } from "./reference.js";

const SYSTEM_CERTIFICATES = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"];

const placeSchema = z.object({
  location: z.string().default(""),
  insecure: z.boolean().default(false),
  "pull-from-mirror": z.string().optional(),
});
const registrySchema = placeSchema.extend({
  prefix: z.string().optional(),
  blocked: z.boolean().optional(),
  mirror: z.array(placeSchema).default([]),
  "mirror-by-digest-only": z.boolean().optional(),
});
const fileSchema = z.object({ registry: z.array(registrySchema).default([]) });

export interface Location extends Reference {
  /** It may speak plain HTTP, or have any certificate. */
  isInsecure: boolean;
}

const usersFolder = (): string => join(homedir(), ".config/containers");

const filesIn = (folder: string, ending: string): string[] =>
  namesIn(folder)
    .sort()
    .flatMap((name) => (name.endsWith(ending) ? join(folder, name) : []));

/** Later ones override earlier ones. */
function configuredRegistries(): z.output<typeof registrySchema>[] {
  const [own, system] = [join(usersFolder(), "registries.conf"), "/etc/containers/registries.conf"];
  const main = process.env.CONTAINERS_REGISTRIES_CONF || (existsSync(own) ? own : system);
  const additions = [...new Set([main, own])].flatMap((path) => filesIn(`${path}.d`, ".conf"));
  return [main, ...additions].flatMap((path) => {
    if (!existsSync(path)) return [];
    const file = attempt(() => fileSchema.parse(parse(readFileSync(path, "utf8"))));
    if (!file) throw new Error(`the registries in ${path} cannot be read`);
    return file.registry;
  });
}

/** The start of the name that a prefix covers, or nothing. */
function coveredBy(prefix: string, { host }: Reference, name: string): string {
  if (prefix.startsWith("*.")) return host.endsWith(prefix.slice(1)) ? host : "";
  const next = prefix.includes("/") ? /^([/:@]|$)/ : /^\//;
  return name.startsWith(prefix) && next.test(name.slice(prefix.length)) ? prefix : "";
}

/** Where to look for an image, in order: its mirrors, and then its own registry. */
export function locationsOf(reference: Reference): Location[] {
  const name = fullName(reference);
  const matches = configuredRegistries()
    .map((registry) => ({ ...registry, prefix: registry.prefix || registry.location }))
    .filter(({ prefix }) => coveredBy(prefix, reference, name));
  const registry = matches.sort((a, b) => a.prefix.length - b.prefix.length).at(-1);
  if (!registry) return [{ ...reference, isInsecure: isOnLoopback(reference) }];
  if (registry.blocked) throw new Error("registries.conf blocks its registry");
  const covered = coveredBy(registry.prefix, reference, name);
  const unfit = isDigest(reference.version) ? "tag-only" : "digest-only";
  const forAll = registry["mirror-by-digest-only"] && "digest-only";
  const mirrors = registry.mirror.filter((mirror) => (mirror["pull-from-mirror"] ?? forAll) !== unfit);
  return [...mirrors, registry].map(({ location, insecure }) => {
    const moved = parseReference((location || covered) + name.slice(covered.length));
    return { ...moved, isInsecure: insecure || isOnLoopback(moved) };
  });
}

export function certificatesFor(host: string): SecureContextOptions {
  const folders = [usersFolder(), "/etc/containers", "/etc/docker"].map((it) => join(it, "certs.d", host));
  const own = (ending: string): string[] => folders.flatMap((folder) => filesIn(folder, ending));
  const read = (paths: (string | undefined)[]): string[] => paths.flatMap((path) => textOf(path ?? "") || []);
  const { SSL_CERT_FILE, NODE_EXTRA_CA_CERTS } = process.env;
  const authorities = read([...SYSTEM_CERTIFICATES, SSL_CERT_FILE, NODE_EXTRA_CA_CERTS, ...own(".crt")]);
  return {
    ca: [...rootCertificates, ...authorities],
    cert: read(own(".cert"))[0],
    key: read(own(".key"))[0],
  };
}
