// The few IPv4 packets that the relay reads and writes itself. The sandbox's kernel handles all the others.
const PROTOCOL = { icmp: 1, tcp: 6, udp: 17 } as const;
const IP_HEADER_BYTES = 20;
/** UDP's and ICMP's whole header, and TCP's as far as its sequence number. */
const HEADER_BYTES = 8;
const HOPS = 64;
const DESTINATION_UNREACHABLE = 3;
/** A program's `connect` fails with ENETUNREACH, EHOSTUNREACH or ECONNREFUSED. */
const UNREACHABLE = { network: 0, host: 1, port: 3 } as const;

export type Unreachable = keyof typeof UNREACHABLE;

export interface Endpoint {
  address: string;
  port: number;
}

/** The first packet of a TCP connection, or a datagram for a name server. */
export interface Packet {
  kind: "connection" | "question";
  from: Endpoint;
  to: Endpoint;
  /** The same for a packet that is sent again. */
  key: string;
  head: Buffer;
  body: Buffer;
}

export function readPacket(bytes: Buffer): Packet | undefined {
  const start = ((bytes[0] ?? 0) & 15) * 4;
  if (start < IP_HEADER_BYTES || bytes.length < start + HEADER_BYTES) return undefined;
  const endpoint = (side: number): Endpoint => ({
    address: bytes.subarray(12 + 4 * side, 16 + 4 * side).join("."),
    port: bytes.readUInt16BE(start + 2 * side),
  });
  return {
    kind: bytes[9] === PROTOCOL.tcp ? "connection" : "question",
    from: endpoint(0),
    to: endpoint(1),
    key: bytes.toString("hex", 12, start + HEADER_BYTES),
    head: bytes.subarray(0, start + HEADER_BYTES),
    body: bytes.subarray(start + HEADER_BYTES),
  };
}

/** The kernel fills in the IP header's length and checksum. */
function replyTo({ head }: Packet, protocol: number, ...parts: Buffer[]): Buffer {
  const start = Buffer.of(0x45, 0, 0, 0, 0, 0, 0, 0, HOPS, protocol, 0, 0);
  return Buffer.concat([start, head.subarray(16, 20), head.subarray(12, 16), ...parts]);
}

export function datagramFor(packet: Packet, body: Buffer): Buffer {
  const header = Buffer.alloc(HEADER_BYTES);
  header.writeUInt16BE(packet.to.port);
  header.writeUInt16BE(packet.from.port, 2);
  header.writeUInt16BE(HEADER_BYTES + body.length, 4);
  return replyTo(packet, PROTOCOL.udp, header, body);
}

export function refusalOf(packet: Packet, what: Unreachable): Buffer {
  const header = Buffer.of(DESTINATION_UNREACHABLE, UNREACHABLE[what], 0, 0, 0, 0, 0, 0);
  const message = Buffer.concat([header, packet.head]);
  let sum = 0;
  for (let at = 0; at < message.length; at += 2) sum += message.readUInt16BE(at);
  message.writeUInt16BE(0xffff - (sum % 0xffff), 2);
  return replyTo(packet, PROTOCOL.icmp, message);
}
