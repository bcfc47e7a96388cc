import type { RawJson } from "./raw-json.js";

export const isPresent = (raw: RawJson | undefined): raw is RawJson =>
  raw !== undefined && raw.kind !== "null";

export const textOf = (raw: RawJson | undefined): string => (isPresent(raw) ? raw.asText() : "");

export const isFilledList = (list: RawJson | undefined): list is RawJson =>
  list?.kind === "array" && !list.isEmpty;
