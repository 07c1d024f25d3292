// Runs the author's functions on a record's bytes.

import { parse, write } from "./json.js";
import { show } from "./print.js";
import { DROPPED, UNCHANGED } from "./upcaster.js";

/** @import { BytesStep, Call, Json, JsonStep, Step } from "./upcaster.js" */
/** @typedef {{ tag: "unchanged" | "dropped" } | { tag: "replaced", val: Uint8Array }} Outcome */
/** @typedef {(old: Uint8Array<ArrayBuffer>, call: Call) => Outcome} Runner */

const decoder = new TextDecoder("utf-8", { fatal: true });
const encoder = new TextEncoder();

/** An arrow function without braces, which returns its value whether or not that was meant. */
const CONCISE = /^(\([^)]*\)|[\w$]+)\s*=>\s*(?!\(\s*\{)[^\s{[]/;

/** @param {Step} step @returns {Runner} */
export function runner(step) {
  if ("json" in step) return jsonRunner(step);
  if ("bytes" in step) return bytesRunner(step);
  return () => {
    throw new Error("this step has no function; give it one named `json` or `bytes`");
  };
}

/** @param {JsonStep} step @returns {Runner} */
function jsonRunner(step) {
  const isConcise = CONCISE.test(`${step.json}`);
  return (old, call) => {
    const text = decode(old);
    const record = read(text);
    const parts = isConcise ? partsOf(record) : undefined;
    const result = step.json(record, call);
    if (result === UNCHANGED) return { tag: "unchanged" };
    if (result === DROPPED) return { tag: "dropped" };
    if ((result === null || typeof result === "boolean") && isContainer(record)) {
      throw new Error(
        `the step returned ${result}, which would replace the whole record; ` +
          "return nothing, a new record, UNCHANGED or DROPPED",
      );
    }
    if (parts && result !== undefined && isByProduct(result, record, parts)) {
      throw new Error(
        "the step's arrow function gives a single value or a part of the record, which would " +
          "replace all of it; put its body in braces, with `return` if that is meant",
      );
    }
    const written = write(result === undefined ? record : result, "the result", text);
    return { tag: "replaced", val: encoder.encode(written) };
  };
}

/** @param {BytesStep} step @returns {Runner} */
function bytesRunner(step) {
  return (record, call) => {
    const returned = step.bytes(record, call);
    const result = returned === undefined ? record : returned;
    if (result === UNCHANGED) return { tag: "unchanged" };
    if (result === DROPPED) return { tag: "dropped" };
    if (result instanceof ArrayBuffer) return { tag: "replaced", val: new Uint8Array(result) };
    if (!ArrayBuffer.isView(result)) {
      throw new Error(`the step returned ${show(result).slice(0, 40)}; return a Uint8Array`);
    }
    const { buffer, byteOffset, byteLength } = result;
    return { tag: "replaced", val: new Uint8Array(buffer, byteOffset, byteLength) };
  };
}

/** @param {Uint8Array} bytes */
function decode(bytes) {
  try {
    return decoder.decode(bytes);
  } catch (error) {
    throw error instanceof TypeError ? unreadable("UTF-8") : error;
  }
}

/** @param {string} text */
function read(text) {
  try {
    return parse(text);
  } catch (error) {
    throw error instanceof SyntaxError ? unreadable(`JSON (${error.message})`) : error;
  }
}

/** @param {string} expected */
function unreadable(expected) {
  return new Error(`the record is not ${expected}; repair it, or use a \`bytes\` step`);
}

/**
 * Whether it looks like the value of an edit, as in `(record) => record.tags.push("new")`.
 * @param {unknown} result @param {Json} record @param {Set<unknown>} formerParts
 */
function isByProduct(result, record, formerParts) {
  if (result === record || !isContainer(record)) return false;
  if (!isContainer(result) || Array.isArray(result) !== Array.isArray(record)) return true;
  return formerParts.has(result) || partsOf(record).has(result);
}

/** @param {Json} record @returns {Set<unknown>} */
function partsOf(record) {
  const parts = new Set(isContainer(record) ? [record] : []);
  for (const part of parts) {
    for (const member of Object.values(part)) if (isContainer(member)) parts.add(member);
  }
  return parts;
}

/** @param {unknown} value */
function isContainer(value) {
  return typeof value === "object" && value !== null;
}
