import { RawJson } from "../../json/raw-json.js";
import type { Assembler } from "../api.js";

const LAST_EVENTS = ["response.completed", "response.incomplete", "response.failed", "error"];

/** The last event carries the whole response. Items are gathered too, for a stream that breaks or omits them. */
export class ResponseAssembler implements Assembler {
  progress: Assembler["progress"] = "open";
  #response = new RawJson("{}");
  readonly #items: RawJson[] = [];

  add(event: RawJson): void {
    const type = event.get("type")?.asText() ?? "";
    const item = event.get("item");
    this.#response = event.get("response") ?? this.#response;
    if (type === "response.output_item.done" && item) this.#items.push(item);
    if (type === "error") this.#response = this.#response.with({ error: event.get("error") ?? event });
    if (LAST_EVENTS.includes(type)) this.progress = "ended";
  }

  result(): RawJson {
    return this.#response.get("output", 0) ? this.#response : this.#response.with({ output: this.#items });
  }
}
