import { isArray, isObject, type Json, narrowInteger } from "./json.ts";

// Written out, this lets the regular expression engine skip ahead, which is ten times faster.
const SIXTEEN_DIGITS = new RegExp("\\d".repeat(16));
const MAY_HOLD_LONG_INTEGER = /(?:^|[:,[])\s*-?\d{16}/;
// Strings are not matched whole, since a long one would overflow the regular expression engine's stack.
const ESCAPE_QUOTE_OR_NUMBER = /\\.|"|-?\d+(?:\.\d+)?(?:[eE][+-]?\d+)?/g;

/** `JSON.parse` that keeps integers above 2^53 exact. Throws SyntaxError. */
export function parseJson(text: string): Json {
  const plain = JSON.parse(text) as Json;
  if (!SIXTEEN_DIGITS.test(text) || !MAY_HOLD_LONG_INTEGER.test(text)) return plain;
  // Long integers travel through the native parser as strings, under a prefix that the text cannot guess.
  const marker = `integer-${Math.random().toString(36).slice(2)}:`;
  let isQuoted = false;
  const marked = text.replace(ESCAPE_QUOTE_OR_NUMBER, (token) => {
    if (token === '"') isQuoted = !isQuoted;
    return !isQuoted && /^-?\d{16,20}$/.test(token) ? `"${marker}${token}"` : token;
  });
  return JSON.parse(marked, (_key, value: unknown) =>
    typeof value === "string" && value.startsWith(marker) ? narrowInteger(BigInt(value.slice(marker.length))) : value,
  ) as Json;
}

/** `JSON.stringify` that writes bigints. */
export function stringifyJson(value: unknown, indent = 0): string {
  try {
    return JSON.stringify(value, undefined, indent);
  } catch (error) {
    if (!(error instanceof TypeError)) throw error;
    const marker = `integer-${Math.random().toString(36).slice(2)}:`;
    const text = JSON.stringify(
      value,
      (_key, item: unknown) => (typeof item === "bigint" ? marker + item : item),
      indent,
    );
    return text.replace(new RegExp(`"${marker}(-?\\d+)"`, "g"), "$1");
  }
}

/** Compact JSON with sorted keys: equal values give equal text. */
export function canonicalJson(value: Json): string {
  if (isArray(value)) return `[${value.map(canonicalJson).join(",")}]`;
  if (!isObject(value)) return typeof value === "bigint" ? String(value) : JSON.stringify(value);
  let members = "";
  for (const key of Object.keys(value).sort()) {
    const member = value[key];
    if (member !== undefined) members += `${members && ","}${JSON.stringify(key)}:${canonicalJson(member)}`;
  }
  return `{${members}}`;
}

/** JSON as Go writes it, for text that policies and messages expose: sorted keys, and HTML characters escaped. */
export function goJson(value: Json): string {
  return canonicalJson(value).replace(
    /[<>&\u2028\u2029]/g,
    (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}
