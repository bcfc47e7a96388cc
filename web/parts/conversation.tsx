import type { VNode } from "preact";
import type { CallStep, Message, Step } from "../../src/schemas/steps.js";
import { branchInWords, errorInWords, figuresInWords } from "../../src/trajectory/step-wording.js";
import { counted } from "../../src/wording/figures.js";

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

interface RowProps {
  kind: string;
  label?: string;
  text: string;
  calls?: Message["tool_calls"];
  /** The call that it is the result of. */
  answers?: string;
}

const Row = ({ kind, label = kind, text, calls = [], answers }: RowProps): VNode => (
  <div class="message" data-role={kind}>
    <div class="role">{label}</div>
    {answers && <div class="answers">{answers}</div>}
    <div class="body">
      {text && <Folded text={text} />}
      {!text && calls.length === 0 && <span class="muted">(empty)</span>}
      {calls.map((call, index) => (
        <div class="tool-call" key={index}>
          <b>{call.name}</b>
          <Folded text={call.arguments} />
        </div>
      ))}
    </div>
  </div>
);

function Bubble({ message, label }: { message: Message; label?: string }): VNode {
  const { role, text, reasoning, refusal, tool_calls } = message;
  return (
    <>
      {reasoning && <Row kind="reasoning" text={reasoning} />}
      {(text || tool_calls.length > 0 || !refusal) && (
        <Row kind={role} label={label} text={text} calls={tool_calls} answers={message.tool_call} />
      )}
      {refusal && <Row kind="refusal" text={refusal} />}
    </>
  );
}

const Call = ({ call }: { call: CallStep }): VNode => (
  <li>
    {call.branch && <p class="branch">{branchInWords(call)}</p>}
    {[...call.messages, ...call.answer].map((message, index) => (
      <Bubble key={index} message={message} />
    ))}
    {call.other_choices.map((choice, at) =>
      choice.map((message, index) => <Bubble key={index} message={message} label={`choice ${at + 2}`} />),
    )}
    {call.error !== null && <Row kind="error" text={errorInWords(call)} />}
    <p class="call-figures">{figuresInWords(call)}</p>
  </li>
);

export const Conversation = ({ steps }: { steps: Step[] }): VNode => (
  <ol class="conversation">
    {steps.map((step, index) => step.type === "call" && <Call key={index} call={step} />)}
  </ol>
);
