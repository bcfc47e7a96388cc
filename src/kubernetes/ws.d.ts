// What Reins uses of a package that has no types of its own.
declare module "ws" {
  import type { EventEmitter } from "node:events";
  import type { RequestOptions } from "node:https";

  export class WebSocket extends EventEmitter {
    constructor(url: URL, protocol: string, options: RequestOptions & { handshakeTimeout: number });
    send(bytes: Buffer, done: (error?: Error) => void): void;
    close(): void;
    terminate(): void;
  }
}
