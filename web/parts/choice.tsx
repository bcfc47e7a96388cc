import type { VNode } from "preact";

interface ChoiceProps {
  label: string;
  value: string | undefined;
  /** A value, or a value and its text. */
  options: readonly (string | readonly [string, string])[];
  onChoose(value: string): void;
}

export function Choice({ label, value, options, onChoose }: ChoiceProps): VNode {
  const pairs = options.map((option) => (typeof option === "string" ? ([option, option] as const) : option));
  return (
    <select
      aria-label={label}
      value={value ?? pairs[0]?.[0]}
      onChange={({ currentTarget }) => onChoose(currentTarget.value)}
    >
      {pairs.map(([own, text]) => (
        <option key={own} value={own}>
          {text}
        </option>
      ))}
    </select>
  );
}
