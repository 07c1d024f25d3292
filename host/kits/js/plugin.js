/** @type {import("./sdk/upcaster.js").Plugin} */
export default {
  name: "PLUGIN_NAME",
  steps: [
    {
      from: 1,
      to: 2,
      summary: "health becomes a ratio, and there is a shield",
      examples: [{ old: { health: 75 }, new: { health: 0.75, shield: 0 } }],
      json(record) {
        if (typeof record.health !== "number") throw new Error("health is not a number");
        record.health /= 100;
        record.shield = 0;
      },
    },
  ],
};
