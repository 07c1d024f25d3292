// The component's exports. `upcaster build` bundles this with the plugin.

import { failure, oneLine } from "./failure.js";
import { forbidImpurity, forbidPromises } from "./guards.js";
import { parse } from "./json.js";
import { manifest } from "./manifest.js";
import { captureConsole, show, takePrinted } from "./print.js";
import { runner } from "./steps.js";

/** @import { Places } from "./failure.js" */
/** @import { Call, Plugin } from "./upcaster.js" */

/** The engine compiles a pattern once for narrow strings, and once for wide ones. */
const WARM_UP_RECORDS = ["e", "\u20ac"].flatMap((text) => [
  `{"a":1,"b":[0.5,0,true,null],"c":{"d":"${text}"}}`,
  `{"a":"${text}","b":[9007199254740993,10000000000000001]}`,
]);

/** @param {() => Plugin} load Runs the plugin's modules. @param {Places} places */
export function component(load, places) {
  const tellBuild = console.log.bind(console);
  captureConsole();
  forbidImpurity();
  try {
    const plugin = load();
    forbidPromises();
    return exportsOf(plugin, places);
  } catch (thrown) {
    tellBuild(failure(thrown, places).replace("\0", "\n"));
    throw thrown;
  }
}

/** @param {Plugin} plugin @param {Places} places */
export function exportsOf(plugin, places) {
  const described = manifest(plugin);
  const idle = { from: 1, to: 2, json() {} };
  const runners = [...plugin.steps, idle].map(runner);

  /** @type {string[]} */
  let losses = [];
  let contextText = "";
  /** @type {{ -readonly [Name in keyof Call]: Call[Name] }} */
  const call = {
    parameters: {},
    get context() {
      if (contextText === "") throw new Error("the step has no context; give it `context: true`");
      const { key, from_version } = parse(contextText);
      return { key, fromVersion: from_version };
    },
    reportLoss(message) {
      losses.push(oneLine(show(message)));
    },
  };

  /**
   * @param {string} parameters
   * @param {(step: number, old: Uint8Array<ArrayBuffer>) => void} rehearse Calls `migrate`
   *   through the bindings.
   */
  function prepare(parameters, rehearse) {
    try {
      call.parameters = parse(parameters);
      plugin.prepare?.(call.parameters);
    } catch (thrown) {
      return { tag: "err", val: failure(thrown, places) };
    }
    // What the engine does on first use would otherwise be rewound, and done again for each record.
    // The author's own steps are left out, since they may change variables.
    for (const text of WARM_UP_RECORDS)
      rehearse(runners.length - 1, new TextEncoder().encode(text));
    return { tag: "ok" };
  }

  /** @param {number} step @param {Uint8Array<ArrayBuffer>} old @param {string} context */
  function migrate(step, old, context) {
    losses = [];
    contextText = context;
    try {
      const outcome = runners[step](old, call);
      const printed = takePrinted();
      if (printed !== "") losses.push(printed);
      return { tag: "ok", val: { outcome, losses } };
    } catch (thrown) {
      return { tag: "err", val: failure(thrown, places) };
    }
  }

  return { describe: () => described, prepare, migrate };
}
