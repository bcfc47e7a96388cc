// Preloaded into a controller, this shows it the folder SERVICE_ACCOUNT where a pod has its service account.
const fs = require("node:fs");

const MOUNT = "/var/run/secrets/kubernetes.io/serviceaccount";
for (const name of ["accessSync", "existsSync", "readFileSync"]) {
  const real = fs[name];
  fs[name] = (path, ...rest) =>
    real(typeof path === "string" ? path.replace(MOUNT, process.env.SERVICE_ACCOUNT) : path, ...rest);
}
