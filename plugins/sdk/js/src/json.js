// JSON that keeps every value exact, and refuses what it cannot hold.

/** @import { Json } from "./upcaster.js" */

/** As deep as upcaster reads. */
const DEEPEST = 512;
/** The engine's own writer runs out of stack well before that. */
const DEEPEST_NATIVELY = 64;

const LARGEST_EXACT = Number.MAX_SAFE_INTEGER;
const MINUS_ZERO = /(^|[\s,:[])-0(\.0+)?(?![.\d])/;

const { parse: parseNatively, stringify, rawJSON, isRawJSON } = /** @type {Json} */ (JSON);
const { getPrototypeOf, keys, values, prototype: PLAIN } = Object;
const { isArray } = Array;

/** @param {string} text @returns {Json} */
export function parse(text) {
  const value = parseNatively(text);
  // A reviver is several times slower, and a pattern that searches the text is no faster than this.
  return hasLargeNumber([value]) ? parseNatively(text, revive) : value;
}

/** @param {Json[]} members @returns {boolean} */
function hasLargeNumber(members) {
  for (let i = 0, count = members.length; i < count; i++) {
    const member = members[i];
    if (typeof member === "number") {
      if (member > LARGEST_EXACT || member < -LARGEST_EXACT) return true;
    } else if (typeof member === "object" && member !== null && hasLargeNumber(values(member))) {
      return true;
    }
  }
  return false;
}

/** @param {string} _name @param {unknown} value @param {{ source: string }} context */
function revive(_name, value, context) {
  if (typeof value !== "number" || Math.abs(value) <= LARGEST_EXACT) return value;
  if (!/[.eE]/.test(context.source)) return BigInt(context.source);
  // As Infinity, it could not be told from a division by zero.
  return Number.isFinite(value) ? value : rawJSON(context.source);
}

/**
 * @param {Json} value
 * @param {string} subject What to call it in an error.
 * @param {string} source The text that it was made from. Unless that has a -0, any is a by-product
 *   of arithmetic, such as `Math.round(-0.2)`, and is written as 0, which readers of integers accept.
 * @returns {string}
 */
export function write(value, subject, source = "") {
  if (areOrdinary([value], 0)) return stringify(value);
  return writeWithCare(value, { subject, path: [], hasMinusZero: MINUS_ZERO.test(source) });
}

/**
 * Whether `JSON.stringify`, which is far faster, is sure to write them faithfully.
 * @param {Json[]} members @param {number} depth @returns {boolean}
 */
function areOrdinary(members, depth) {
  for (let i = 0, count = members.length; i < count; i++) {
    const member = members[i];
    if (typeof member === "string") continue;
    if (typeof member === "number") {
      if (member === 0 ? 1 / member < 0 : member - member !== 0) return false;
    } else if (typeof member === "object" && member !== null) {
      const inner = values(member);
      const isPlain = isArray(member)
        ? inner.length === member.length
        : getPrototypeOf(member) === PLAIN;
      if (!isPlain || depth > DEEPEST_NATIVELY || !areOrdinary(inner, depth + 1)) return false;
    } else if (typeof member !== "boolean" && member !== null) {
      return false;
    }
  }
  return true;
}

/** @typedef {{ subject: string, path: string[], hasMinusZero: boolean }} Writing */

/** @param {Json} given @param {Writing} writing @returns {string} */
function writeWithCare(given, writing) {
  const { subject, path } = writing;
  if (path.length > DEEPEST) {
    throw new Error(`${subject} holds itself, or is nested more than ${DEEPEST} levels deep`);
  }
  const value = typeof given?.toJSON === "function" ? given.toJSON() : given;
  if (value === null && given instanceof Date) throw unfit("an invalid Date", writing);
  if (typeof value === "bigint") return `${value}`;
  if (Object.is(value, -0)) return writing.hasMinusZero ? "-0" : "0";
  if (typeof value !== "object" || value === null || isRawJSON(value)) {
    if (typeof value === "object" || areOrdinary([value], 0)) return stringify(value);
    const isShort = typeof value === "number" || value === undefined;
    throw unfit(isShort ? `${value}` : `a ${typeof value}`, writing);
  }

  const kind = PLAIN.toString.call(value).slice("[object ".length, -1);
  if (kind !== "Object" && kind !== "Array") throw unfit(`a value of type ${kind}`, writing);
  const names = keys(value);
  if (kind === "Array" && names.length !== value.length) {
    throw unfit("an array with gaps or named members", writing);
  }
  const parts = [];
  for (const name of names) {
    path.push(name);
    const member = writeWithCare(value[name], writing);
    parts.push(kind === "Array" ? member : `${stringify(name)}:${member}`);
    path.pop();
  }
  return kind === "Array" ? `[${parts.join()}]` : `{${parts.join()}}`;
}

/** @param {string} what @param {Writing} writing */
function unfit(what, { subject, path }) {
  const pointer = path.map((name) => `/${name.replaceAll("~", "~0").replaceAll("/", "~1")}`);
  const place = path.length === 0 ? `is ${what}` : `has ${what} at ${pointer.join("")}`;
  return new Error(`${subject} ${place}, which JSON cannot hold; convert it, or delete it`);
}
