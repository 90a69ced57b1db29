import { isArray, isObject, type Json } from "../json.ts";
import { resolvePlainScalar } from "./scalars.ts";

const SAFE_PLAIN = /^[\w./(+$][ -~]*$/;
// The last three are dates, base-60 numbers and infinities: text to kubectl, but not to every YAML reader.
const MISREAD_PLAIN = /: | #|[: ]$|^\.\.\.|^\d{4}-\d\d?-\d\d?|^\+?\d[\d_]*(?::\d+)+(?:\.\d*)?$|^\+?\.(?:inf|nan)$/i;
const SAFE_LITERAL = /^[!-~][ -~\n]*$/;

function quoteIfNeeded(text: string): string {
  if (SAFE_PLAIN.test(text) && !MISREAD_PLAIN.test(text) && resolvePlainScalar(text) === text) return text;
  const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(text).replace(/[\u007f-\u00a0\u2028\u2029\ufeff\ufffe\uffff]/g, escaped);
}

export interface Layout {
  /** True unless given. */
  readonly sortKeys?: boolean;
  /** For files that people edit: a short list of words takes one line, and a line of code is a block, not quoted. */
  readonly byHand?: boolean;
}

function isShortList(items: readonly Json[]): items is readonly string[] {
  return items.every((item) => typeof item === "string" && /^[\w./*-]*$/.test(item)) && items.join(", ").length <= 72;
}

function writeString(text: string, indent: string, { byHand }: Layout): string {
  const isBlock = text.includes("\n") || (byHand && text.includes(" ") && quoteIfNeeded(text) !== text);
  if (!isBlock || !SAFE_LITERAL.test(text) || / \n| $|\n\n$/.test(text)) return quoteIfNeeded(text);
  const body = text.replace(/\n$/, "");
  return `|${body === text ? "-" : ""}\n${body.replace(/^(?=.)/gm, indent || "  ")}`;
}

/** `value` as it continues a line on which `indent` is already written. */
function write(value: Json, indent: string, layout: Layout): string {
  if (typeof value === "string") return writeString(value, indent, layout);
  if (isArray(value) && layout.byHand && isShortList(value)) return `[${value.map(quoteIfNeeded).join(", ")}]`;
  if (isArray(value)) return value.map((item) => `- ${write(item, `${indent}  `, layout)}`).join(`\n${indent}`) || "[]";
  if (!isObject(value)) return String(value);
  const keys = Object.keys(value).filter((key) => value[key] !== undefined);
  const members = (layout.sortKeys === false ? keys : keys.sort()).map((key) => {
    const child = value[key] ?? null;
    const childIndent = isArray(child) ? indent : `${indent}  `;
    const text = write(child, childIndent, layout);
    const isBlock = typeof child === "object" && child !== null && !text.startsWith("[") && text !== "{}";
    return `${quoteIfNeeded(key)}:${isBlock ? `\n${childIndent}` : " "}${text}`;
  });
  return members.join(`\n${indent}`) || "{}";
}

/** One document in kubectl's layout, which reads back as the same value. Keys are sorted unless told otherwise. */
export function stringifyYaml(value: Json, layout: Layout = {}): string {
  return `${write(value, "", layout)}\n`;
}
