// A component has nowhere to write, so what `console` prints goes back with the result.

/** upcaster shows no more than this. */
const LONGEST = 4000;

let printed = "";

export function captureConsole() {
  const methods = /** @type {Record<string, unknown>} */ (/** @type {unknown} */ (console));
  // Timers and counters would reach for the engine's own clock and output.
  for (const name of Object.getOwnPropertyNames(console)) methods[name] = () => {};
  for (const name of ["log", "info", "debug", "warn", "error", "trace", "dir", "table", "group"]) {
    methods[name] = print;
  }
  console.assert = (holds, ...values) => holds || print("Assertion failed:", ...values);
}

/** What has been printed since the last time, if anything, after the NUL by which the host knows it. */
export function takePrinted() {
  if (printed === "") return "";
  const marked = `\0${printed.slice(0, LONGEST)}`;
  printed = "";
  return marked;
}

/** @param {unknown[]} values */
function print(...values) {
  if (printed.length < LONGEST) printed += `${values.map(show).join(" ")}\n`;
}

/** Any value as text. It never throws, so that printing cannot fail a record. @param {unknown} value */
export function show(value) {
  try {
    const isData = typeof value === "object" && !(value instanceof Error);
    return isData ? JSON.stringify(value, showable) : String(value);
  } catch {
    return Object.prototype.toString.call(value);
  }
}

/** @param {string} _name @param {unknown} value */
function showable(_name, value) {
  if (typeof value === "bigint") return `${value}n`;
  if (value instanceof Map || value instanceof Set || value instanceof Uint8Array) {
    return [...value];
  }
  const isLost = value === undefined || (typeof value === "number" && !Number.isFinite(value));
  return isLost ? `${value}` : value;
}
