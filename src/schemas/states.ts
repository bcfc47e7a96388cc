export const STATES = ["queuing", "running", "succeeded", "failed"] as const;

export type State = (typeof STATES)[number];

const NEXT_STATES: Record<State, readonly State[]> = {
  queuing: ["running", "failed"],
  running: ["succeeded", "failed"],
  succeeded: [],
  failed: [],
};

export const canTransition = (from: State, to: State): boolean => NEXT_STATES[from].includes(to);

export const isTerminal = (state: State): boolean => NEXT_STATES[state].length === 0;
