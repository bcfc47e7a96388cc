import { createCipheriv, createDecipheriv, hash, randomBytes } from "node:crypto";
import type { Rules } from "../recipe/rules.js";
import type { Run } from "../store/runs.js";
import type { Store } from "../store/store.js";

const CIPHER = "aes-256-gcm";

/** Each with the one address that it may be sent to. */
export type Keys = Partial<Record<"model" | "judge", { url?: string; key?: string }>>;

/**
 * The keys of runs' models. A gateway must still have them after a restart, so it stores them, sealed with
 * its master key. A run on one machine never stores them.
 */
export class ModelKeys {
  readonly #known = new Map<number, Keys>();
  readonly #seal: Buffer | undefined;

  constructor(
    private readonly store: Store,
    masterKey?: string,
  ) {
    this.#seal =
      masterKey === undefined ? undefined : hash("sha256", `keys ${store.secret()} ${masterKey}`, "buffer");
  }

  /** A key that is not given again is kept. Only inside a write. */
  keep(run: Run, given: Rules): void {
    const keys = { ...this.of(run) };
    for (const role of ["model", "judge"] as const) {
      const { url, key } = given[role] ?? {};
      if (key) keys[role] = { url, key };
    }
    if (Object.keys(keys).length === 0) return;
    this.#known.set(run.id, keys);
    if (!this.#seal) return;
    const nonce = randomBytes(12);
    const cipher = createCipheriv(CIPHER, this.#seal, nonce);
    const sealed = Buffer.concat([cipher.update(JSON.stringify(keys)), cipher.final()]);
    this.store.runs.setSealedKeys(
      run.id,
      [nonce, cipher.getAuthTag(), sealed].map((part) => part.toString("base64")).join("."),
    );
  }

  of(run: Run): Keys {
    const keys = this.#known.get(run.id) ?? this.#unsealed(run);
    if (run.sealed_keys) this.#known.set(run.id, keys);
    return keys;
  }

  #unsealed({ sealed_keys }: Run): Keys {
    const [nonce, tag, sealed] = sealed_keys?.split(".").map((part) => Buffer.from(part, "base64")) ?? [];
    if (!this.#seal || !nonce || !tag || !sealed) return {};
    try {
      const decipher = createDecipheriv(CIPHER, this.#seal, nonce).setAuthTag(tag);
      return JSON.parse(Buffer.concat([decipher.update(sealed), decipher.final()]).toString());
    } catch {
      // The master key has changed. The model's server will refuse the calls, and a resume brings the key again.
      return {};
    }
  }
}
