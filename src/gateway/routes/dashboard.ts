import { readFile } from "node:fs/promises";
import { Answer } from "../../http/answers.js";
import { type Route, route } from "../../http/route.js";
import { packageFile } from "../../tree/package-files.js";

const FILES = [
  { path: "/", file: "index.html", type: "text/html" },
  { path: "/app.js", file: "app.js", type: "text/javascript" },
  { path: "/app.css", file: "app.css", type: "text/css" },
  { path: "/icon.svg", file: "icon.svg", type: "image/svg+xml" },
];
/** The page may run its own script and ask its own server, and nothing else. */
const POLICY = [
  "default-src 'none'",
  ...["script", "style", "connect"].map((kind) => `${kind}-src 'self'`),
  "img-src 'self' data:",
  ...["base-uri", "form-action", "frame-ancestors"].map((directive) => `${directive} 'none'`),
  "require-trusted-types-for 'script'",
].join("; ");

/** The files hold no data. Without the key, the page comes with a 401 and is only a form that asks for it. */
export function dashboardRoutes(): Route[] {
  return FILES.map(({ path, file, type }) =>
    route({
      method: "GET",
      path,
      summary: `Read the dashboard's ${file}`,
      audience: "anyone",
      handle: async ({ caller }) =>
        new Answer(
          await readFile(packageFile(`dist/web/${file}`)),
          {
            "content-type": `${type}; charset=utf-8`,
            "content-security-policy": POLICY,
            "x-content-type-options": "nosniff",
            "referrer-policy": "no-referrer",
            "cache-control": "no-cache",
          },
          path === "/" && caller !== "operator" ? 401 : 200,
        ),
    }),
  );
}
