import { BadInputError, NotFoundError } from "../../errors/bad-input.js";
import { HttpError } from "../../http/errors.js";
import type { Route } from "../../http/route.js";

/** Answers what is the user's to mend with 404 or 409. */
export function refusingBadInput(declared: Route): Route {
  return {
    ...declared,
    async handle(request) {
      try {
        return await declared.handle(request);
      } catch (error) {
        // Nobody is left to answer.
        if (request.incoming.socket.destroyed) return undefined;
        if (!(error instanceof BadInputError)) throw error;
        throw new HttpError(error instanceof NotFoundError ? 404 : 409, error.message);
      }
    },
  };
}
