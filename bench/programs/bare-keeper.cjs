// bare-keeper.cjs KEEPER: the least that Node can do to run `true` as an owned tree. It has no flags and no checks.
const stdio = ["ignore", "ignore", "ignore", "pipe", 0, 1, 2];
const keeper = require("node:child_process").spawn(process.argv[2], ["keep"], { stdio });
const control = keeper.stdio[3];
const request = Buffer.from("\0\0\0\0start\0command=true\0argument=true\0cwd=/\0");
request.writeUInt32LE(request.length - 4);

keeper.unref();
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => control.destroy());
const deadline = setTimeout(() => process.exit(1), 10_000);
control.write(request);
control.on("data", (events) => {
  if (!events.includes("empty")) return;
  clearTimeout(deadline);
  control.destroy();
});
