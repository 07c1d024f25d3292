// JSON that keeps every value exact, and refuses what it cannot hold.

/** @import { Json } from "./upcaster.js" */

/** As deep as upcaster reads. */
const DEEPEST = 512;
/** The engine's own writer runs out of stack well before that. */
const DEEPEST_NATIVELY = 64;

const LARGEST_EXACT = Number.MAX_SAFE_INTEGER;
/** It may also match within a string. The engine is much slower over `\d{16,}`. */
const LONG_INTEGER = new RegExp(`[\\s:,[-]${"\\d".repeat(16)}+(?=[\\s,\\]}])`, "g");
const MINUS_ZERO = /(^|[\s,:[])-0(\.0+)?(?![.\d])/;

const { parse: parseNatively, stringify, rawJSON, isRawJSON } = /** @type {Json} */ (JSON);
const { getPrototypeOf, keys, values, prototype: PLAIN } = Object;
const { isArray } = Array;

/** @param {string} text @returns {Json} */
export function parse(text) {
  const holder = [parseNatively(text)];
  // A pattern that searches the text is no faster than this.
  const places = largeNumbers(holder);
  if (places === undefined) return holder[0];
  // A reviver sees each number's digits, but is many times slower than parsing a twin, in which
  // each long integer is its place in a list of them.
  const integers = [""];
  const twin = `[${text}]`.replace(LONG_INTEGER, (found) => {
    return found[0] + (integers.push(found.slice(1)) - 1);
  });
  const isExact = restore(holder, parseNatively(twin), places, integers);
  return isExact ? holder[0] : parseNatively(text, revive);
}

/**
 * Which members are large numbers or have some, and where those are within them.
 * @typedef {{ index: number, within?: Places }[]} Places
 */

/** @param {Json[]} members @returns {Places | undefined} */
function largeNumbers(members) {
  /** @type {Places | undefined} */
  let places;
  for (let index = 0, count = members.length; index < count; index++) {
    const member = members[index];
    if (typeof member === "number") {
      if (member > LARGEST_EXACT || member < -LARGEST_EXACT) places = added(places, { index });
    } else if (typeof member === "object" && member !== null) {
      const within = largeNumbers(values(member));
      if (within) places = added(places, { index, within });
    }
  }
  return places;
}

/** @param {Places | undefined} places @param {Places[0]} place */
function added(places, place) {
  places?.push(place);
  return places ?? [place];
}

/**
 * Gives each large integer its digits. It fails at a number beyond a double, and under a name that
 * is another in the twin.
 * @param {Json} container @param {Json} twin @param {Places} places @param {string[]} integers
 * @returns {boolean}
 */
function restore(container, twin, places, integers) {
  const names = isArray(container) ? undefined : keys(container);
  for (let i = 0; i < places.length; i++) {
    const { index, within } = places[i];
    const name = names ? names[index] : index;
    const member = container[name];
    const other = twin?.[name];
    if (within) {
      if (!restore(member, other, within, integers)) return false;
    } else if (member !== other) {
      const digits = other < 0 ? `-${integers[-other]}` : integers[other];
      if (Number(digits) !== member) return false;
      container[name] = BigInt(digits);
    } else if (!Number.isFinite(member)) {
      return false;
    }
  }
  return true;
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
  hasBigInt = false;
  if (areOrdinary([value], 0)) return hasBigInt ? stringifyBigInts(value) : stringify(value);
  return writeWithCare(value, { subject, path: [], hasMinusZero: MINUS_ZERO.test(source) });
}

/** Whether `areOrdinary` has met one. */
let hasBigInt = false;

/** @param {Json} value */
function stringifyBigInts(value) {
  const prototype = /** @type {Json} */ (BigInt.prototype);
  const authors = prototype.toJSON;
  prototype.toJSON = function () {
    return rawJSON(`${this}`);
  };
  try {
    return stringify(value);
  } finally {
    prototype.toJSON = authors;
  }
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
    } else if (typeof member === "bigint") {
      hasBigInt = true;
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
  if (typeof given === "bigint") return `${given}`;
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
