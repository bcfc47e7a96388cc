import type { IncomingMessage, ServerResponse } from "node:http";
import type * as z from "zod";
import type { Audience } from "./access.js";

type ParamsOf<Path extends string> = Path extends `${string}:${infer Name}/${infer Rest}`
  ? Name | ParamsOf<Rest>
  : Path extends `${string}:${infer Name}`
    ? Name
    : never;

/** What a handler returns when it has written to `outgoing` itself. */
export const ANSWERED = Symbol("answered");

export interface RouteRequest<Params extends string = string, Query = unknown, Body = unknown> {
  params: Record<Params, string>;
  query: Query;
  body: Body;
  caller: Audience;
  incoming: IncomingMessage;
  outgoing: ServerResponse;
}

/** One declaration gives a route its access check, its validation and its OpenAPI description. */
export interface Route<Path extends string = string, Query = unknown, Body = unknown> {
  method: "GET" | "POST" | "PATCH" | "DELETE";
  /** With `:name` for a segment. An agent's key is checked against `:id`. */
  path: Path;
  /** Its last `:name` may hold slashes, as a model's name does. */
  isOpenEnded?: boolean;
  summary: string;
  /** Default `operator`. */
  audience?: Audience;
  query?: z.ZodObject & z.ZodType<Query>;
  body?: z.ZodType<Body>;
  /** Members of the body, or of each of its items, that reach the schema as `RawJson`. */
  raw?: readonly string[];
  answer?: z.ZodType;
  /** Default 200. */
  status?: number;
  /** Returns a value to send as JSON, an `Answer`, `ANSWERED`, or undefined for no content. Throws `HttpError`. */
  handle(request: RouteRequest<ParamsOf<Path>, Query, Body>): unknown;
}

/** Infers the handler's types from the path and the schemas. */
export function route<Path extends string, Query = undefined, Body = undefined>(
  declaration: Route<Path, Query, Body>,
): Route {
  return declaration as unknown as Route;
}
