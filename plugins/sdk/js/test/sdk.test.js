// The SDK's logic, without the wait for a component. Node 20 needs --harmony-json-parse-with-source.

import assert from "node:assert/strict";
import { test } from "node:test";
import { exportsOf } from "../src/component.js";
import { UNCHANGED } from "../src/upcaster.js";

function prepared(plugin, parameters) {
  return plugin.prepare(parameters, (step, old) => plugin.migrate(step, old, ""));
}

/** The result as text, another outcome's name, or the error. */
function run(functions, record) {
  const plugin = exportsOf({ name: "app", steps: [{ from: 1, to: 2, ...functions }] }, []);
  prepared(plugin, "{}");
  const { tag, val } = plugin.migrate(0, Buffer.from(record), "");
  if (tag === "err") return `error: ${val}`;
  return val.outcome.val ? Buffer.from(val.outcome.val).toString() : val.outcome.tag;
}

test("values go through exactly, alone and beside a big integer", () => {
  for (const value of [
    ...["9007199254740991", "9007199254740992", "-123456789012345678901234567890"],
    ...["1e999", "-1.5E+400", "1e+300", "-0", "0.1234567890123456", "null", "[]"],
    ...['"\\\\\\" 12345678901234567890 1e999"', '{"12345678901234567890":1,"__proto__":1e999}'],
    ...['{"__proto__":{"toJSON":1}}', `${"[".repeat(511)}${"]".repeat(511)}`],
  ]) {
    for (const record of [value, `[${value}]`, `[${value},9007199254740993]`]) {
      assert.equal(run({ json() {} }, record), record);
    }
  }
});

test("only an integer that a double may not hold is a BigInt", () => {
  const json = (record) => record.map((value) => typeof value);
  const record = "[9007199254740991,-9007199254740992,1e20,9007199254740993.5]";
  assert.equal(run({ json }, record), '["number","bigint","number","number"]');
  assert.match(run({ json: (id) => id + 1 }, "9007199254740993"), /^error: .* with BigInt\(\)$/);
});

test("a BigInt is a number, whatever toJSON a package has given it", () => {
  const toJSON = () => "text";
  BigInt.prototype.toJSON = toJSON;
  for (const record of ["[9007199254740993]", "[9007199254740993,-0]"]) {
    assert.equal(run({ json() {} }, record), record);
  }
  assert.equal(BigInt.prototype.toJSON, toJSON);
  delete BigInt.prototype.toJSON;
});

test("a large integer is not confused with digits in strings, names and decimals", () => {
  const [a, b] = ["9007199254740993", "9007199254740992"];
  for (const record of [
    `[" ${b} ",-${a},1000000000000000,{"x":${b}},0.1234567890123456,1e+21]`,
    `{" ${b} ":{"x":${a}},"y":[" ${a}]"]}`,
    `{" 1 ":7," ${b} ":${a}}`,
    `{"__proto__":${a}}`,
  ]) {
    assert.equal(run({ json() {} }, record), record);
  }
  const record = '{"z":10000000000000001,"2":10000000000000002,"1":[10000000000000003]}';
  const json = ({ z, 1: one, 2: two }) => [z, two, ...one];
  assert.equal(run({ json }, record), "[10000000000000001,10000000000000002,10000000000000003]");
});

test("a zero gets no sign from arithmetic", () => {
  assert.equal(run({ json: (record) => record.map(Math.round) }, "[-0.02]"), "[0]");
});

test("what JSON cannot hold fails, with its place", () => {
  for (const [value, name] of [
    [Number.NaN, "NaN"],
    [-1 / 0, "-Infinity"],
    [undefined, "undefined"],
    [() => {}, "a function"],
    [Symbol(), "a symbol"],
    [new Map(), "a value of type Map"],
    [new Uint8Array(1), "a value of type Uint8Array"],
    [new Date("never"), "an invalid Date"],
    [new Array(2), "an array with gaps or named members"],
    [Object.assign([], { name: 1 }), "an array with gaps or named members"],
  ]) {
    const error = run({ json: () => ({ "a/b": [value] }) }, "[1e999]");
    assert.ok(error.startsWith(`error: the result has ${name} at /a~1b/0,`), error);
  }
  assert.match(run({ json: (record) => void record.push(record, record) }, "[]"), /holds itself/);
});

