// The servers of tests/sandboxes/outside.ts. Each listens on every address of that private network.
import { once } from "node:events";
import { createReadStream } from "node:fs";
import http from "node:http";
import net from "node:net";
import { join } from "node:path";

const files = http.createServer((request, response) => {
  const { pathname } = new URL(request.url, "http://x");
  if (pathname === "/") return response.end(`${request.headers.host}\n`);
  const isPage = pathname.endsWith("/");
  createReadStream(join(process.argv[2], pathname, isPage ? "index.html" : ""))
    .on("error", () => response.writeHead(404).end())
    .on("open", () => response.setHeader("content-type", isPage ? "text/html" : "application/octet-stream"))
    .pipe(response);
});

/** As a company's does, it tunnels only to 443. */
const proxy = http
  .createServer(({ url, headers }, response) => response.end(`${url} ${headers["proxy-authorization"]}\n`))
  .on("connect", ({ url }, socket) => {
    socket.on("error", () => {});
    socket.end(
      url.endsWith(":443") ? `HTTP/1.1 200 OK\r\n\r\ntunnel to ${url}\n` : "HTTP/1.1 403 No\r\n\r\n",
    );
  });

const tcp = (serve) => net.createServer({ allowHalfOpen: true }, (it) => serve(it.on("error", () => {})));
const servers = {
  80: files,
  3128: proxy,
  // It speaks first, and then returns all that it is sent.
  5432: tcp((socket) => socket.write("hello\n", () => socket.pipe(socket))),
  // It hangs up first.
  7000: tcp((socket) => socket.resume().end("bye\n")),
  7001: tcp((socket) => socket.once("data", () => socket.resetAndDestroy())),
};
await Promise.all(
  Object.entries(servers).map(([port, it]) => once(it.listen(Number(port), "0.0.0.0", 4096), "listening")),
);
console.log("ready");
process.stdin.resume().on("end", () => process.exit());
