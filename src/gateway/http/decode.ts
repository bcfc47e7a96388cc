import { z } from "zod";
import { decodeKeeping } from "../../rollout/fields.js";
import type { RawJson } from "../../rollout/raw-json.js";
import { HttpError, validated } from "./errors.js";

export const BATCH_LENGTH_MAX = 100_000;

/** The user's own, which are stored as text. Every other value becomes objects, which cost far more. */
const OPAQUE_MEMBERS = ["input", "data"];
const DECODED_VALUES_MAX = { item: 250_000, body: 2_500_000 };

/** A repeated parameter is a list where the schema wants one. Elsewhere its last value wins. */
export function decodeQuery(schema: z.ZodObject, search: string): unknown {
  const given = new URLSearchParams(search);
  return Object.fromEntries(
    Object.entries(schema.shape).map(([name, field]) => {
      const values = given.getAll(name);
      return [name, field instanceof z.ZodArray && values.length > 0 ? values : values.at(-1)];
    }),
  );
}

/** A batch is checked item by item, so that its first bad item refuses it. */
export function decodeBody(schema: z.ZodType, raw: RawJson, kept: readonly string[]): unknown {
  let valuesLeft = DECODED_VALUES_MAX.body;
  // Each value takes two characters at least.
  const mayHaveTooMany = raw.text.length > 2 * DECODED_VALUES_MAX.item - 1;
  function decode(item: RawJson): unknown {
    const values = mayHaveTooMany ? decodedValuesIn(item, kept) : 0;
    valuesLeft -= values;
    if (values <= DECODED_VALUES_MAX.item && valuesLeft >= 0) return decodeKeeping(item, ...kept);
    const limits = `${DECODED_VALUES_MAX.item} values in an item, and ${DECODED_VALUES_MAX.body} in a batch`;
    throw new HttpError(413, `Apart from input and data, there may be at most ${limits}`);
  }

  if (!(schema instanceof z.ZodArray) || raw.kind !== "array") return validated(schema, decode(raw), "body");
  const items = raw.elements();
  if (items.length > BATCH_LENGTH_MAX)
    throw new HttpError(413, `A batch may have at most ${BATCH_LENGTH_MAX} items`);
  return items.map((item, index) => validated(schema.element as z.ZodType, decode(item), "body", index));
}

function decodedValuesIn(item: RawJson, kept: readonly string[]): number {
  if (item.kind !== "object") return item.countValues();
  let values = 0;
  for (const [name, member] of item.members()) {
    values += kept.includes(name) && OPAQUE_MEMBERS.includes(name) ? 1 : member.countValues();
  }
  return values;
}
