import { once } from "node:events";
import { PassThrough, type Readable, Writable } from "node:stream";
import { WebSocket } from "ws";
import type { Api } from "./api.js";

/** Each message begins with the number of its stream. */
const PROTOCOL = "v4.channel.k8s.io";
const [STDIN, STDOUT] = [Buffer.from([0]), 1];
const HANDSHAKE_MS_MAX = 20_000;
const CLOSING_MS_MAX = 5000;

/** Starts a command in a container, as `kubectl exec -i` does. Its output closes however the connection ends. */
export async function exec(
  api: Api,
  pod: string,
  container: string,
  command: readonly string[],
): Promise<{ stdin: Writable; stdout: Readable }> {
  const query = { container, stdin: true, stdout: true };
  const { url, options } = await api.locate({ resource: "pods", name: `${pod}/exec`, query });
  for (const word of command) url.searchParams.append("command", word);
  const socket = new WebSocket(url, PROTOCOL, { ...options, handshakeTimeout: HANDSHAKE_MS_MAX });
  const stdout = new PassThrough().on("close", () => socket.terminate());
  const stdin = new Writable({
    writev: (pieces, done) => socket.send(Buffer.concat([STDIN, ...pieces.map(({ chunk }) => chunk)]), done),
    // A node may drop what it has not yet passed on when the socket closes, so the command gets time to end first.
    final(done) {
      setTimeout(() => socket.terminate(), CLOSING_MS_MAX).unref();
      done();
    },
  });
  socket
    .on("message", (message: Buffer) => message[0] === STDOUT && stdout.write(message.subarray(1)))
    .on("error", () => {})
    .on("close", () => stdout.end());
  await once(socket, "open");
  return { stdin, stdout };
}
