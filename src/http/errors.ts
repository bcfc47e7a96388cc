import type * as z from "zod";

const PROBLEMS_SHOWN_MAX = 20;

/** One thing wrong with a request, in the shape that Agent Lightning's clients know. */
export interface Problem {
  loc: (string | number)[];
  msg: string;
  type: string;
}

/** A refusal. It is answered as `{"detail": …}`. */
export class HttpError extends Error {
  override readonly name = "HttpError";

  constructor(
    readonly status: number,
    readonly detail: string | Problem[],
    readonly headers: Record<string, string> = {},
  ) {
    super(typeof detail === "string" ? detail : detail[0]?.msg);
  }
}

export function rolloutNotFound(id: string): never {
  throw new HttpError(404, `Rollout not found: ${id}`);
}

/** `place` says where the value stood in the request, such as `["body", 3]`. */
export function validated<Value>(schema: z.ZodType<Value>, value: unknown, ...place: Problem["loc"]): Value {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const problems = result.error.issues.slice(0, PROBLEMS_SHOWN_MAX).map(({ path, message, code }) => ({
    loc: [...place, ...(path as Problem["loc"])],
    msg: message,
    type: code,
  }));
  throw new HttpError(422, problems);
}
