import * as z from "zod";
import { HttpError } from "../../http/errors.js";
import { ANSWERED, type Route, route } from "../../http/route.js";
import {
  newSessionSchema,
  sessionDetailSchema,
  sessionSchema,
  turnLineSchema,
} from "../../schemas/session.js";
import { messageOf } from "../../scope/message.js";
import { SessionStateError } from "../../sessions/errors.js";
import type { SessionRegistry } from "../sessions/registry.js";
import { detailOf, summaryOf } from "../sessions/views.js";

function asConflict(error: unknown): never {
  throw error instanceof SessionStateError ? new HttpError(409, error.message) : error;
}

export function sessionRoutes(sessions: SessionRegistry): Route[] {
  return [
    route({
      method: "GET",
      path: "/api/reins/sessions",
      summary: "List the sessions, and the last hundred that closed",
      answer: z.array(sessionSchema),
      handle: () => sessions.all().map(summaryOf),
    }),
    route({
      method: "POST",
      path: "/api/reins/sessions",
      summary: "Open a session with one of the operator's agents",
      body: newSessionSchema,
      status: 201,
      answer: sessionSchema,
      handle: ({ body }) => sessions.open(body).then(summaryOf, asConflict),
    }),
    route({
      method: "GET",
      path: "/api/reins/sessions/:id",
      summary: "Read a session, with its processes and resource history",
      answer: sessionDetailSchema,
      handle: ({ params }) => detailOf(sessions.find(params.id)),
    }),
    route({
      method: "POST",
      path: "/api/reins/sessions/:id/prompt",
      summary: "Take a turn. The answer is a line of JSON for each update, then one for the ending.",
      body: z.object({ text: z.string() }),
      answer: turnLineSchema,
      async handle({ params, body, outgoing }) {
        const { session, turns } = sessions.find(params.id);
        await turns.prompt(session, body.text, outgoing).catch(asConflict);
        return ANSWERED;
      },
    }),
    route({
      method: "POST",
      path: "/api/reins/sessions/:id/questions/:question",
      summary: "Answer a request for permission",
      body: z.object({ decision: z.enum(["allow", "deny"]) }),
      status: 204,
      handle({ params: { id, question }, body }) {
        if (sessions.find(id).turns.answer(question, body.decision)) return;
        throw new HttpError(404, `That question is not open: ${question}`);
      },
    }),
    route({
      method: "POST",
      path: "/api/reins/sessions/:id/cancel",
      summary: "Cancel the turn in flight, if there is one",
      status: 204,
      handle: ({ params }) => sessions.find(params.id).session.cancel(),
    }),
    route({
      method: "POST",
      path: "/api/reins/sessions/:id/holds/:name",
      summary: "Keep a session from eviction until this hold is deleted",
      status: 204,
      handle({ params: { id, name } }) {
        const { session, holds } = sessions.find(id);
        if (!holds.has(name)) holds.set(name, session.hold(name));
      },
    }),
    route({
      method: "DELETE",
      path: "/api/reins/sessions/:id/holds/:name",
      summary: "Release a hold",
      status: 204,
      handle({ params: { id, name } }) {
        const { holds } = sessions.find(id);
        holds.get(name)?.release();
        holds.delete(name);
      },
    }),
    route({
      method: "POST",
      path: "/api/reins/sessions/:id/close",
      summary: "Close a session, or retry a cleanup that failed. It is answered once nothing is left.",
      body: z.object({ force: z.boolean().default(false) }),
      answer: sessionSchema,
      async handle({ params, body }) {
        const served = sessions.find(params.id);
        await served.session.close(body).catch((error: unknown) => {
          throw new HttpError(503, messageOf(error));
        });
        return summaryOf(served);
      },
    }),
  ];
}
