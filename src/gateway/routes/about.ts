import * as z from "zod";
import { openApiDocument } from "../../http/openapi.js";
import { type Route, route } from "../../http/route.js";
import { manifest } from "../../tree/package-files.js";

const { version } = manifest();

/** Adds the routes that describe the gateway and the others. */
export function withAboutRoutes(others: readonly Route[]): Route[] {
  const routes: Route[] = [
    route({
      method: "GET",
      path: "/healthz",
      summary: "Check that the gateway is up",
      audience: "anyone",
      answer: z.object({ status: z.literal("ok") }),
      handle: () => ({ status: "ok" }),
    }),
    route({
      method: "GET",
      path: "/openapi.json",
      summary: "Read this description",
      audience: "anyone",
      handle: () => openApiDocument(routes, version),
    }),
    route({
      method: "GET",
      path: "/api/reins",
      summary: "Tell Reins from a server that has only Agent Lightning's routes",
      answer: z.object({ name: z.literal("reins"), version: z.string() }),
      handle: () => ({ name: "reins", version }),
    }),
    ...others,
  ];
  return routes;
}
