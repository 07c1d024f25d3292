import { kebabCase } from "change-case";
import { type Call, DROPPED, UNCHANGED } from "../sdk/upcaster.js";

interface Order {
  do: string;
  id: number | bigint;
  absent: { list: string[] };
  [member: string]: unknown;
}

let calls = 0;
const leaked: Uint8Array[] = [];

export function obey(record: Order, call: Call) {
  switch (record.do) {
    case "rename": {
      const { a, ...others } = record;
      return { ...others, b: a };
    }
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
      // The bundle has these three lines as one.
      return Object.keys(record)
        .concat(record.absent.list) // crashes here
        .join();
    case "clock":
      return Date.now();
    case "random":
      return Math.random();
  }
}
