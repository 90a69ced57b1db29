import { field, isArray, isObject, type Json, jsonEquals } from "../../../values/json.ts";
import { stringifyJson } from "../../../values/json-text.ts";
import { compileRegex } from "../../../values/regex.ts";
import { decline } from "../declined.ts";
import {
  ABSENT,
  asStored,
  BOOL,
  INT,
  type Kinds,
  LIST,
  MAP,
  NIL,
  NULL,
  NUMBER,
  type Shape,
  STRING,
  shapeOf,
  shapeOfValue,
  shapeWithin,
  union,
} from "./shape.ts";

/**
 * A CEL expression. `member` gives null where there is nothing to read and `is` tests a kind, so neither can fail:
 * `lower` spells them out. The arguments of a `loop` are its list, guard and body; those of a `map` come in threes,
 * as key, value and the condition on which the entry exists.
 */
export interface Cel {
  readonly op:
    | "literal"
    | "name"
    | "member"
    | "is"
    | "not"
    | "and"
    | "or"
    | "if"
    | "binary"
    | "call"
    | "method"
    | "loop"
    | "list"
    | "map"
    | "select";
  readonly name: string;
  readonly args: readonly Cel[];
  readonly shape: Shape;
  /** Equal for expressions that differ at most in the names of their loop variables. */
  readonly id: number;
  readonly size: number;
  /** The ids of the loop variables that it reads and does not bind. */
  readonly free: readonly number[];
  readonly value?: Json;
  /** What an `is` tests for. */
  readonly kinds?: Kinds;
  /** A loop's item, after its index if it has one. */
  readonly binds?: readonly Cel[];
  /** A name for it, should it become a variable. */
  readonly label?: string;
  /** For a name that stands for one of the policy's variables. */
  readonly definition?: Cel;
  /** For a name some of whose fields are found elsewhere. */
  readonly redirect?: (key: string) => Cel | undefined;
  /** Set on a copy whose shape holds only within one branch. */
  readonly unnarrowed?: Cel;
}

const MAX_NODES = 60_000;
const ids = new Map<string, number>();

function idOf(text: string): number {
  let id = ids.get(text);
  if (id === undefined) {
    id = ids.size;
    ids.set(text, id);
  }
  return id;
}

type Parts = Pick<Cel, "op" | "name" | "args" | "kinds" | "binds">;

/** `bound` are the variables of the loops around it, which count by position. */
function identify({ op, name, args, kinds = 0, binds = [] }: Parts, bound: readonly number[]): number {
  const inner = [...bound, ...binds.map(({ id }) => id)];
  const parts = args.map((arg, index) => {
    const scope = index === 0 ? bound : inner;
    if (!arg.free.some((id) => scope.includes(id))) return arg.id;
    return arg.op === "name" ? `#${scope.length - scope.lastIndexOf(arg.id)}` : identify(arg, scope);
  });
  return idOf(`${op} ${kinds} ${binds.length} ${parts.join(",")} ${name}`);
}

export function node(op: Cel["op"], name: string, args: readonly Cel[], shape: Shape, more: Partial<Cel> = {}): Cel {
  const size = args.reduce((sum, arg) => sum + arg.size, 1);
  if (size > MAX_NODES) decline("the exact CEL form of this is too large to maintain", "split it into simpler rules");
  const free = [...new Set(args.flatMap((arg) => arg.free))].filter(
    (id) => !more.binds?.some((bound) => bound.id === id),
  );
  return { op, name, args, shape, size, free, id: identify({ op, name, args, ...more }, []), ...more };
}

export function literal(value: Json): Cel {
  return node("literal", stringifyJson(value), [], shapeOfValue(value), { value });
}

export const TRUE: Cel = literal(true);
export const FALSE: Cel = literal(false);
export const NOTHING: Cel = literal(null);
export const EMPTY: Cel = literal([]);
export const MISSING: Cel = node("literal", "missing", [], shapeOf(ABSENT), { value: null });
const BOOLEAN = shapeOf(BOOL);

/** The argument at a position that the node's `op` is known to have. */
export function arg(of: Cel, index: number): Cel {
  return of.args[index] ?? NOTHING;
}

export function textIn(of: Cel | undefined): string | undefined {
  return typeof of?.value === "string" ? of.value : undefined;
}

export function named(name: string, shape: Shape, more: Partial<Cel> = {}): Cel {
  return node("name", name, [], shape, more);
}

/** One of the policy's variables. */
export function defined(label: string, definition: Cel, shape = definition.shape): Cel {
  return named(`variables.${label}`, shape, { label, definition });
}

let variableCount = 0;

export function loopVariable(label: string, shape: Shape): Cel {
  const variable = named(`#${variableCount++}`, shape, { label });
  return { ...variable, free: [variable.id] };
}

