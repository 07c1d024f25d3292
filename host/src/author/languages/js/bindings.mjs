// Loaded before jco, to give the engine these bindings in place of generated ones. Those do far more
// than the contract needs, and `prepare` cannot reach them to warm them up.

const { splicer } = await import(process.env.UPCASTER_SPLICER);
const generate = splicer.spliceBindings;
splicer.spliceBindings = (...given) => ({ ...generate(...given), jsBindings: `(${bind})()` });

/** Runs in the engine, in a realm of its own. It follows the canonical ABI of `plugin.wit`. */
function bind() {
  // The plugin's own, so that its `instanceof` knows a record.
  const { TextDecoder, TextEncoder, Uint8Array: Bytes } = globalThis.contentGlobal;
  const [memory, realloc, dealloc] = globalThis.$bindings;
  const [decoder, encoder] = [new TextDecoder(), new TextEncoder()];
  const OUTCOMES = { unchanged: 0, replaced: 1, dropped: 2 };
  const RESULT_BYTES = 24;
  // The engine takes every export for an async function.
  const DONE = Promise.resolve();

  let plugin;
  // Views of the engine's whole memory, which reach as far as it did when they were made.
  let bytes = new Bytes();
  let words;

  function reach(end) {
    if (end <= bytes.length) return;
    bytes = new Bytes(memory.buffer);
    words = new Uint32Array(memory.buffer);
  }

  function allocate(length) {
    const start = realloc(0, 0, 4, length) >>> 0;
    reach(start + length);
    return start;
  }

  function takeBytes(start, length) {
    reach(start + length);
    const taken = bytes.slice(start, start + length);
    if (length > 0) dealloc(start, length, 1);
    return taken;
  }

  function takeText(start, length) {
    return length === 0 ? "" : decoder.decode(takeBytes(start, length));
  }

  /** Each of these takes the place of a list's address and length, counted in words. */
  function putBytes(place, list) {
    const start = allocate(list.length);
    bytes.set(list, start);
    words[place] = start;
    words[place + 1] = list.length;
  }

  function putText(place, text) {
    putBytes(place, encoder.encode(text));
  }

  function putTexts(place, texts) {
    const count = texts.length;
    const start = count === 0 ? 0 : allocate(8 * count);
    for (let i = 0; i < count; i++) putText(start / 4 + 2 * i, texts[i]);
    words[place] = start;
    words[place + 1] = count;
  }

  /** Puts all of a `result` but the value of a success, and returns whether it is one. */
  function putResult(place, { tag, val }) {
    words[place] = tag === "ok" ? 0 : 1;
    if (tag !== "ok") putText(place + 1, val);
    return tag === "ok";
  }

  function placeOf(result) {
    reach((result >>> 0) + RESULT_BYTES);
    return result >>> 2;
  }

  function describe(result) {
    putText(placeOf(result), plugin.describe());
    return DONE;
  }

  function prepare(parameters, length, result) {
    const prepared = plugin.prepare(takeText(parameters >>> 0, length), rehearse);
    putResult(placeOf(result), prepared);
    return DONE;
  }

  function migrate(step, old, oldLength, context, contextLength, result) {
    const record = takeBytes(old >>> 0, oldLength);
    const migrated = plugin.migrate(step, record, takeText(context >>> 0, contextLength));
    const place = placeOf(result);
    if (putResult(place, migrated)) {
      const { outcome, losses } = migrated.val;
      words[place + 1] = OUTCOMES[outcome.tag];
      if (outcome.tag === "replaced") putBytes(place + 2, outcome.val);
      putTexts(place + 4, losses);
    }
    return DONE;
  }

  /** Takes a record in as the host does, for the SDK to warm up with. */
  function rehearse(step, record) {
    const result = allocate(RESULT_BYTES);
    const place = result / 4;
    putBytes(place, record);
    migrate(step, words[place], words[place + 1], 0, 0, result);
  }

  globalThis.bindExports = () => {
    plugin = globalThis.$source_mod.migrations;
  };
  for (const run of [describe, prepare, migrate]) {
    globalThis[`export_migrations_1_0_0$${run.name}`] = run;
  }
}