test("dates and instances are written as usual", () => {
  class Point {
    x = 1;
  }
  const json = () => [new Date(0), new Point(), Object.create(null)];
  assert.equal(run({ json }, "{}"), '["1970-01-01T00:00:00.000Z",{"x":1},{}]');
});

test("the value of an edit does not replace the record by accident", () => {
  const record = '{"a":{"list":[2,1]}}';
  for (const json of [(r) => r.a.list.push(3), ({ a }) => a.list.sort(), (r) => Object.keys(r)]) {
    assert.match(run({ json }, record), /^error: .* in braces/);
  }
  assert.match(run({ json: (r) => r.list.pop() }, '{"list":[{}]}'), /^error: .* in braces/);
  assert.match(run({ json: (r) => delete r.a }, record), /^error: the step returned true/);
  const unwrap = ({ a }) => {
    return a.list;
  };
  assert.equal(run({ json: unwrap }, record), "[2,1]");
  assert.equal(run({ json: (r) => ({ b: r.a }) }, record), '{"b":{"list":[2,1]}}');
});

test("a record that is not JSON fails", () => {
  assert.match(run({ json() {} }, [0x22, 0xff, 0x22]), /^error: the record is not UTF-8/);
  assert.match(run({ json() {} }, "{"), /^error: the record is not JSON/);
});

test("a bytes step edits in place, or returns bytes", () => {
  assert.equal(run({ bytes: (record) => void record.reverse() }, "abc"), "cba");
  assert.equal(run({ bytes: (record) => record.subarray(1) }, "abc"), "bc");
  assert.equal(run({ bytes: () => UNCHANGED }, "abc"), "unchanged");
  assert.match(run({ bytes: () => "abc" }, "abc"), /^error: .* return a Uint8Array/);
});

test("an error is one line, and context must be asked for", () => {
  assert.equal(run({ json: () => assert.fail(new Error("a\nb\0c")) }, "1"), "error: a b c");
  assert.match(run({ json: (_, call) => call.context }, "1"), /`context: true`/);
});

test("prepare sees the parameters and can refuse, and warming up runs no step", () => {
  const seen = [];
  const steps = [{ from: 1, to: 2, examples: [{ old: 1, new: 1 }], json: () => seen.push("step") }];
  const prepare = ({ id }) => seen.push(id ?? assert.fail(new Error("no id")));
  const plugin = exportsOf({ name: "app", steps, prepare }, []);
  assert.deepEqual(prepared(plugin, "{}"), { tag: "err", val: "no id" });
  assert.deepEqual(prepared(plugin, '{"id":9007199254740993}'), { tag: "ok" });
  assert.deepEqual(seen, [9007199254740993n]);
});

test("the manifest follows from the export", () => {
  const describe = (members) => JSON.parse(exportsOf({ name: "app", ...members }, []).describe());
  const requires = [{ domain: "other", versions: 2 }];
  const steps = [
    { from: 1, to: 2, json() {}, file: "*.json", newSchema: { minItems: 1 } },
    { from: 2, to: 3, bytes() {}, examples: [{ oldHex: "00" }] },
    { from: 3, to: 4, type: "file_move", parameters: { from: "a" } },
  ];
  const expected = [
    { splice: "json_doubles", parameters: { file: "*.json" }, new_schema: { minItems: 1 } },
    { examples: [{ old_hex: "00" }] },
    { type: "file_move", parameters: { from: "a" } },
  ].map((step, index) => ({ from_version: index + 1, to_version: index + 2, ...step }));
  assert.deepEqual(describe({ steps, requires, domains: { app: { current: 4 } } }), {
    name: "app",
    domains: { app: { current: 4 } },
    compatibility: { migration_steps: expected, incompatible: [], requires },
  });
  assert.throws(() => describe({ steps: [{ from: 1, to: 2, run() {} }] }), /steps\[0\] needs/);
  assert.throws(() => describe({}), /export default/);
});