export function labelled(of: Cel, label: string | undefined): Cel {
  return label === undefined || of.op === "name" ? of : { ...of, label };
}

export function narrowed(of: Cel, kinds: Kinds): Cel {
  return { ...of, shape: { ...of.shape, kinds: of.shape.kinds & kinds }, unnarrowed: of.unnarrowed ?? of };
}

export function containerFor(key: Cel): Kinds {
  return key.shape.kinds & STRING ? MAP : LIST;
}

export function member(of: Cel, step: Cel | string): Cel {
  const key = typeof step === "string" ? literal(step) : step;
  const [text, container] = [textIn(key), containerFor(key)];
  if (of.op === "if") return choose(arg(of, 0), member(arg(of, 1), key), member(arg(of, 2), key));
  if (!(of.shape.kinds & container)) return MISSING;
  const elsewhere = text === undefined ? undefined : of.redirect?.(text);
  if (elsewhere) return elsewhere;
  if (of.op === "literal" && key.op === "literal") {
    const found = isArray(of.value) ? of.value[Number(key.value)] : field(of.value, text ?? "");
    return found === undefined ? MISSING : literal(found);
  }
  if (of.op === "list" && key.op === "literal") return of.args[Number(key.value)] ?? MISSING;
  if (of.op === "map" && key.op === "literal" && entriesOf(of).every((entry) => entry.key.op === "literal")) {
    const entry = entriesOf(of).find((each) => each.key.id === key.id);
    return entry ? choose(entry.when, entry.value, MISSING) : MISSING;
  }
  const shape = shapeWithin(of.shape, container, text ?? "*");
  const mayLack = of.shape.kinds & ~container || text === undefined;
  return node("member", "", [of, key], mayLack ? { ...shape, kinds: shape.kinds | ABSENT } : shape);
}

export function path(of: Cel, ...steps: readonly string[]): Cel {
  return steps.reduce(member, of);
}

export function is(of: Cel, kinds: Kinds): Cel {
  if (of.op === "if") return choose(arg(of, 0), is(arg(of, 1), kinds), is(arg(of, 2), kinds));
  if (!(of.shape.kinds & kinds)) return FALSE;
  return of.shape.kinds & ~kinds ? node("is", "", [of], BOOLEAN, { kinds }) : TRUE;
}

export function has(of: Cel): Cel {
  return is(of, ~ABSENT);
}

const OPPOSITES: Readonly<Record<string, string>> = {
  "==": "!=",
  "!=": "==",
  "<": ">=",
  ">=": "<",
  ">": "<=",
  "<=": ">",
  all: "exists",
  exists: "all",
};

export function not(test: Cel): Cel {
  const opposite = OPPOSITES[test.name];
  if (test.op === "literal") return literal(!test.value);
  if (test.op === "not") return arg(test, 0);
  if (test.op === "is") return node("is", "", test.args, BOOLEAN, { kinds: ~(test.kinds ?? 0) });
  if (test.op === "and") return or(...test.args.map(not));
  if (test.op === "or") return and(...test.args.map(not));
  if (test.op === "if") return choose(arg(test, 0), not(arg(test, 1)), not(arg(test, 2)));
  if (test.op === "binary" && opposite) return node("binary", opposite, test.args, BOOLEAN);
  if (test.op === "loop" && opposite)
    return node("loop", opposite, [arg(test, 0), TRUE, not(arg(test, 2))], BOOLEAN, { binds: test.binds });
  return node("not", "", [test], BOOLEAN);
}

export function operandsOf(op: "and" | "or", test: Cel): readonly Cel[] {
  return test.op === op ? test.args : [test];
}

/** Two neighbours as one, where they test the same value or begin alike. */
function joined(op: "and" | "or", left: Cel, right: Cel): Cel | undefined {
  if (left.op === "is" && right.op === "is" && arg(left, 0).id === arg(right, 0).id) {
    const [a = 0, b = 0, of] = [left.kinds, right.kinds, arg(left, 0)];
    return is(of.unnarrowed ?? of, op === "and" ? a & b : a | b);
  }
  const dual = op === "and" ? "or" : "and";
  const [[first, ...lefts], [second, ...rights]] = [operandsOf(dual, left), operandsOf(dual, right)];
  if (!first || first.id !== second?.id) return undefined;
  return logic(dual, [first, logic(op, [logic(dual, lefts), logic(dual, rights)])]);
}

