import * as z from "zod";
import type { RawJson } from "../json/raw-json.js";
import { decodeKeeping, decodeMember } from "../schemas/fields.js";
import { HttpError, validated } from "./errors.js";

export const BATCH_LENGTH_MAX = 100_000;

/** The user's own, which are stored as text. Every other value becomes objects, which cost far more. */
const OPAQUE_MEMBERS = ["input", "data", "tasks"];
const DECODED_VALUES_MAX = { item: 250_000, body: 2_500_000 };

/** A repeated parameter is a list where the schema wants one. Elsewhere its last value wins. */
export function decodeQuery(schema: z.ZodObject, search: string): unknown {
  const given = new URLSearchParams(search);
  return Object.fromEntries(
    Object.entries(schema.shape).map(([name, field]) => {
      const values = given.getAll(name);
      const isList = (field instanceof z.ZodOptional ? field.unwrap() : field) instanceof z.ZodArray;
      return [name, isList && values.length > 0 ? values : values.at(-1)];
    }),
  );
}

/** A batch is checked item by item, so that its first bad item refuses it. */
export function decodeBody(schema: z.ZodType, raw: RawJson, kept: readonly string[]): unknown {
  let valuesLeft = DECODED_VALUES_MAX.body;
  // Each value takes two characters at least.
  const mayHaveTooMany = raw.text.length > 2 * DECODED_VALUES_MAX.item - 1;
  function withinLimits(item: RawJson): RawJson {
    const values = mayHaveTooMany ? decodedValuesIn(item, kept) : 0;
    valuesLeft -= values;
    if (values <= DECODED_VALUES_MAX.item && valuesLeft >= 0) return item;
    const limits = `${DECODED_VALUES_MAX.item} values in an item, and ${DECODED_VALUES_MAX.body} in a batch`;
    throw new HttpError(413, `Apart from input and data, there may be at most ${limits}`);
  }

  if (!(schema instanceof z.ZodArray) || raw.kind !== "array")
    return validated(schema, decodeKeeping(withinLimits(raw), ...kept), "body");
  const items = raw.elements();
  if (items.length > BATCH_LENGTH_MAX)
    throw new HttpError(413, `A batch may have at most ${BATCH_LENGTH_MAX} items`);
  const decodeItem = itemDecoder(schema.element as z.ZodType, kept);
  return items.map((item, index) => decodeItem(withinLimits(item), index));
}

/** A trainer repeats its config in every item, so a member that equals the one before is checked only once. */
function itemDecoder(schema: z.ZodType, kept: readonly string[]): (item: RawJson, index: number) => unknown {
  const decodeWhole = (item: RawJson, index: number): unknown =>
    validated(schema, decodeKeeping(item, ...kept), "body", index);
  if (!(schema instanceof z.ZodObject)) return decodeWhole;
  const fields = Object.entries<z.ZodType>(schema.shape).map(([name, field]) => ({
    name,
    field,
    text: null as string | null | undefined,
    value: undefined as unknown,
  }));
  return (item, index) => {
    if (item.kind !== "object") return decodeWhole(item, index);
    const decoded: Record<string, unknown> = {};
    for (const last of fields) {
      const member = item.members().get(last.name);
      if (member?.text !== last.text) {
        const result = last.field.safeParse(member && decodeMember(last.name, member, kept));
        // The refusal names every problem of the item, not only this one.
        if (!result.success) return decodeWhole(item, index);
        [last.text, last.value] = [member?.text, result.data];
      }
      decoded[last.name] = last.value;
    }
    return decoded;
  };
}

function decodedValuesIn(item: RawJson, kept: readonly string[]): number {
  if (item.kind !== "object") return item.countValues();
  let values = 0;
  for (const [name, member] of item.members()) {
    values += kept.includes(name) && OPAQUE_MEMBERS.includes(name) ? 1 : member.countValues();
  }
  return values;
}
