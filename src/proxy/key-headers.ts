import type { Vendor } from "./dialects/dialect.js";

/** Azure reads `api-key`. Google takes a bearer for an OAuth token. */
export function keyHeaders(vendor: Vendor, key: string | undefined, _origin: string): Record<string, string> {
  if (!key) return {};
  if (vendor === "gemini") return { "x-goog-api-key": key };
  return { authorization: `Bearer ${key}`, [vendor === "anthropic" ? "x-api-key" : "api-key"]: key };
}
