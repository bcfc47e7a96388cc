import { unescape as decodeSegment } from "node:querystring";
import { HttpError } from "./errors.js";
import type { Route } from "./route.js";

export interface Match {
  route: Route;
  params: Record<string, string>;
}

/** Finds the first route that fits a request, or throws. A framework would take longer than most handlers. */
export function router(routes: readonly Route[]): (method: string, path: string) => Match {
  const patterns = routes.map((route) => ({ route, parts: route.path.split("/") }));
  return (method, path) => {
    const given = path.includes("%") ? path.split("/").map((part) => decodeSegment(part)) : path.split("/");
    let allow: string | undefined;
    for (const { route, parts } of patterns) {
      if (route.isOpenEnded ? parts.length > given.length : parts.length !== given.length) continue;
      if (!parts.every((part, i) => (part[0] === ":" ? given[i] : part === given[i]))) continue;
      if (route.method === (method === "HEAD" ? "GET" : method))
        return { route, params: paramsOf(parts, given) };
      // As Agent Lightning does, a refusal names the first method that the path has.
      allow ??= route.method;
    }
    throw allow ? new HttpError(405, "Method Not Allowed", { allow }) : new HttpError(404, "Not Found");
  };
}

function paramsOf(parts: readonly string[], given: readonly string[]): Record<string, string> {
  const params: Record<string, string> = {};
  parts.forEach((part, i) => {
    if (part[0] === ":")
      params[part.slice(1)] = i === parts.length - 1 ? given.slice(i).join("/") : (given[i] ?? "");
  });
  return params;
}