export function logic(op: "and" | "or", tests: readonly Cel[]): Cel {
  const [neutral, decisive] = op === "and" ? [TRUE, FALSE] : [FALSE, TRUE];
  const kept: Cel[] = [];
  for (const test of tests.flatMap((each) => operandsOf(op, each))) {
    const last = kept.at(-1);
    const both = last && joined(op, last, test);
    if (both) kept.pop();
    for (const next of operandsOf(op, both ?? test)) {
      if (next.id === decisive.id) return decisive;
      if (next.id !== neutral.id && !kept.some(({ id }) => id === next.id)) kept.push(next);
    }
  }
  return kept.length > 1 ? node(op, "", kept, BOOLEAN) : (kept[0] ?? neutral);
}

export function and(...tests: readonly Cel[]): Cel {
  return logic("and", tests);
}

export function or(...tests: readonly Cel[]): Cel {
  return logic("or", tests);
}

export function choose(test: Cel, then: Cel, otherwise: Cel): Cel {
  if (test.op === "literal") return test.value ? then : otherwise;
  const shape = union([then.shape, otherwise.shape]);
  if (then.id === otherwise.id) return { ...then, shape, unnarrowed: then.unnarrowed ?? then };
  if (shape.kinds === BOOL && then.op === "literal")
    return then.value ? or(test, otherwise) : and(not(test), otherwise);
  if (shape.kinds === BOOL && otherwise.op === "literal")
    return otherwise.value ? or(not(test), then) : and(test, then);
  if (then.op === "if" && arg(then, 2).id === otherwise.id)
    return choose(and(test, arg(then, 0)), arg(then, 1), otherwise);
  if (otherwise.op === "if" && arg(otherwise, 1).id === then.id)
    return choose(or(test, arg(otherwise, 0)), then, arg(otherwise, 2));
  return node("if", "", [test, then, otherwise], shape);
}

/** Kinds that `==` cannot tell apart by kind alone. */
export function comparable(kinds: Kinds): Kinds {
  return [NIL, NUMBER, STRING].reduce((wide, group) => (wide & group ? wide | group : wide), kinds);
}

export function equal(left: Cel, right: Cel): Cel {
  if (left.op === "literal")
    return right.op === "literal" ? literal(jsonEquals(left.value, right.value)) : equal(right, left);
  if (!(comparable(left.shape.kinds) & right.shape.kinds)) return FALSE;
  if (left.id === right.id) return TRUE;
  if (left.op === "if" && right.op === "literal")
    return choose(arg(left, 0), equal(arg(left, 1), right), equal(arg(left, 2), right));
  if (right.value === null) return is(left, NIL);
  const isTest = left.shape.kinds === BOOL && left.op !== "member" && typeof right.value === "boolean";
  return isTest ? (right.value ? left : not(left)) : node("binary", "==", [left, right], BOOLEAN);
}

export type Order = "==" | "!=" | "<" | "<=" | ">" | ">=";

export function compare(order: Order, left: Cel, right: Cel): Cel {
  if (order === "==") return equal(left, right);
  if (order === "!=") return not(equal(left, right));
  const [a, b] = [left.value, right.value];
  if (typeof a === "number" && typeof b === "number")
    return literal({ "<": a < b, "<=": a <= b, ">": a > b, ">=": a >= b }[order]);
  return node("binary", order, [left, right], BOOLEAN);
}

export function among(value: Cel, choices: Cel): Cel {
  if (!isArray(choices.value)) return node("binary", "in", [value, choices], BOOLEAN);
  if (choices.value.length < 2 || value.op === "literal")
    return or(...choices.value.map((each) => equal(value, literal(each))));
  return node("binary", "in", [value, choices], BOOLEAN);
}

export function arithmetic(operator: "+" | "-", left: Cel, right: Cel): Cel {
  if (right.value === 0) return left;
  if (typeof left.value === "number" && typeof right.value === "number")
    return literal(operator === "+" ? left.value + right.value : left.value - right.value);
  return node("binary", operator, [left, right], union([left.shape, right.shape]));
}

/** Whether it is `test ? items : []`. */
export function isProvided(of: Cel): boolean {
  return of.op === "if" && arg(of, 2).id === EMPTY.id;
}

/** Strings or lists, end to end. */
export function concat(kind: "text" | "lists", parts: readonly Cel[]): Cel {
  const kept: Cel[] = [];
  for (const part of parts.flatMap((each) => (each.op === "binary" && each.name === "+" ? each.args : [each]))) {
    const last = kept.at(-1);
    const [before, own] = [last && itemsOf(last), itemsOf(part)];
    if (part.value === "" || own?.length === 0) continue;
    if (typeof last?.value === "string" && typeof part.value === "string")
      kept.splice(-1, 1, literal(last.value + part.value));
    else if (before && own) kept.splice(-1, 1, list([...before, ...own]));
    else if (last && isProvided(last) && isProvided(part) && arg(last, 0).id === arg(part, 0).id)
      kept.splice(-1, 1, choose(arg(part, 0), concat(kind, [arg(last, 1), arg(part, 1)]), EMPTY));
    else kept.push(part);
  }
  if (kept.length < 2) return kept[0] ?? literal(kind === "text" ? "" : []);
  const shape = union(kept.map((part) => part.shape));
  return node(
    "binary",
    "+",
    kept,
    kind === "text" ? shapeOf(shape.kinds & STRING || STRING) : { ...shape, kinds: LIST },
  );
}

