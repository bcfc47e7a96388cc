// Files on their way into or out of a sandbox, and their form on the wire. native/sandbox/archive.c is the other end.

const KINDS = ["end", "folder", "file", "link", "other", "gone"] as const;
const HEADER_BYTES = 32;
const NO_OWNER = 0xffffffff;
const NO_TIME = -1n;
const LINK_BYTES_MAX = 4096;
const CHUNK_BYTES = 64 * 1024;
/** An empty file takes room too. */
const ENTRY_BYTES_MIN = 512;
/** Windows reads the last two as parts of a path. */
const NO_NAME = process.platform === "win32" ? /^\.{0,2}$|[/\0\\:]/ : /^\.{0,2}$|[/\0]/;

export interface Entry {
  /** A pipe, a socket or a device is `other`, and is never made again. What is `gone` is removed. */
  kind: Exclude<(typeof KINDS)[number], "end">;
  /** 0 for the first entry, which is the whole. Any other lies in the last folder of the depth before. */
  depth: number;
  /** One part of a path. It need not be UTF-8. */
  name: Buffer;
  mode: number;
  /** An entry that has one is exact: it keeps its whole mode, and takes the place of whatever is at its path. */
  owner?: { uid: number; gid: number };
  /** Default: when it is made. */
  modifiedNs?: bigint;
  size: number;
  /** A file's bytes or a link's target. They can be read only until the next entry is asked for. */
  content: AsyncIterable<Buffer> | Iterable<Buffer>;
}

/** One file, link or folder, with all that is in it. It has no entry if there was no such thing. */
export interface Archive extends AsyncIterable<Entry> {
  /** Where it is on this machine. A sandbox that can see that path need not copy it. */
  readonly localPath?: string;
}

export const NAMELESS: Buffer = Buffer.alloc(0);

export const roomOf = ({ size }: Entry): number => Math.max(size, ENTRY_BYTES_MIN);

export async function* fileOf(text: string): Archive {
  const bytes = Buffer.from(text);
  yield { kind: "file", depth: 0, name: NAMELESS, mode: 0o644, size: bytes.length, content: [bytes] };
}

/** A child's path may have several parts. By default, any user of an image can write to the folder. */
export async function* folderOf(children: Iterable<readonly [string, Archive]> = [], mode = 0o777): Archive {
  yield { kind: "folder", depth: 0, name: NAMELESS, mode, size: 0, content: [] };
  for (const [path, child] of children) {
    const [first = "", ...rest] = path.split("/").filter(Boolean);
    for await (const entry of rest.length > 0 ? folderOf([[rest.join("/"), child]], mode) : child)
      yield { ...entry, depth: entry.depth + 1, name: entry.depth > 0 ? entry.name : Buffer.from(first) };
  }
}

export async function contentOf({ content }: Entry): Promise<Buffer> {
  const chunks: Buffer[] = [];
  for await (const chunk of content) chunks.push(chunk);
  return Buffer.concat(chunks);
}

export async function* encode(archive: Archive): AsyncGenerator<Buffer> {
  for await (const { kind, depth, name, mode, owner, modifiedNs = NO_TIME, size, content } of archive) {
    const header = Buffer.alloc(HEADER_BYTES);
    header.writeUInt8(KINDS.indexOf(kind));
    header.writeUInt8(name.length, 1);
    header.writeUInt16LE(mode, 2);
    header.writeUInt32LE(depth, 4);
    header.writeBigUInt64LE(BigInt(size), 8);
    header.writeBigInt64LE(modifiedNs, 16);
    header.writeUInt32LE(owner?.uid ?? NO_OWNER, 24);
    header.writeUInt32LE(owner?.gid ?? NO_OWNER, 28);
    yield Buffer.concat([header, name]);
    let left = size;
    for await (const chunk of content) {
      left -= chunk.length;
      yield chunk;
    }
    if (left !== 0) throw new Error(`${name} changed while it was copied`);
  }
  yield Buffer.alloc(HEADER_BYTES);
}

/** The bytes come out of a sandbox, so nothing in them is believed. No entry can name a path outside the first. */
export async function* decode(source: AsyncIterable<Buffer>): Archive {
  const chunks = source[Symbol.asyncIterator]();
  let [held, left] = [NAMELESS, 0];
  async function take(bytesMax: number): Promise<Buffer> {
    while (held.length === 0) held = (await chunks.next()).value ?? refuse("it was cut short");
    const taken = held.subarray(0, bytesMax);
    held = held.subarray(taken.length);
    return taken;
  }
  async function exactly(size: number): Promise<Buffer> {
    let bytes = NAMELESS;
    while (bytes.length < size) bytes = Buffer.concat([bytes, await take(size - bytes.length)]);
    return bytes;
  }
  async function* content(): AsyncGenerator<Buffer> {
    while (left > 0) {
      const chunk = await take(Math.min(left, CHUNK_BYTES));
      left -= chunk.length;
      yield chunk;
    }
  }

  for (let depthMin = 0, depthMax = 0; ; depthMin = 1) {
    const header = await exactly(HEADER_BYTES);
    const kind = KINDS[header.readUInt8()] ?? refuse("an entry is of no known kind");
    if (kind === "end") return;
    const [depth, size] = [header.readUInt32LE(4), Number(header.readBigUInt64LE(8))];
    const name = await exactly(header.readUInt8(1));
    if (depth < depthMin || depth > depthMax) refuse("an entry is in no folder");
    if (depth > 0 && NO_NAME.test(name.toString("latin1"))) refuse("an entry's name is a path");
    if (kind !== "file" && size > (kind === "link" ? LINK_BYTES_MAX : 0)) refuse("an entry is too large");
    depthMax = kind === "folder" ? depth + 1 : depth;
    left = size;
    const [uid, gid] = [header.readUInt32LE(24), header.readUInt32LE(28)];
    const owner = uid === NO_OWNER ? undefined : { uid, gid };
    const [mode, time] = [header.readUInt16LE(2) & (owner ? 0o7777 : 0o777), header.readBigInt64LE(16)];
    yield {
      kind,
      depth,
      name,
      mode,
      owner,
      modifiedNs: time < 0 ? undefined : time,
      size,
      content: content(),
    };
    for await (const _ of content());
  }
}

function refuse(reason: string): never {
  throw new Error(`the sandbox sent a broken archive: ${reason}`);
}

/** Fails before the entry that would take it over the limit. */
export async function* bounded(archive: Archive, bytesMax: number): Archive {
  let bytes = 0;
  for await (const entry of archive) {
    bytes += roomOf(entry);
    if (bytes > bytesMax) throw new Error(`it is larger than ${bytesMax} bytes`);
    yield entry;
  }
}
