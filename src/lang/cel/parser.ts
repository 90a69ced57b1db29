import { memoize } from "../../values/bounded-cache.ts";
import { narrowInteger } from "../../values/json.ts";
import { readToken, syntaxProblem, type Token } from "./lexer.ts";
import { recogniseMacro } from "./macros.ts";
import { type BinaryOperator, dottedName, type Entry, type Item, type Node, SourceProblem } from "./syntax.ts";

const MAX_SOURCE_LENGTH = 100_000;
const MAX_DEPTH = 250;

const CONSTANTS = new Map([
  ["true", true],
  ["false", false],
  ["null", null],
]);
const RESERVED = new Set(
  "as break const continue else for function if import in let loop package namespace return var void while".split(" "),
);
const PRECEDENCE = new Map<string, number>([
  ...["==", "!=", "<", "<=", ">", ">=", "in"].map((operator) => [operator, 1] as const),
  ["+", 2],
  ["-", 2],
  ["*", 3],
  ["/", 3],
  ["%", 3],
]);

/** Throws SourceProblem. */
export function parse(source: string): Node {
  if (source.length > MAX_SOURCE_LENGTH)
    throw new SourceProblem(`the expression is longer than ${MAX_SOURCE_LENGTH} characters`, 0);
  return parseOnce(source);
}

/** Policies repeat each other's expressions, and autogen reads each again. */
const parseOnce = memoize((source) => new Parser(source).whole(), 256);

class Parser {
  private token: Token;
  /** Of the last token taken. */
  private end = 0;
  private depth = 0;

  constructor(private readonly source: string) {
    this.token = readToken(source, 0);
  }

  whole(): Node {
    const node = this.expression();
    if (this.token.kind !== "end") throw this.unexpected("an operator or the end");
    return node;
  }

  private next(): Token {
    const taken = this.token;
    this.end = taken.end;
    this.token = readToken(this.source, taken.end);
    return taken;
  }

  private take(symbol: string): boolean {
    if (this.token.text !== symbol) return false;
    this.next();
    return true;
  }

  private expect(symbol: string): void {
    if (!this.take(symbol)) throw this.unexpected(`'${symbol}'`);
  }

  private unexpected(wanted: string): SourceProblem {
    const { kind, text, start } = this.token;
    return syntaxProblem(
      `expected ${wanted}, found ${kind === "end" ? "the end of the expression" : `'${text}'`}`,
      start,
    );
  }

  /** Chains count too: they make trees as deep as nesting does, and every later stage recurses. */
  private deepen(): void {
    if (++this.depth > MAX_DEPTH)
      throw new SourceProblem(`the expression is nested deeper than ${MAX_DEPTH} levels`, this.token.start);
  }

  private expression(): Node {
    const { depth } = this;
    const { start } = this.token;
    this.deepen();
    let node = this.logic("||");
    if (this.take("?")) {
      const whenTrue = this.logic("||");
      this.expect(":");
      const whenFalse = this.expression();
      node = { kind: "conditional", start, end: this.end, test: node, whenTrue, whenFalse };
    }
    this.depth = depth;
    return node;
  }

  private logic(operator: "&&" | "||"): Node {
    const { start } = this.token;
    const first = operator === "||" ? this.logic("&&") : this.binary(1);
    if (this.token.text !== operator) return first;
    const operands = [first];
    while (this.take(operator)) operands.push(operator === "||" ? this.logic("&&") : this.binary(1));
    return { kind: "logic", start, end: this.end, operator, operands };
  }

  private binary(weakest: number): Node {
    const { depth } = this;
    const { start } = this.token;
    let left = this.unary();
    for (;;) {
      const precedence = PRECEDENCE.get(this.token.text) ?? 0;
      if (precedence < weakest) break;
      this.deepen();
      const { text, start: operatorStart } = this.next();
      const right = this.binary(precedence + 1);
      left = { kind: "binary", start, end: this.end, operator: text as BinaryOperator, operatorStart, left, right };
    }
    this.depth = depth;
    return left;
  }

