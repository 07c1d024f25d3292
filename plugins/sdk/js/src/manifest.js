// The manifest that follows from a plugin's default export. upcaster checks what passes through.

import { write } from "./json.js";

/** @import { Json, Plugin } from "./upcaster.js" */

/** @param {Plugin} plugin */
export function manifest(plugin) {
  if (!Array.isArray(plugin?.steps)) {
    throw new Error("the plugin exports no steps; write `export default { name, steps: [...] }`");
  }
  const { steps, prepare: _, incompatible = [], requires = [], ...members } = plugin;
  const compatibility = { migration_steps: steps.map(describeStep), incompatible, requires };
  return write({ ...members, compatibility }, "the manifest");
}

/** @param {Json} step @param {number} index */
function describeStep({ from, to, json, bytes, file, examples = [], ...members }, index) {
  const functions = [json, bytes].filter((run) => typeof run === "function").length;
  if (from === undefined || to === undefined || functions > 1 || !(functions || members.type)) {
    throw new Error(
      `steps[${index}] needs \`from\`, \`to\`, and one function named \`json\` or \`bytes\`, ` +
        "or else a declarative `type`",
    );
  }
  return {
    from_version: from,
    to_version: to,
    ...(json && { splice: "json_doubles" }),
    ...inSnakeCase(members),
    ...(file !== undefined && { parameters: { ...members.parameters, file } }),
    ...(examples.length > 0 && { examples: examples.map(inSnakeCase) }),
  };
}

/** @param {object} members */
function inSnakeCase(members) {
  return Object.fromEntries(
    Object.entries(members).map(([name, value]) => [
      name.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`),
      value,
    ]),
  );
}
