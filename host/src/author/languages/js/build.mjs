// Bundles a plugin with its SDK, and has jco make a component of that. It runs in the plugin's folder.

import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire, SourceMap } from "node:module";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

const [entry, toolchain, scratch, wit, out] = process.argv.slice(2);
const jco = join(toolchain, "node_modules/@bytecodealliance/jco");
const engineFolder = join(jco, "../componentize-js/lib");
const esbuild = createRequire(join(toolchain, "package.json"))("esbuild");

/** The SDK finds its frames in a stack by this name. */
const BUNDLE = "bundle.js";

// `require` holds the plugin's modules back until the SDK has put its guards in place.
const MAIN = `
  import { component } from "./sdk/component.js";
  export const migrations = component(() => require("./${entry}").default, UPCASTER_PLACES);
`;

/** The engine has no Unicode tables, so `\p{...}` is spelled out. Every line keeps its number. */
const unicodeProperties = {
  name: "unicode-properties",
  async setup(build) {
    const compat = await import(pathToFileURL(join(jco, "dist/engine-compat.js")).href);
    build.onLoad({ filter: /\.[cm]?[jt]s$/ }, ({ path }) => {
      const contents = compat.rewriteUnicodePropertyEscapes(readFileSync(path, "utf8"), path);
      return contents && { contents, loader: path.endsWith("ts") ? "ts" : "js" };
    });
  },
};

async function bundle() {
  const { outputFiles } = await esbuild.build({
    stdin: { contents: MAIN, resolveDir: ".", sourcefile: "sdk/main" },
    outfile: BUNDLE,
    write: false,
    bundle: true,
    format: "esm",
    // For the variants of packages that need nothing of Node's.
    platform: "browser",
    target: "es2024",
    // So that the SDK's guard on promises sees every async function.
    supported: { "async-await": false, "async-generator": false, "for-await": false },
    sourcemap: "external",
    sourcesContent: false,
    plugins: [unicodeProperties],
    logLevel: "silent",
  });
  const text = (end) => outputFiles.find((file) => file.path.endsWith(end)).text;
  return { code: text(".js"), map: new SourceMap(JSON.parse(text(".map"))) };
}

/** The `Places` of the SDK's `failure.js`, for code that starts on the file's second line. */
function places(code, map) {
  const found = [];
  code.split("\n").forEach((text, line) => {
    for (const { index: column } of text.matchAll(/\w+|\S/g)) {
      const { originalSource: file, originalLine } = map.findEntry(line, column);
      const isAuthors = file && !/^sdk\/|(^|\/)node_modules\//.test(file);
      const source = isAuthors ? `${decodeURIComponent(file)}:${originalLine + 1}` : "";
      if (source !== found.at(-1)?.[2]) found.push([line + 2, column + 1, source]);
    }
  });
  return found;
}

/**
 * A copy of the engine without its cap of 32 MiB on live objects, which a record of 15 MB can reach.
 * There is no setting for that. upcaster's own limit on memory still holds.
 */
function uncappedEngine() {
  const engine = readFileSync(join(engineFolder, "starlingmonkey_embedding.wasm"));
  // `i32.const 0x2000000` and `i32.store`, and then `i32.const -1` in as many bytes.
  const [capped, uncapped] = ["418080801036", "41ffffff7f36"].map((hex) => Buffer.from(hex, "hex"));
  const place = engine.indexOf(capped);
  if (place < 0 || place !== engine.lastIndexOf(capped)) {
    throw new Error(`the engine is not the pinned one; delete ${toolchain} and build again`);
  }
  uncapped.copy(engine, place);
  const file = join(scratch, "engine.wasm");
  writeFileSync(file, engine);
  return file;
}

function fail(text) {
  // Unlike the console, this has finished before the process ends.
  writeFileSync(process.stderr.fd, `${text}\n`);
  process.exit(1);
}

const { code, map } = await bundle().catch(({ errors, message }) => {
  // esbuild would suggest bundling for Node.
  for (const note of errors?.flatMap((error) => error.notes) ?? []) {
    if (note.text.includes("built into node")) {
      note.text = "A step has none of Node's modules; use a package that works in a browser.";
    }
  }
  fail(errors ? esbuild.formatMessagesSync(errors, { kind: "error" }).join("") : message);
});
const table = JSON.stringify(places(code, map));
writeFileSync(join(scratch, BUNDLE), `const UPCASTER_PLACES = ${table};\n${code}`);

const options = ["--wit", wit, "--disable", "all", "--engine", uncappedEngine(), "--out", out];
const bindings = new URL("bindings.mjs", import.meta.url).href;
const splicer = pathToFileURL(join(engineFolder, "spidermonkey-embedding-splicer.js")).href;
const made = spawnSync(
  process.execPath,
  ["--import", bindings, join(jco, "dist/jco.js"), "componentize", BUNDLE, ...options],
  { cwd: scratch, encoding: "utf8", env: { ...process.env, UPCASTER_SPLICER: splicer } },
);
if (made.status !== 0) {
  // If the plugin threw as it loaded, the SDK has said where, and jco knows only the bundle.
  const fromSdk = made.stdout?.replace("(jco componentizeCommand)", "").trim();
  fail(fromSdk || made.stderr || `jco stopped: ${made.error ?? made.signal}`);
}
