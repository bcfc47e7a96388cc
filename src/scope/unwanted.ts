/** A reason to abort with, where that happens for every rollout. Without one, Node collects a stack each time. */
export const UNWANTED = new DOMException("It is no longer wanted.", "AbortError");
