import { posix } from "node:path";
import { compileRegex, type Regex, RegexError } from "../../../values/regex.ts";
import { parseSemver, parseSemverRange, type Semver } from "../../../values/semver.ts";
import { matchesWildcard } from "../../../values/wildcard.ts";
import { checkLength } from "../../size.ts";
import { define, FunctionError, type FunctionTable, type JmespathFunction } from "../function.ts";

const VERSION_ZERO: Semver = { major: 0n, minor: 0n, patch: 0n, prerelease: [] };

function regex(pattern: string): Regex {
  try {
    return compileRegex(pattern);
  } catch (error) {
    throw error instanceof RegexError ? new FunctionError(error.message) : error;
  }
}

function replace(text: string, old: string, replacement: string, limit: number): string {
  const parts = old === "" ? (text === "" ? ["", ""] : ["", ...text, ""]) : text.split(old);
  const count = limit < 0 ? parts.length - 1 : Math.min(Math.trunc(limit), parts.length - 1);
  checkLength(text.length + count * (replacement.length - old.length));
  return parts.reduce((joined, part, index) => joined + (index <= count ? replacement : old) + part);
}

function regexReplacer(expands: boolean): JmespathFunction {
  return define(["string", "string|number", "string|number"], "string", ([pattern, text, replacement]) => {
    const compiled = regex(pattern);
    let added = 0;
    return compiled.replace(String(text), (match) => {
      const piece = expands ? compiled.expand(String(replacement), match) : String(replacement);
      added += piece.length;
      checkLength(added);
      return piece;
    });
  });
}

function trim(text: string, cutset: string): string {
  const [characters, cut] = [[...text], new Set(cutset)];
  const kept = (character: string): boolean => !cut.has(character);
  const first = characters.findIndex(kept);
  return first < 0 ? "" : characters.slice(first, characters.findLastIndex(kept) + 1).join("");
}

export const STRING_FUNCTIONS: FunctionTable = {
  compare: define(["string", "string"], "number", ([a, b]) => Buffer.compare(Buffer.from(a), Buffer.from(b))),
  equal_fold: define(["string", "string"], "boolean", ([a, b]) => a.toLowerCase() === b.toLowerCase()),
  path_canonicalize: define(["string"], "string", ([path]) => path && posix.normalize(path).replace(/(.)\/$/, "$1")),
  pattern_match: define(["string", "string|number"], "boolean", ([pattern, text]) =>
    matchesWildcard(pattern, String(text)),
  ),
  regex_match: define(["string", "string|number"], "boolean", ([pattern, text]) => regex(pattern).test(String(text))),
  regex_replace_all: regexReplacer(true),
  regex_replace_all_literal: regexReplacer(false),
  replace: define(["string", "string", "string", "number"], "string", (args) => replace(...args)),
  replace_all: define(["string", "string", "string"], "string", (args) => replace(...args, -1)),
  semver_compare: define(["string", "string"], "boolean", ([version, range]) => {
    const holds = parseSemverRange(range);
    if (!holds) throw new FunctionError(`"${range}" is not a version range`);
    // As in Kyverno, a tag such as `latest` counts as 0.0.0, which policies on minimum versions rely on.
    return holds(parseSemver(version) ?? VERSION_ZERO);
  }),
  split: define(["string", "string"], "array[string]", ([text, separator]) =>
    separator ? text.split(separator) : [...text],
  ),
  to_boolean: define(["string"], "boolean", ([text]) => {
    if (!/^(?:true|false)$/i.test(text))
      throw new FunctionError(`lowercase argument must be 'true' or 'false' (provided: '${text}')`);
    return text.length === "true".length;
  }),
  to_lower: define(["string"], "string", ([text]) => text.toLowerCase()),
  to_upper: define(["string"], "string", ([text]) => text.toUpperCase()),
  trim: define(["string", "string"], "string", ([text, cutset]) => trim(text, cutset)),
  trim_prefix: define(["string", "string"], "string", ([text, prefix]) =>
    text.startsWith(prefix) ? text.slice(prefix.length) : text,
  ),
  truncate: define(["string", "number"], "string", ([text, length]) =>
    [...text].slice(0, Math.max(length, 0)).join(""),
  ),
};