  private unary(): Node {
    const { start, text: operator } = this.token;
    if (operator !== "!" && operator !== "-") return this.postfix(this.primary(), start);
    let count = 0;
    while (this.take(operator)) count++;
    if (operator === "-" && count === 1 && this.token.kind === "integer")
      return this.postfix(this.integer(start, -1n), start);
    const operandStart = this.token.start;
    const operand = this.postfix(this.primary(), operandStart);
    return count % 2 === 0 ? operand : { kind: "unary", start, end: this.end, operator, operand };
  }

  private postfix(primary: Node, start: number): Node {
    const { depth } = this;
    let node = primary;
    for (;;) {
      if (this.take(".")) node = this.member(node, start);
      else if (this.take("[")) {
        const optional = this.take("?");
        const key = this.expression();
        this.expect("]");
        node = { kind: "access", start, end: this.end, operand: node, key, optional, dotted: false };
      } else {
        const typeName = this.token.text === "{" ? dottedName(node) : undefined;
        if (typeName === undefined) break;
        this.next();
        const entries = this.sequence("}", () => this.entry(() => this.fieldName()));
        node = { kind: "map", start, end: this.end, entries, typeName };
      }
      this.deepen();
    }
    this.depth = depth;
    return node;
  }

  private member(operand: Node, start: number): Node {
    const optional = this.take("?");
    const { kind, text: name, start: nameStart } = this.token;
    const key = this.fieldName();
    if (optional || kind !== "word" || !this.take("("))
      return { kind: "access", start, end: this.end, operand, key, optional, dotted: true };
    const args = this.args();
    return recogniseMacro({ kind: "call", start, end: this.end, name, nameStart, target: operand, args });
  }

  private fieldName(): Node {
    const { kind, text, start, end } = this.token;
    if (kind !== "quotedWord" && (kind !== "word" || text === "in" || CONSTANTS.has(text)))
      throw this.unexpected("a field name");
    this.next();
    return { kind: "literal", start, end, value: kind === "word" ? text : text.slice(1, -1) };
  }

  private primary(): Node {
    const { kind, text, value, start, end } = this.token;
    if (kind === "integer") return this.integer(start, 1n);
    if (kind === "literal" || CONSTANTS.has(text)) {
      this.next();
      return { kind: "literal", start, end, value: kind === "literal" ? value : (CONSTANTS.get(text) ?? null) };
    }
    if (kind === "word") return this.nameOrCall("", start);
    if (this.take(".")) return this.nameOrCall(".", start);
    if (this.take("(")) {
      const inner = this.expression();
      this.expect(")");
      return inner;
    }
    if (this.take("[")) {
      const items = this.sequence("]", (): Item => ({ optional: this.take("?"), value: this.expression() }));
      return { kind: "list", start, end: this.end, items };
    }
    if (!this.take("{")) throw this.unexpected("a value");
    const entries = this.sequence("}", () => this.entry(() => this.expression()));
    return { kind: "map", start, end: this.end, entries };
  }

  private integer(start: number, sign: bigint): Node {
    const value = sign * BigInt(this.next().text);
    if (BigInt.asIntN(64, value) !== value) throw syntaxProblem("this number is too large for an int", start);
    return { kind: "literal", start, end: this.end, value: narrowInteger(value) };
  }

  private nameOrCall(prefix: string, start: number): Node {
    if (this.token.kind !== "word") throw this.unexpected("a name");
    const { text } = this.next();
    if (RESERVED.has(text)) throw new SourceProblem(`reserved identifier: ${text}`, start);
    if (!this.take("(")) return { kind: "name", start, end: this.end, name: prefix + text };
    const args = this.args();
    return recogniseMacro({
      kind: "call",
      start,
      end: this.end,
      name: text,
      nameStart: start,
      target: undefined,
      args,
    });
  }

  private args(): Node[] {
    const args: Node[] = [];
    if (this.take(")")) return args;
    do args.push(this.expression());
    while (this.take(","));
    this.expect(")");
    return args;
  }

  private entry(readKey: () => Node): Entry {
    const optional = this.take("?");
    const key = readKey();
    this.expect(":");
    return { key, value: this.expression(), optional };
  }

  /** Items up to `closer`. A comma may follow the last, or stand alone. */
  private sequence<T>(closer: string, readItem: () => T): T[] {
    const items: T[] = [];
    if (!this.take(",")) {
      while (this.token.text !== closer) {
        items.push(readItem());
        if (!this.take(",")) break;
      }
    }
    this.expect(closer);
    return items;
  }
}
