import type { VNode } from "preact";
import { counted } from "../../src/rollout/wording.js";
import type { Message, Step } from "../../src/trajectory/conversation.js";
import { duration, number } from "./basics.js";

const FOLDED_FROM_LENGTH = 1200;

/** A long text shows its start until it is opened. */
function Folded({ text }: { text: string }): VNode {
  if (text.length < FOLDED_FROM_LENGTH) return <div class="text">{text}</div>;
  return (
    <details>
      <summary>
        <span class="text">{text.slice(0, 240)}… </span>
        <span class="more">{counted(text.length, "character")}</span>
      </summary>
      <div class="text">{text}</div>
    </details>
  );
}

const Bubble = ({ message: { role, text, tool_calls } }: { message: Message }): VNode => (
  <div class="message" data-role={role}>
    <div class="role">{role}</div>
    <div class="body">
      {text && <Folded text={text} />}
      {tool_calls.map((call, index) => (
        <div class="tool-call" key={index}>
          <b>{call.name}</b>
          <Folded text={call.arguments} />
        </div>
      ))}
    </div>
  </div>
);

function Call({ call }: { call: Step & { type: "call" } }): VNode {
  const { model, prompt_tokens, completion_tokens, latency_ms, http_status, error } = call;
  const tokens =
    prompt_tokens !== null && `${number(prompt_tokens)} tokens in, ${number(completion_tokens ?? 0)} out`;
  return (
    <li>
      {[...call.messages, ...call.answer].map((message, index) => (
        <Bubble key={index} message={message} />
      ))}
      {error && <Bubble message={{ role: "error", text: `${http_status}: ${error}`, tool_calls: [] }} />}
      <p class="call-figures">{[model, tokens, duration(latency_ms)].filter(Boolean).join(" · ")}</p>
    </li>
  );
}

export const Conversation = ({ steps }: { steps: Step[] }): VNode => (
  <ol class="conversation">
    {steps.map((step, index) => step.type === "call" && <Call key={index} call={step} />)}
  </ol>
);
