import { parseOrUndefined, RawJson } from "../../json/raw-json.js";
import type { Assembler } from "../api.js";
import { Draft } from "../draft.js";

export class MessageAssembler implements Assembler {
  progress: Assembler["progress"] = "open";
  readonly #message = new Draft();

  add(event: RawJson): void {
    const message = this.#message;
    const block = (): Draft => message.item("content", event.get("index"));
    switch (event.get("type")?.asText()) {
      case "message_start":
        message.setAll(event.get("message"));
        message.child("usage").setAll(event.get("message", "usage"));
        break;
      case "content_block_start":
        block().setAll(event.get("content_block"));
        break;
      case "content_block_delta":
        for (const [name, piece] of event.get("delta")?.members() ?? []) {
          if (name === "citation") block().append("citations", RawJson.of([piece]));
          else if (name !== "type") block().append(name, piece);
        }
        break;
      case "message_delta":
        message.setAll(event.get("delta"));
        message.child("usage").setAll(event.get("usage"));
        break;
      case "error":
        message.set("error", event.get("error") ?? event);
        this.progress = "ended";
        break;
      case "message_stop":
        this.progress = "ended";
    }
  }

  result(): RawJson {
    const message = this.#message.toRaw();
    return message.with({ content: message.get("content")?.elements().map(withToolInput) });
  }
}

/** A tool's input arrives as pieces of JSON text. If they are cut short, they stay as text. */
function withToolInput(block: RawJson): RawJson {
  const text = block.get("partial_json")?.asText();
  if (text === undefined) return block;
  const input = text === "" ? block.get("input") : parseOrUndefined(text);
  return input ? block.with({ input, partial_json: undefined }) : block;
}
