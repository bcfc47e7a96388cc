import { deferred } from "../../src/scope/deferred.js";

/** A member whose stops succeed, fail or hang as the test decides. */
export function puppet() {
  const calls = [];
  const done = deferred();
  return {
    calls,
    done: done.promise,
    exit: () => done.resolve({ clean: true }),
    stop(options) {
      const call = { ...deferred(), options };
      calls.push(call);
      return call.promise;
    },
  };
}

/** Shows how a promise stands without awaiting it. */
export function watch(promise) {
  const seen = { state: "pending", value: undefined };
  promise.then(
    (value) => Object.assign(seen, { state: "resolved", value }),
    (value) => Object.assign(seen, { state: "rejected", value }),
  );
  return seen;
}
