import { obey } from "./orders/obey.ts";
import type { Plugin } from "./sdk/upcaster.js";

export default {
  name: "ts",
  steps: [
    { from: 1, to: 2, drops: true, context: true, json: obey },
    { domain: "ts-stats", from: 1, to: 2, oldSize: 8, newSize: 12, bytes: widen },
    { domain: "player-ts", from: 1, to: 2, json: healthToRatio },
    { domain: "relay", from: 5, to: 6, json: relay },
  ],
} satisfies Plugin;

function widen(record: Uint8Array) {
  const old = new DataView(record.buffer);
  const wide = new DataView(new ArrayBuffer(12));
  wide.setFloat32(0, old.getInt32(0, true) / 100, true);
  wide.setInt32(4, old.getInt32(4, true), true);
  return wide;
}

function healthToRatio(record: { health: number; shield?: number }) {
  record.health /= 100;
  record.shield = 0;
}

function relay(record: { via: string[] }) {
  record.via.push("ts");
}
