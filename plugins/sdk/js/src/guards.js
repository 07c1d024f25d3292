// The engine's clock stands still and its dice repeat, so what reads them must fail instead.

const DERIVE =
  "pass the value in the run's `parameters`, or derive it from the key in the `context`";
const NO_CLOCK = `reads the clock, and a step has none; ${DERIVE}`;
const NO_DICE = `needs randomness, and a step has none; ${DERIVE}`;
const NO_NETWORK = "needs the network, and a step has none; pass data in the run's `parameters`";
const NO_WAITING = "would finish after the step has returned; do the work synchronously";

/** @param {string} what @param {string} why */
const refusal = (what, why) => () => {
  throw new Error(`${what} ${why}`);
};

/** @param {object} owner @param {string} name @param {unknown} value */
function replace(owner, name, value) {
  Object.defineProperty(owner, name, { value, configurable: true, writable: true });
}

/** Runs before the plugin's modules do, so that no reference to an original is left to take. */
export function forbidImpurity() {
  /** @type {[object, string, string][]} */
  const functions = [
    [Date, "now", NO_CLOCK],
    [performance, "now", NO_CLOCK],
    [Math, "random", NO_DICE],
    [crypto, "getRandomValues", NO_DICE],
    [crypto, "randomUUID", NO_DICE],
    [globalThis, "fetch", NO_NETWORK],
    [globalThis, "setTimeout", NO_WAITING],
    [globalThis, "setInterval", NO_WAITING],
    [globalThis, "queueMicrotask", NO_WAITING],
    [AbortSignal, "timeout", NO_WAITING],
  ];
  for (const [owner, name, why] of functions) replace(owner, name, refusal(`${name}()`, why));
  Object.defineProperty(performance, "timeOrigin", { get: refusal("timeOrigin", NO_CLOCK) });

  const now = refusal("a Date of now", NO_CLOCK);
  const guarded = new Proxy(Date, {
    apply: now,
    construct: (date, parts, target) =>
      parts.length === 0 ? now() : Reflect.construct(date, parts, target),
  });
  replace(Date.prototype, "constructor", guarded);
  replace(globalThis, "Date", guarded);
}

/**
 * An edit made after an `await` would be lost. The build turns async functions into `new Promise`,
 * so this stops them too. It runs once the modules have loaded, since some keep a promise at hand.
 */
export function forbidPromises() {
  const refuse = refusal("an async function or a promise", NO_WAITING);
  replace(Promise.prototype, "then", refuse);
  replace(globalThis, "Promise", new Proxy(Promise, { construct: refuse }));
}
