import { intern } from "../intern.ts";
import { type Json, type MutableJsonObject, setField } from "../json.ts";
import { type LineTable, MAX_YAML_DEPTH } from "./limits.ts";
import { resolvePlainScalar } from "./scalars.ts";

const NEWLINE = 0x0a;
const SPACE = 0x20;
const HASH = 0x23;
const DASH = 0x2d;
const DOT = 0x2e;
const COLON = 0x3a;
const DOUBLE_QUOTE = 0x22;
const SINGLE_QUOTE = 0x27;
const BACKSLASH = 0x5c;

/** Tabs, carriage returns, control characters, and what YAML or js-yaml treats apart. */
const UNUSUAL_CHARACTER = /[^\n -~\u00a1-\u2027\u202a-\ud7ff]/;
const BEYOND_ASCII = /[^\n -~]/;
const SHARED_CODES = Buffer.allocUnsafeSlow(64 * 1024);
const INDICATORS = new Uint8Array(256);
for (const character of "?:,[]{}#&*!|>'\"%@`") INDICATORS[character.charCodeAt(0)] = 1;

const FLOW_WORD = /[\w./][\w./*-]*(?=[ ,\]])/y;
const BLOCK_HEADER = /([|>])(-?) *\n/y;

/** Manifests repeat a few hundred keys. Reusing them spares a copy and a hash lookup for each. */
const KNOWN_KEYS = new Array<{ readonly key: string; readonly codes: readonly number[] } | undefined>(4093).fill(
  undefined,
);

const MAX_KNOWN_KEY_LENGTH = 64;

/** Thrown at anything outside the subset, mistakes included, so that the general reader decides. */
const BEYOND_SUBSET = Symbol("beyond the block subset");

/**
 * Reads the YAML that tools and most people write: block maps and lists, one-line or folded scalars, and short flow lists.
 * It is several times faster than js-yaml. Gives undefined for anything else; it never guesses.
 */
export function parseBlockYaml(text: string, lines?: LineTable): Json | undefined {
  const whole = text.endsWith("\n") ? text : `${text}\n`;
  const isAscii = !BEYOND_ASCII.test(whole);
  if (!isAscii && UNUSUAL_CHARACTER.test(whole)) return undefined;
  try {
    return new BlockReader(whole, codesOf(isAscii ? whole : whole.replace(/[^\n -~]/g, "\u00ff")), lines).document();
  } catch (error) {
    if (error === BEYOND_SUBSET) return undefined;
    throw error;
  }
}

/** One byte for each character and a zero after them, which are quicker to read than a slice of a longer text. */
function codesOf(text: string): Uint8Array {
  const codes = text.length < SHARED_CODES.length ? SHARED_CODES : Buffer.allocUnsafe(text.length + 1);
  codes[codes.write(text, "latin1")] = 0;
  return codes;
}

class BlockReader {
  private at = 0;
  /** The column of `at` on reaching a line with content; -1 at the end. */
  private column = 0;
  private line = 1;

  constructor(
    private readonly text: string,
    private readonly codes: Uint8Array,
    private readonly lines: LineTable | undefined,
  ) {}

  private code(at: number): number {
    return this.codes[at] ?? 0;
  }

  document(): Json {
    this.skipToContent();
    if (this.column < 0) return null;
    if (!this.atListItem() && this.keyEnd() < 0) throw BEYOND_SUBSET;
    const value = this.node(-1, 0);
    if (this.column >= 0) throw BEYOND_SUBSET;
    return value;
  }

  /** From the start of a line, past blank and comment lines. */
  private skipToContent(): void {
    const { text } = this;
    let start = this.at;
    while (start < text.length) {
      let at = start;
      let code = this.code(at);
      while (code === SPACE) code = this.code(++at);
      if (code !== NEWLINE && code !== HASH) {
        if (at === start && (code === DASH || code === DOT) && this.code(at + 1) === code && this.code(at + 2) === code)
          throw BEYOND_SUBSET;
        this.at = at;
        this.column = at - start;
        return;
      }
      start = text.indexOf("\n", at) + 1;
      this.line++;
    }
    this.at = start;
    this.column = -1;
  }

  private skipSpaces(): number {
    let code = this.code(this.at);
    while (code === SPACE) code = this.code(++this.at);
    return code;
  }

  /** Only a comment may follow on this line. */
  private finishLine(): void {
    const code = this.skipSpaces();
    if (code === HASH && this.code(this.at - 1) === SPACE) this.at = this.text.indexOf("\n", this.at);
    else if (code !== NEWLINE) throw BEYOND_SUBSET;
    this.at++;
    this.line++;
    this.skipToContent();
  }

  private atListItem(): boolean {
    return this.code(this.at) === DASH && this.code(this.at + 1) <= SPACE;
  }

  /** Where the plain scalar at `at` stops: at a key's colon, a comment or the end of the line. */
  private plainEnd(): number {
    for (let at = this.at; ; at++) {
      const code = this.code(at);
      if (code > COLON) continue;
      if (code === NEWLINE) return at;
      if (code === COLON ? this.code(at + 1) <= SPACE : code === HASH && this.code(at - 1) === SPACE) return at;
    }
  }

  /** The position of the colon if a key starts here, else -1. */
  private keyEnd(): number {
    const first = this.code(this.at);
    const end = INDICATORS[first] === 1 ? this.quotedEnd() : this.plainEnd();
    return end >= 0 && this.code(end) === COLON && this.code(end + 1) <= SPACE ? end : -1;
  }

  private node(parentColumn: number, depth: number): Json {
    if (depth > MAX_YAML_DEPTH / 2) throw BEYOND_SUBSET;
    if (this.atListItem()) return this.list(depth);
    const end = this.keyEnd();
    return end < 0 ? this.scalar(parentColumn) : this.map(end, depth);
  }

  private map(firstKeyEnd: number, depth: number): Json {
    const { column } = this;
    const map: MutableJsonObject = {};
    const keyLines = this.linesOf(map);
    for (let end = firstKeyEnd; end >= 0; end = this.atListItem() ? -1 : this.keyEnd()) {
      const key = this.key(end);
      keyLines?.set(key, this.line);
      this.at = end + 1;
      const code = this.skipSpaces();
      if (code === NEWLINE || code === HASH) {
        this.finishLine();
        const nested = this.column > column || (this.column === column && this.atListItem());
        setField(map, key, nested ? this.node(column, depth + 1) : null);
      } else setField(map, key, this.scalar(column));
      if (this.column < column) return map;
      if (this.column > column) break;
    }
    throw BEYOND_SUBSET;
  }

  private key(end: number): string {
    if (INDICATORS[this.code(this.at)] === 1) return this.quoted();
    const { text, at } = this;
    const slot =
      ((end - at) * 131 + this.code(at) * 31 + this.code(end - 1) * 7 + this.code((at + end) >> 1) * 61) %
      KNOWN_KEYS.length;
    const known = KNOWN_KEYS[slot];
    if (known?.codes.length === end - at && this.holds(known.codes)) return known.key;
    const key = text.slice(at, end);
    if (key === "<<" || this.code(end - 1) === SPACE) throw BEYOND_SUBSET;
    const resolved = resolvePlainScalar(key);
    if (resolved !== key) return String(resolved);
    // `codes` does not tell apart the characters beyond ASCII.
    if (key.length <= MAX_KNOWN_KEY_LENGTH && !BEYOND_ASCII.test(key))
      KNOWN_KEYS[slot] = { key: intern(key), codes: Array.from(this.codes.subarray(at, end)) };
    return key;
  }

  private holds(codes: readonly number[]): boolean {
    for (let i = 0; i < codes.length; i++) if (codes[i] !== this.codes[this.at + i]) return false;
    return true;
  }

  private list(depth: number): Json {
    const { column } = this;
    const list: Json[] = [];
    const itemLines = this.linesOf(list);
    while (this.column === column && this.atListItem()) {
      const dash = this.at++;
      const code = this.skipSpaces();
      if (code === NEWLINE || code === HASH) this.finishLine();
      else this.column += this.at - dash;
      if (this.column <= column) throw BEYOND_SUBSET;
      itemLines?.set(list.length, this.line);
      list.push(this.node(column, depth + 1));
    }
    if (this.column > column) throw BEYOND_SUBSET;
    return list;
  }

  private linesOf(container: object): Map<string | number, number> | undefined {
    return this.lines?.set(container, new Map()).get(container);
  }

  private scalar(parentColumn: number): Json {
    const first = this.code(this.at);
    if (INDICATORS[first] !== 1) return this.plain(parentColumn);
    if (first === 0x7c || first === 0x3e) return this.blockScalar(parentColumn);
    let value: Json;
    if (first === 0x7b && this.code(this.at + 1) === 0x7d) {
      this.at += 2;
      value = {};
    } else value = first === 0x5b ? this.flowList() : this.quoted();
    this.finishLine();
    return value;
  }

  private plain(parentColumn: number): Json {
    let value = "";
    for (;;) {
      const end = this.plainEnd();
      const stop = this.code(end);
      if (stop === COLON || this.atListItem()) throw BEYOND_SUBSET;
      const piece = this.text.slice(this.at, end);
      value += this.code(end - 1) === SPACE ? piece.trimEnd() : piece;
      this.at = end;
      const { line } = this;
      this.finishLine();
      if (this.column <= parentColumn) return resolvePlainScalar(value);
      if (stop === HASH || this.line !== line + 1) throw BEYOND_SUBSET;
      value += " ";
    }
  }

  /** Just past the quoted scalar at `at`, or -1. A regular expression would run out of stack on a long one. */
  private quotedEnd(): number {
    const { text } = this;
    const quote = this.code(this.at);
    if (quote !== DOUBLE_QUOTE && quote !== SINGLE_QUOTE) return -1;
    for (let at = this.at + 1; ; at++) {
      const code = this.code(at);
      if (code === NEWLINE) return -1;
      if (code === quote && (quote === DOUBLE_QUOTE || this.code(++at) !== quote))
        return quote === DOUBLE_QUOTE ? at + 1 : at;
      if (code === BACKSLASH && quote === DOUBLE_QUOTE && !'"\\n/t'.includes(text.charAt(++at))) return -1;
    }
  }

  private quoted(): string {
    const { text, at } = this;
    this.at = this.quotedEnd();
    if (this.at < 0) throw BEYOND_SUBSET;
    const inner = text.slice(at + 1, this.at - 1);
    if (this.code(at) === SINGLE_QUOTE) return inner.replaceAll("''", "'");
    return inner.includes("\\") ? (JSON.parse(text.slice(at, this.at)) as string) : inner;
  }

  private flowList(): Json {
    const list: Json[] = [];
    this.at++;
    while (this.skipSpaces() !== 0x5d) {
      FLOW_WORD.lastIndex = this.at;
      const word = FLOW_WORD.exec(this.text)?.[0];
      this.at += word?.length ?? 0;
      list.push(word === undefined ? this.quoted() : resolvePlainScalar(word));
      const next = this.skipSpaces();
      if (next === 0x2c) this.at++;
      else if (next !== 0x5d) throw BEYOND_SUBSET;
    }
    this.at++;
    return list;
  }

  private blockScalar(parentColumn: number): string {
    const { text } = this;
    BLOCK_HEADER.lastIndex = this.at;
    const header = BLOCK_HEADER.exec(text);
    if (!header) throw BEYOND_SUBSET;
    const rows: string[] = [];
    let indent = -1;
    let start = BLOCK_HEADER.lastIndex;
    for (this.line++; start < text.length; this.line++) {
      this.at = start;
      const blank = this.skipSpaces() === NEWLINE;
      const column = this.at - start;
      if (indent < 0 && (blank || column <= parentColumn)) throw BEYOND_SUBSET;
      if (indent < 0) indent = column;
      if (!blank && column < indent) break;
      const end = text.indexOf("\n", this.at);
      rows.push(text.slice(Math.min(start + indent, end), end));
      start = end + 1;
    }
    this.at = start;
    this.skipToContent();
    while (rows.at(-1) === "") rows.pop();
    if (rows.length === 0) throw BEYOND_SUBSET;
    return (header[1] === "|" ? rows.join("\n") : fold(rows)) + (header[2] ? "" : "\n");
  }
}

/** Joins rows with spaces, except around blank and further-indented ones. */
function fold(rows: readonly string[]): string {
  let folded = "";
  let previous: string | undefined;
  let blanks = 0;
  for (const row of rows) {
    if (row === "") {
      blanks++;
      continue;
    }
    if (previous !== undefined) {
      const keepsBreak = previous.startsWith(" ") || row.startsWith(" ");
      folded += "\n".repeat(blanks + (keepsBreak ? 1 : 0)) || " ";
    }
    folded += row;
    previous = row;
    blanks = 0;
  }
  return folded;
}
