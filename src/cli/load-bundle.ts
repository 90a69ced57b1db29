import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname } from "node:path";
import { Script } from "node:vm";

/** The build writes each bundle in ASCII, and starts it with a line that holds the hash of its contents. */
const STAMP_LENGTH = 32;

let isFillingCache = false;

function readCache(path: string, stamp: Buffer): Buffer | undefined {
  try {
    const cache = readFileSync(path);
    // V8 checks only the source's length, so a cache of an older build could pass for this one's.
    return cache.subarray(0, STAMP_LENGTH).equals(stamp) ? cache.subarray(STAMP_LENGTH) : undefined;
  } catch {
    return undefined;
  }
}

function writeCache(path: string, stamp: Buffer, script: Script): void {
  try {
    writeFileSync(`${path}.${process.pid}`, Buffer.concat([stamp, script.createCachedData()]));
    renameSync(`${path}.${process.pid}`, path);
  } catch {
    // A read-only installation just starts a little more slowly.
  }
}

/** Requires a bundle through V8's code cache, which is kept beside it. Compiling is most of a short run. */
export function loadBundle(path: string): unknown {
  const source = readFileSync(path);
  const [cachePath, stamp] = [`${path}.cache`, source.subarray(0, STAMP_LENGTH)];
  const cachedData = readCache(cachePath, stamp);
  const script = new Script(
    `(function (module, exports, require, __filename, __dirname) {${source.toString("latin1")}\n})`,
    {
      filename: path,
      cachedData,
    },
  );
  // Made at the end of a run, the cache holds every function that the run needed.
  if (!cachedData || script.cachedDataRejected) {
    isFillingCache = true;
    process.once("exit", (code) => code <= 1 && writeCache(cachePath, stamp, script));
  }
  const module = { exports: {} };
  script.runInThisContext()(module, module.exports, createRequire(path), path, dirname(path));
  return module.exports;
}

/** In a run of seconds, V8's inlining costs more than it saves: a sixth of the time of many test suites. */
export function tuneForShortRun(): void {
  // V8 rejects a cache that was made under other flags.
  if (!isFillingCache) require("node:v8").setFlagsFromString("--max-inlined-bytecode-size-cumulative=100");
}
