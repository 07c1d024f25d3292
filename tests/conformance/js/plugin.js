import { kebabCase } from "change-case";
import { v5 as uuid } from "uuid";
import { DROPPED, UNCHANGED } from "./sdk/upcaster.js";

/** @import { Call, Json, Plugin } from "./sdk/upcaster.js" */

/** @type {Plugin} */
export default {
  name: "js",
  steps: [
    { from: 1, to: 2, drops: true, context: true, json: obey },
    { domain: "js-stats", from: 1, to: 2, oldSize: 8, newSize: 12, bytes: widen },
    { domain: "player-js", from: 1, to: 2, json: healthToRatio },
    {
      domain: "relay",
      from: 3,
      to: 4,
      json: (record) => ({ ...record, via: [...record.via, "js"] }),
    },
  ],
};

// Taken as the module loads, and guarded all the same.
const { now } = Date;
const { random } = Math;

let calls = 0;
const leaked = [];

/** @param {Json} record @param {Call} call */
function obey(record, call) {
  switch (record.do) {
    case "rename":
      record.b = record.a;
      delete record.a;
      break;
    case "add":
      record.id = BigInt(record.id) + 1n;
      break;
    case "keep":
      return UNCHANGED;
    case "drop":
      return DROPPED;
    case "lose":
      call.reportLoss("lost a thing");
      break;
    case "print":
      console.log("hello");
      break;
    case "context":
      record.key = call.context.key;
      record.from = call.context.fromVersion;
      break;
    case "parameters":
      record.tenant = call.parameters.tenant;
      break;
    case "count":
      record.calls = ++calls;
      break;
    case "leak":
      leaked.push(new Uint8Array(64 << 10).fill(1));
      break;
    case "package":
      record.slug = kebabCase("Hello World");
      break;
    case "error":
      throw new Error("asked to fail");
    case "crash":
      return record.absent.member; // crashes here
    case "clock":
      return now();
    case "random":
      return random();

    // The rest are particular to JavaScript.
    case "id":
      record.id = uuid(`https://example.com/players/${call.context.key}`, uuid.URL);
      break;
    case "date":
      record.date = "at" in record ? new Date(record.at) : new Date();
      break;
    case "uuid":
      return crypto.randomUUID();
    case "await":
      record.items.forEach(async (/** @type {Json} */ item) => {
        item.value = await item.value;
      });
      break;
    case "fetch":
      return fetch("https://example.com");
    case "timer":
      return setTimeout(() => {});
    case "nest":
      record.b = [{ ...record.a, 2: 2 }];
      record.c = record.a.z;
      delete record.a;
      break;
    case "divide":
      record.ratio = record.a / record.b;
      break;
  }
}

/** @param {Uint8Array} record */
function widen(record) {
  const old = new DataView(record.buffer);
  const wide = new DataView(new ArrayBuffer(12));
  wide.setFloat32(0, old.getInt32(0, true) / 100, true);
  wide.setInt32(4, old.getInt32(4, true), true);
  return wide;
}

/** @param {Json} record */
function healthToRatio(record) {
  record.health /= 100;
  record.shield = 0;
}
