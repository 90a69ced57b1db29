import { goFormat } from "../../../values/go-format.ts";
import { goJson } from "../../../values/json-text.ts";
import { hasWildcard, matchesWildcard } from "../../../values/wildcard.ts";
import { byKind } from "../cel/loops.ts";
import { BOOL, INT, NUMBER, STRING, TEXT, WORD } from "../cel/shape.ts";
import {
  arg,
  type Cel,
  call,
  choose,
  concat,
  equal,
  FALSE,
  list,
  literal,
  method,
  not,
  TRUE,
  textIn,
} from "../cel/tree.ts";

function scalarText(value: Cel, kind: number): Cel | undefined {
  if (kind === STRING) return value;
  if (kind === BOOL) return choose(equal(value, TRUE), literal("true"), literal("false"));
  return kind & NUMBER ? call("string", [value], WORD) : undefined;
}

/** A value as the set operators read it. */
export function comparedText(value: Cel): Cel {
  return byKind(value, (one, kind) =>
    one.op === "literal"
      ? literal(goFormat(one.value))
      : (scalarText(one, kind) ?? method(literal("%s"), "format", [list([one])], STRING)),
  );
}

/** A value as it is put into a longer text. */
export function insertedText(value: Cel): Cel {
  if (value.op === "member" && value.shape.kinds === BOOL) return call("string", [value], WORD);
  return byKind(value, (one, kind) =>
    one.op === "literal" && kind !== STRING
      ? literal(goJson(one.value ?? null))
      : (scalarText(one, kind) ?? call("json.marshal", [one], STRING)),
  );
}

function escapeRegex(text: string): string {
  return text.replace(/[\\^$.|+()[\]{}]/g, "\\$&");
}

/** The regular expression that matches what a pattern with `*` and `?` does. */
export function globAsRegex(pattern: string): string {
  return `(?s)^${escapeRegex(pattern).replaceAll("*", ".*").replaceAll("?", ".")}$`;
}

function isNumberText(text: Cel): boolean {
  return text.op === "call" && text.name === "string";
}

export function isContainerText(text: Cel): boolean {
  return text.op === "method" && text.name === "format";
}

function startsAsContainer(text: string): boolean {
  return /^(\[|m?a?p?[*?]|map\[)/.test(text);
}

function matchesFixed(pattern: string, text: Cel): Cel {
  if (/^\*+$/.test(pattern)) return TRUE;
  if (/^\**\?\**$/.test(pattern) && pattern !== "?")
    return isNumberText(text) || isContainerText(text) ? TRUE : not(equal(text, literal("")));
  if (isContainerText(text) && !startsAsContainer(pattern)) return FALSE;
  if (isNumberText(text) && /[^\d.e+*?-]/.test(pattern)) return FALSE;
  if (isNumberText(text) && /^(0|-?[1-9]\d{0,14})$/.test(pattern)) return equal(arg(text, 0), literal(Number(pattern)));
  const [, before, middle = "", after] = /^(\*?)([^*?]+)(\*?)$/.exec(pattern) ?? [];
  if (!hasWildcard(pattern)) return equal(text, literal(pattern));
  if (middle) return method(text, before && after ? "contains" : before ? "endsWith" : "startsWith", [literal(middle)]);
  return method(text, "matches", [literal(globAsRegex(pattern))]);
}

/** Whether `text` matches a pattern with `*` and `?`, which may itself be known only at run time. */
export function matchesGlob(pattern: Cel, text: Cel): Cel {
  if (pattern.op === "if")
    return choose(arg(pattern, 0), matchesGlob(arg(pattern, 1), text), matchesGlob(arg(pattern, 2), text));
  if (text.op === "if")
    return choose(arg(text, 0), matchesGlob(pattern, arg(text, 1)), matchesGlob(pattern, arg(text, 2)));
  const [fixed, known] = [textIn(pattern), textIn(text)];
  if (fixed !== undefined)
    return known === undefined ? matchesFixed(fixed, text) : literal(matchesWildcard(fixed, known));
  if (known !== undefined && isContainerText(pattern) && !/^(map)?\[/.test(known)) return FALSE;
  if (!(pattern.shape.kinds & TEXT))
    return known !== undefined && !hasWildcard(known) ? matchesFixed(known, pattern) : equal(text, pattern);
  const last = textIn(pattern.args.at(-1)) ?? "";
  const prefix = concat("text", [...pattern.args.slice(0, -1), literal(last.slice(0, -1))]);
  if (pattern.name === "+" && last.endsWith("*") && !(prefix.shape.kinds & TEXT))
    return method(text, "startsWith", [prefix]);
  // Between \Q and \E every character stands for itself.
  const quoted = [
    ["\\", "\\E\\\\\\Q"],
    ["*", "\\E.*\\Q"],
    ["?", "\\E.\\Q"],
  ].reduce((done, pair) => method(done, "replace", pair.map(literal), STRING), pattern);
  return method(text, "matches", [concat("text", [literal("(?s)^\\Q"), quoted, literal("\\E$")])]);
}

/** A whole number's text, for a JSON pointer. */
export function indexText(index: Cel): Cel {
  return index.op === "literal"
    ? literal(String(index.value))
    : call("string", [index], index.shape.kinds & INT ? WORD : STRING);
}
