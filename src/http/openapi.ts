import * as z from "zod";
import type { Route } from "./route.js";

const refusalSchema = z.object({
  detail: z.union([
    z.string(),
    z.array(z.object({ loc: z.array(z.union([z.string(), z.int()])), msg: z.string(), type: z.string() })),
  ]),
});

function jsonSchema(schema: z.ZodType, io: "input" | "output"): z.core.JSONSchema.BaseSchema {
  const { $schema: _, ...described } = z.toJSONSchema(schema, { io, unrepresentable: "any" });
  return described;
}

const asContent = (schema: object): object => ({ "application/json": { schema } });

export function openApiDocument(routes: readonly Route[], version: string): object {
  const paths: Record<string, object> = {};
  for (const route of routes) {
    const path = route.path.replace(/:(\w+)/g, "{$1}");
    paths[path] = { ...paths[path], [route.method.toLowerCase()]: operationOf(route) };
  }
  return {
    openapi: "3.1.0",
    info: { title: "Reins gateway", version },
    security: [{ bearer: [] }, { header: [] }],
    paths,
    components: {
      securitySchemes: {
        bearer: { type: "http", scheme: "bearer" },
        header: { type: "apiKey", in: "header", name: "x-api-key" },
      },
      responses: {
        refusal: { description: "Refused", content: asContent(jsonSchema(refusalSchema, "output")) },
      },
    },
  };
}

function operationOf({ path, summary, audience, query, body, answer, status = 200 }: Route): object {
  const inPath = [...path.matchAll(/:(\w+)/g)].map(([, name]) => ({
    name,
    in: "path",
    required: true,
    schema: { type: "string" },
  }));
  const { properties = {}, required = [] } = query ? jsonSchema(query, "input") : {};
  const inQuery = Object.entries(properties).map(([name, schema]) => ({
    name,
    in: "query",
    required: required.includes(name),
    schema,
  }));
  return {
    summary,
    description: audience === "agent" ? "The rollout's own key is enough." : undefined,
    security: audience === "anyone" ? [] : undefined,
    parameters: [...inPath, ...inQuery],
    requestBody: body && { required: true, content: asContent(jsonSchema(body, "input")) },
    responses: {
      [status]: { description: "Done", content: answer && asContent(jsonSchema(answer, "output")) },
      default: { $ref: "#/components/responses/refusal" },
    },
  };
}
