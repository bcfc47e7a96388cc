// As much of RFC 1035 as it takes to give a name one IPv4 address.
const HEADER_BYTES = 12;
const LABEL_BYTES_MAX = 63;
const NAME_LENGTH_MAX = 253;
const TYPE_A = 1;
/** An authoritative answer, from a server that offers recursion. */
const ANSWER_FLAGS = 0x8480;
const RECURSION_DESIRED = 0x0100;
const CODES = { empty: 0, failed: 2, unknown: 3 } as const;
/** The question's name, type A, class IN, no time to live, and four bytes. */
const RECORD = Buffer.of(0xc0, HEADER_BYTES, 0, TYPE_A, 0, 1, 0, 0, 0, 0, 0, 4);

/** `empty` means that the name exists, but has no record of that type. */
export type Answer = { address: string } | keyof typeof CODES;

export interface Question {
  /** In lower case. Undefined if no host can have it. */
  name: string | undefined;
  wantsAddress: boolean;
  /** The header and the question, which an answer repeats. */
  bytes: Buffer;
}

export function readQuestion(bytes: Buffer): Question | undefined {
  const labels: string[] = [];
  let at = HEADER_BYTES;
  for (let size = bytes[at]; size; size = bytes[at]) {
    if (size > LABEL_BYTES_MAX) return undefined;
    labels.push(bytes.toString("latin1", at + 1, at + 1 + size));
    at += 1 + size;
  }
  if (bytes.length < at + 5 || bytes.readUInt16BE(4) !== 1) return undefined;
  const name = labels.join(".").toLowerCase();
  // The system would read a name that ends in a number as an address.
  const isHost = labels.every((it) => /^[\w-]+$/.test(it)) && !/(^|\.)(\d*|0x[\da-f]*)$/.test(name);
  return {
    name: isHost && name.length <= NAME_LENGTH_MAX ? name : undefined,
    wantsAddress: bytes.readUInt16BE(at + 1) === TYPE_A,
    bytes: bytes.subarray(0, at + 5),
  };
}

export function writeAnswer({ bytes }: Question, answer: Answer): Buffer {
  const hasAddress = typeof answer === "object";
  const record = hasAddress ? [RECORD, Buffer.from(answer.address.split(".").map(Number))] : [];
  const message = Buffer.concat([bytes, ...record]).fill(0, 6, HEADER_BYTES);
  const code = hasAddress ? 0 : CODES[answer];
  message.writeUInt16BE(ANSWER_FLAGS | (bytes.readUInt16BE(2) & RECURSION_DESIRED) | code, 2);
  message.writeUInt16BE(Number(hasAddress), 6);
  return message;
}
