// bare-relay.cjs MODEL_URL PORT: passes each request to the model and its answer back, with no check and no record.
const { createServer } = require("node:http");
const { Agent } = require("undici");

const [origin, port] = process.argv.slice(2);
const dispatcher = new Agent();

createServer((request, response) => {
  const chunks = [];
  request.on("data", (chunk) => chunks.push(chunk));
  request.on("end", () =>
    dispatcher.dispatch(
      { origin, path: "/", method: "POST", body: Buffer.concat(chunks) },
      {
        onRequestStart() {},
        onResponseStart: (_, status, headers) => response.writeHead(status, headers),
        onResponseData: (_, chunk) => response.write(chunk),
        onResponseEnd: () => response.end(),
        onResponseError: () => response.destroy(),
      },
    ),
  );
}).listen(Number(port), "127.0.0.1", () => console.log("listening"));
