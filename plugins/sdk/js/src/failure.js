// Turns what was thrown into one line that names the author's own file and line.

import { show, takePrinted } from "./print.js";

/**
 * The line and column where each stretch of the bundle starts, in order, and where it came from,
 * such as `plugin.ts:12`. That is empty for the SDK and for packages.
 * @typedef {[line: number, column: number, source: string][]} Places
 */

/** @param {unknown} thrown @param {Places} places */
export function failure(thrown, places) {
  let text = show(thrown);
  if (thrown instanceof Error) {
    if (thrown.name === "Error" && thrown.message) text = thrown.message;
    if (thrown instanceof TypeError && text.includes("BigInt")) {
      text += "; an integer beyond 2^53 is a BigInt, so convert the other operand with BigInt()";
    }
    // The place goes first, since upcaster cuts a long error short.
    const place = innermost(`${thrown.stack}`, places);
    if (place) text = `${place}: ${text}`;
  }
  return oneLine(text) + takePrinted();
}

/** Also without a NUL, after which the host would see printed text. @param {string} text */
export function oneLine(text) {
  return text.replace(/[\0\r\n]+/g, " ").trim();
}

/** @param {string} stack @param {Places} places */
function innermost(stack, places) {
  for (const frame of stack.matchAll(/bundle\.js:(\d+):(\d+)/g)) {
    const [line, column] = [Number(frame[1]), Number(frame[2])];
    const place = places.findLast(([l, c]) => l < line || (l === line && c <= column));
    if (place?.[2]) return place[2];
  }
}
