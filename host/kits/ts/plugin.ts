import type { Plugin } from "./sdk/upcaster.js";

export default {
  name: "PLUGIN_NAME",
  steps: [
    {
      from: 1,
      to: 2,
      summary: "health becomes a ratio, and there is a shield",
      examples: [{ old: { health: 75 }, new: { health: 0.75, shield: 0 } }],
      json: healthToRatio,
    },
  ],
} satisfies Plugin;

function healthToRatio(record: { health: unknown; shield?: number }) {
  if (typeof record.health !== "number") throw new Error("health is not a number");
  record.health /= 100;
  record.shield = 0;
}
