// A worker that runs each Node judge in a new V8 context, which takes a few milliseconds where a new `node` takes 100.
// A context has its own globals and modules, and no way to a file, a timer, the environment or a process. So a try
// leaves no trace, and a case that does not end well here is declined, for the host to run in a `node` of its own.
"use strict";
const vm = require("vm");

const [standInsSource, root, memory] = process.argv.slice(1);
// The parts of the language that are the same in any context, and never call back later.
const PURE = `Object Array Number Boolean String Symbol BigInt Date Promise RegExp JSON Math Intl Map Set WeakMap WeakSet
  Proxy Reflect Error AggregateError EvalError RangeError ReferenceError SyntaxError TypeError URIError parseFloat parseInt
  isFinite isNaN decodeURI decodeURIComponent encodeURI encodeURIComponent escape unescape
  Uint8Array Uint16Array Uint32Array Int32Array Float32Array Float64Array`.split(/\s+/);
const FIXED = ["undefined", "NaN", "Infinity"];

/** As [owner, name], what a script would find in Node and not in a context. */
function foreignNames() {
  const bare = vm.runInNewContext("globalThis"), names = Object.getOwnPropertyNames;
  const addedTo = (owner) => names(globalThis[owner]).filter((name) => !(name in bare[owner]));
  const added = PURE.flatMap((owner) => addedTo(owner).map((name) => [owner, name]));
  const globals = [...names(globalThis), "require"].filter((name) => !PURE.includes(name) && !FIXED.includes(name));
  // A stack trace would name other callers.
  return [...added, ["Error", "prepareStackTrace"], ...globals.map((name) => ["", name])];
}

const foreign = foreignNames();
const standIns = new vm.Script(standInsSource);
// A context's globals are slow to look up, and its variables are not.
const declare = new vm.Script(`let process, console, $deliver, ${PURE.map((name) => `${name} = this.${name}`)};
  (inside) => void ({ process, console, deliver: $deliver } = inside)`);
const deliver = new vm.Script("$deliver()");
const exported = new Map(["fs", "fs/promises", "process"].map((name) => [name, Object.entries(require(name))]));

let hasRejected = false;
process.on("unhandledRejection", () => (hasRejected = true));

function moduleFor(specifier, context, { modules, unknown }) {
  const name = specifier.replace(/^node:/, "");
  if (!exported.has(name)) throw new Error(`A context has no ${name}.`);
  const entries = [...exported.get(name), ["default", {}]];
  function setExports() {
    for (const [key, value] of entries) this.setExport(key, modules[name][key] ?? unknown[typeof value] ?? value);
  }
  return new vm.SyntheticModule(entries.map(([key]) => key), setExports, { context });
}

/** What the script printed, or null unless it ended well. */
async function attempt({ argv: [, script, file], timeout }, files) {
  const source = files.get(script);
  if (/\bimport\s*[(./]/.test(source)) return null; // `import()` and `import.meta`
  const context = vm.createContext(Object.create(null), { microtaskMode: "afterEvaluate" });
  const facts = JSON.stringify({ argv: [process.execPath, `${root}/case/work/${script}`, file], file, foreign });
  const inside = standIns.runInContext(context)({ __proto__: null, facts, text: files.get(file) });
  declare.runInContext(context)(inside);

  const judge = new vm.SourceTextModule(source, { context });
  // `hasEnded` stays undefined if the script's top level throws, or awaits in vain.
  const whole = new vm.SourceTextModule('import "judge"; export var hasEnded = true;', { context });
  await whole.link((specifier, importer) => (importer === whole ? judge : moduleFor(specifier, context, inside)));

  const { state } = inside, deadline = performance.now() + timeout * 1000;
  const timeLeft = () => ({ timeout: Math.ceil(deadline - performance.now()), displayErrors: false });
  let isCutOff = (hasRejected = false);
  whole.evaluate(timeLeft()).catch((error) => (isCutOff = error !== undefined));
  for (let delivered = 0; ; delivered++) {
    await new Promise(setImmediate); // by when Node has told of any rejection
    // `process.exit` unwinds the script by throwing undefined.
    if (isCutOff || (judge.status === "errored" && judge.error !== undefined)) return null;
    if (state.end) return state.end === "exited" ? state : null;
    if (hasRejected) return null;
    if (delivered === state.reads) return whole.namespace.hasEnded ? state : null;
    deliver.runInContext(context, timeLeft());
  }
}

function send(header, body = Buffer.alloc(0)) {
  const head = Buffer.from(JSON.stringify(header)), lengths = Buffer.alloc(8);
  lengths.writeUInt32BE(head.length, 0);
  lengths.writeUInt32BE(body.length, 4);
  process.stdout.write(Buffer.concat([lengths, head, body]));
}

async function answer(request, body) {
  const files = new Map();
  for (const [name, size] of request.files) {
    files.set(name, body.toString("utf8", 0, size));
    body = body.subarray(size);
  }
  const printed = await attempt(request, files).catch(() => null);
  const [stdout, stderr] = [Buffer.from(printed?.stdout ?? ""), Buffer.from(printed?.stderr ?? "")];
  if (request.live && stderr.length) send({ op: "stderr", id: request.id }, stderr);
  // Some versions of Node never free a context that has had modules, and the host then opens another box.
  const clean = process.memoryUsage.rss() < memory / 2;
  const stopped = printed ? null : "declined";
  const header = { op: "done", id: request.id, code: 0, stopped, clean, stdout: stdout.length };
  send(header, Buffer.concat([stdout, stderr.subarray(-request.keep_stderr)]));
}

/** The frames are those of frames.py. */
async function serve() {
  let chunks = [], held = 0, needed = 8;
  send({ op: "ready" });
  for await (const chunk of process.stdin) {
    chunks.push(chunk);
    held += chunk.length;
    while (held >= needed) {
      const inbox = chunks.length > 1 ? Buffer.concat(chunks) : chunks[0], split = 8 + inbox.readUInt32BE(0);
      [chunks, needed] = [[inbox], split + inbox.readUInt32BE(4)];
      if (held < needed) break;
      await answer(JSON.parse(inbox.toString("utf8", 8, split)), inbox.subarray(split, needed));
      [chunks, held, needed] = [[inbox.subarray(needed)], held - needed, 8];
    }
  }
}

serve().catch(() => process.exit(1));
