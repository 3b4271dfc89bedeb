// Runs first in each new context, and puts there the little of Node that a judge needs to read its input and print.
// All else that Node would offer is a trap: to touch it declines the case, even if the script catches the error.
// The script may have changed any prototype by the time that these are called, so they use operators alone.
(function (given) {
  "use strict";
  const { Promise, Proxy, Object, JSON } = globalThis;
  const { argv, file, foreign } = JSON.parse(given.facts);
  const MAX_PRINTED = 1 << 20;
  const state = { __proto__: null, stdout: "", stderr: "", end: "", reads: 0 };

  function end(how) {
    state.end = state.end || how;
    throw undefined;
  }
  const decline = () => end("declined");
  const traps = { __proto__: null };
  for (const name of Object.getOwnPropertyNames(Reflect)) traps[name] = decline;
  const only = (members) =>
    new Proxy({ __proto__: null, ...members }, {
      __proto__: traps,
      get: (known, name) => (name in known ? known[name] : decline()),
    });

  function write(stream, text) {
    if (state.end) decline(); // nothing is printed after an exit
    if (typeof text !== "string" || state[stream].length + text.length > MAX_PRINTED) decline();
    const last = text ? text[text.length - 1] : "";
    if (last >= "\ud800" && last <= "\udbff") decline(); // half a character must not be joined to the next write
    state[stream] += text;
    return true;
  }
  const logTo = (stream) => (...values) => {
    let line = "";
    for (let at = 0; at < values.length; at++) {
      const value = values[at], type = typeof value;
      const isPlain = type === "string" || type === "boolean" || (type === "number" && 1 / value !== -Infinity);
      if (!isPlain && value !== null && value !== undefined) decline();
      line += at ? ` ${value}` : `${value}`;
    }
    if (values.length > 1) for (let at = 0; at < line.length; at++) if (line[at] === "%") decline(); // a format
    write(stream, line + "\n");
  };
  const streamOf = (stream) => only({ write: (text, more) => (more === undefined ? write(stream, text) : decline()) });

  const isUtf8 = (encoding) => encoding === "utf8" || encoding === "utf-8";
  const toString = (encoding = "utf8", more) => (isUtf8(encoding) && more === undefined ? given.text : decline());
  const buffer = { toString, then: undefined, [Symbol.toPrimitive]: undefined };
  const { ownKeys } = Reflect;
  function readFileSync(path, options) {
    if (path !== file) decline();
    if (options === undefined) return only(buffer);
    const hasOneKey = typeof options === "object" && options && ownKeys(options).length === 1;
    return isUtf8(hasOneKey ? options.encoding : options) ? given.text : decline();
  }
  const reads = { __proto__: null };
  let delivered = 0;
  function readFile(path, options) {
    const content = readFileSync(path, options);
    return new Promise((resolve) => (reads[state.reads++] = () => resolve(content)));
  }

  const modules = { __proto__: null, "fs/promises": { __proto__: null, readFile } };
  modules.fs = { __proto__: null, readFileSync, promises: only({ readFile }) };
  modules.process = {
    __proto__: null,
    argv,
    stdout: streamOf("stdout"),
    stderr: streamOf("stderr"),
    exit: (status) => end(status === undefined || status === 0 ? "exited" : "declined"),
  };
  for (const name in modules) modules[name].default = only(modules[name]);

  const global = globalThis, trap = { get: decline, set: decline, configurable: true };
  for (const [owner, name] of foreign) Object.defineProperty(owner ? global[owner] : global, name, trap);
  const [log, error] = [logTo("stdout"), logTo("stderr")];
  return {
    __proto__: null,
    state,
    modules,
    process: modules.process.default,
    console: only({ log, info: log, debug: log, error, warn: error }),
    unknown: { __proto__: null, function: new Proxy(function () {}, traps), object: only({}) },
    deliver: () => reads[delivered++](),
  };
});