/** The items of a list that is written out. */
export function itemsOf(of: Cel): readonly Cel[] | undefined {
  return of.op === "list" ? of.args : isArray(of.value) ? of.value.map(literal) : undefined;
}

export function list(items: readonly Cel[]): Cel {
  if (items.every(({ op }) => op === "literal")) return literal(items.map(({ value }) => value ?? null));
  return node("list", "", items, shapeOf(LIST, asStored(union(items.map(({ shape }) => shape)))));
}

export interface Entry {
  readonly key: Cel;
  readonly value: Cel;
  readonly when: Cel;
}

export function entriesOf({ args }: Cel): Entry[] {
  return args.flatMap((key, at) =>
    at % 3 === 0 ? [{ key, value: args[at + 1] ?? NOTHING, when: args[at + 2] ?? TRUE }] : [],
  );
}

/** With `typeName`, a struct such as `JSONPatch`. */
export function map(all: readonly Entry[], typeName = ""): Cel {
  const entries = all.filter(({ when }) => when.id !== FALSE.id);
  const args = entries.flatMap(({ key, value, when }) => [key, value, when]);
  if (!typeName && args.every(({ op }) => op === "literal"))
    return literal(Object.fromEntries(entries.map(({ key, value }) => [String(key.value), value.value ?? null])));
  return node("map", typeName, args, shapeOf(MAP, asStored(union(entries.map(({ value }) => value.shape)))));
}

export function record(fields: Readonly<Record<string, Cel>>, typeName = ""): Cel {
  return map(
    Object.entries(fields).map(([key, value]) => ({ key: literal(key), value, when: TRUE })),
    typeName,
  );
}

export function call(name: string, args: readonly Cel[], result: Kinds | Shape): Cel {
  return node("call", name, args, typeof result === "number" ? shapeOf(result) : result);
}

const TEXT_METHODS: Readonly<Record<string, (text: string, other: string) => Json>> = {
  startsWith: (text, other) => text.startsWith(other),
  endsWith: (text, other) => text.endsWith(other),
  contains: (text, other) => text.includes(other),
  matches: (text, other) => compileRegex(other).test(text),
};

export function method(target: Cel, name: string, args: readonly Cel[], result: Kinds | Shape = BOOL): Cel {
  const [text, other, known] = [textIn(target), textIn(args[0]), TEXT_METHODS[name]];
  if (known && target.op === "if" && other !== undefined && target.args.some(({ op }) => op === "literal"))
    return choose(arg(target, 0), method(arg(target, 1), name, args), method(arg(target, 2), name, args));
  if (known && text !== undefined && other !== undefined) return literal(known(text, other));
  return node("method", name, [target, ...args], typeof result === "number" ? shapeOf(result) : result);
}

export function sizeOf(of: Cel): Cel {
  const { value } = of;
  if (typeof value === "string" || isArray(value)) return literal([...value].length);
  if (of.op === "if") return choose(arg(of, 0), sizeOf(arg(of, 1)), sizeOf(arg(of, 2)));
  return isObject(value) ? literal(Object.keys(value).length) : call("size", [of], INT);
}

/** CEL has no way to raise an error but to make one. It stands where the original meets data that does not fit. */
export const RAISE: Cel = call(
  "raise",
  [literal("a field that the rule reads is missing, or is of another type")],
  NULL,
);
/** Kyverno wants a test to be of the type bool. */
export const RAISE_IN_TEST: Cel = call("bool", [RAISE], BOOL);

export function somePart(of: Cel, test: (part: Cel) => boolean): boolean {
  return test(of) || of.args.some((each) => somePart(each, test));
}

/** Remembers that the policy compares what `of` reads with `value`, so that the check tries values around it. */
export function noteCompared(of: Cel, value: Json): void {
  const note = (shape: Shape | undefined): void => {
    for (const each of shape?.fields ?? []) each.compared.add(value);
    if (shape?.item) note(shape.item);
  };
  somePart(of, (part) => {
    if (part.op === "call" && part.name === "keys" && typeof value === "string")
      for (const each of arg(part, 0).shape.fields) each.sought.add(value);
    if (part.shape.kinds !== MAP) note(part.shape);
    return false;
  });
}
