import { OPERATIONS } from "../../../engine/request.ts";
import { isArray, type Json } from "../../../values/json.ts";
import { decline } from "../declined.ts";
import { rebuilt, substitute } from "./loops.ts";
import { operationKinds } from "./operation.ts";
import {
  ABSENT,
  ANY,
  BOOL,
  FLOAT,
  INT,
  type Kinds,
  LIST,
  MAP,
  NIL,
  NULL,
  type Shape,
  STRING,
  shapeOf,
  shapeOfValue,
} from "./shape.ts";
import { Facts, factsFor, simplify } from "./simplify.ts";
import {
  among,
  and,
  arg,
  type Cel,
  call,
  containerFor,
  EMPTY,
  is,
  isProvided,
  labelled,
  literal,
  logic,
  loopVariable,
  method,
  NOTHING,
  named,
  node,
  not,
  TRUE,
  textIn,
} from "./tree.ts";

const BOOLEAN = shapeOf(BOOL);
const TYPE_NAMES: readonly (readonly [Kinds, string])[] = [
  [STRING, "string"],
  [INT, "int"],
  [FLOAT, "double"],
  [BOOL, "bool"],
  [LIST, "list"],
  [MAP, "map"],
];
const ZEROS: readonly Json[] = ["", [], {}, 0, false];

function binary(name: string, left: Cel, right: Cel): Cel {
  return node("binary", name, [left, right], BOOLEAN);
}

/** The names of a `select` are `.`, `[]`, and their optional forms `.?` and `[?]`. */
function isOptional(of: Cel): boolean {
  return of.op === "select" && (of.name.includes("?") || isOptional(arg(of, 0)));
}

function orValue(read: Cel, fallback: Cel, shape: Shape = read.shape): Cel {
  return isOptional(read) ? method(read, "orValue", [fallback], shape) : read;
}

function isDotted(of: Cel): boolean {
  const key = textIn(arg(of, 1)) ?? "";
  const isEntry = arg(of, 0).shape.fields.some(({ schema }) => schema?.values);
  return !isEntry && /^[A-Za-z_]\w*$/.test(key) && !["in", "true", "false", "null"].includes(key);
}

/** After `[?key]`, Kyverno's checker gives `orValue` the type of its argument. */
function untyped(read: Cel, fallback: Cel): Cel {
  return read.op === "member" && !isDotted(read) ? call("dyn", [fallback], fallback.shape) : fallback;
}

/** A chain of reads, optional from the first step that may find nothing. */
function chain(of: Cel, facts: Facts): Cel {
  if (of.op !== "member") return lowered(of, facts);
  const mayLack = (facts.kindsOf(of) & ABSENT) !== 0;
  const name = isDotted(of) ? (mayLack ? ".?" : ".") : mayLack ? "[?]" : "[]";
  return node("select", name, [chain(arg(of, 0), facts), lowered(arg(of, 1), facts)], of.shape, { label: of.label });
}

/** Reading a key from a list is an error even in an optional chain. This is the test that rules it out. */
function mapsOnly(of: Cel, facts: Facts): Cel | undefined {
  if (of.op !== "member") return undefined;
  const owner = arg(of, 0);
  return containerFor(arg(of, 1)) === MAP && facts.kindsOf(owner) & LIST ? is(owner, MAP) : mapsOnly(owner, facts);
}

function valueOr(of: Cel, fallback: Cel, facts: Facts): Cel {
  const guard = mapsOnly(of, facts);
  if (!guard) return orValue(chain(of, facts), fallback);
  return node("if", "", [lowered(guard, facts), valueOr(of, fallback, facts.given(guard)), fallback], of.shape, {
    label: of.label,
  });
}

function presence(of: Cel, facts: Facts): Cel {
  const [owner, key] = [arg(of, 0), arg(of, 1)];
  if (facts.kindsOf(owner) !== MAP) return method(chain(of, facts), "hasValue", []);
  const map = chain(owner, facts);
  return isDotted(of)
    ? call("has", [node("select", ".", [map, key], of.shape)], BOOL)
    : binary("in", lowered(key, facts), map);
}

function operationTest(of: Cel, wanted: Kinds, others: Kinds): Cel {
  const [yes = [], no = []] = [wanted, others].map((kinds) =>
    OPERATIONS.filter((each) => kinds & operationKinds([each])),
  );
  const read = named(of.name, shapeOf(STRING));
  return no.length < yes.length ? not(among(read, literal(no))) : among(read, literal(yes));
}

function kindTest(of: Cel, kinds: Kinds, facts: Facts): Cel {
  const possible = facts.kindsOf(of);
  const [wanted, others] = [possible & kinds, possible & ~kinds];
  if (!wanted || !others) return literal(!others);
  if (possible & ~ANY) return operationTest(of, wanted, others);
  const guard = mapsOnly(of, facts);
  if (guard)
    return wanted & ABSENT
      ? not(kindTest(of, ~kinds, facts))
      : and(lowered(guard, facts), kindTest(of, kinds, facts.given(guard)));
  if (others === ABSENT) return presence(of, facts);
  if (wanted === ABSENT) return not(presence(of, facts));
  // A missing value is read as one that gets the same answer.
  const side = wanted & ABSENT ? wanted : others;
  const standIn =
    side & NULL ? null : (ZEROS.find((zero) => side & (zero === "" ? STRING : shapeOfValue(zero).kinds)) ?? 0.5);
  const value = valueOr(of, standIn === null ? NOTHING : untyped(of, literal(standIn)), facts);
  const [yes = [], no = []] = [wanted, others].map((each) => [
    ...(each & NULL ? [binary("==", value, NOTHING)] : []),
    ...TYPE_NAMES.filter(([kind]) => each & kind).map(([, name]) =>
      binary("==", call("type", [value], ANY), named(name, shapeOf(ANY))),
    ),
  ]);
  return no.length < yes.length || (no.length === 1 && others & NULL) ? not(logic("or", no)) : logic("or", yes);
}

/** Whether an error in `part` is an error of the whole. */
export function needs(whole: Cel, part: Cel): boolean {
  if (whole.id === part.id) return true;
  if (whole.op === "and" || whole.op === "or") return whole.args.every((each) => needs(each, part));
  if (whole.op === "loop" || whole.op === "if") return needs(arg(whole, 0), part);
  return whole.args.some((each) => needs(each, part));
}

function uses(whole: Cel, part: Cel): number {
  if (whole.id === part.id) return 1;
  // A default could not stand in for the owner of a field.
  const weight = whole.op === "member" || whole.op === "is" ? 2 : 1;
  return whole.args.reduce((count, each) => count + weight * uses(each, part), 0);
}

/** `!has(a.b) || a.b == 1` as `a.?b.orValue(1) == 1`. */
function withDefault(op: "and" | "or", guard: Cel, test: Cel, facts: Facts): Cel | undefined {
  const read = arg(guard, 0);
  if (guard.op !== "is" || read.op !== "member" || uses(test, read) !== 1) return undefined;
  const stops = facts.kindsOf(read) & (op === "or" ? (guard.kinds ?? 0) : ~(guard.kinds ?? 0));
  if (stops !== ABSENT) return undefined;
  const compared = test.op === "binary" ? arg(test, 1).value : undefined;
  const fallback = [...ZEROS, ...(isArray(compared) ? compared : [compared ?? 1]), 1]
    .filter((each) => read.shape.kinds & shapeOfValue(each).kinds)
    .find((each) => substitute(test, read, literal(each)).value === (op === "or"));
  return fallback === undefined
    ? undefined
    : substitute(
        test,
        read,
        call("default", [read, literal(fallback)], { ...read.shape, kinds: read.shape.kinds & ~ABSENT }),
      );
}

function overNothing(guard: Cel, items: Cel, facts: Facts): Cel | undefined {
  const read = arg(guard, 0);
  const isPlain = read.op === "member" && facts.kindsOf(read) === (LIST | ABSENT) && !((guard.kinds ?? 0) & ABSENT);
  return isPlain && uses(items, read) === 1 && substitute(items, read, EMPTY).id === EMPTY.id
    ? substitute(items, read, call("default", [read, EMPTY], { ...read.shape, kinds: LIST }))
    : undefined;
}

/** Loops with one body become one loop. */
function withLoopsMerged(op: "and" | "or", tests: readonly Cel[]): Cel[] {
  const merged: Cel[] = [];
  const bodyOf = (test: Cel): number | undefined =>
    test.op === "loop" &&
    test.name === (op === "and" ? "all" : "exists") &&
    test.binds?.length === 1 &&
    arg(test, 0).shape.kinds & LIST
      ? node("loop", "", [EMPTY, TRUE, arg(test, 2)], BOOLEAN, { binds: test.binds }).id
      : undefined;
  for (const test of tests) {
    const body = bodyOf(test);
    const at = body === undefined ? -1 : merged.findIndex((each) => bodyOf(each) === body);
    const earlier = merged[at];
    if (!earlier) merged.push(test);
    else {
      const lists = [arg(earlier, 0), arg(test, 0)].flatMap((each) => (each.name === "+" ? each.args : [each]));
      merged[at] = node(
        "loop",
        test.name,
        [node("binary", "+", lists, arg(test, 0).shape), TRUE, arg(earlier, 2)],
        BOOLEAN,
        { binds: earlier.binds },
      );
    }
  }
  return merged;
}

function lowerLogic(op: "and" | "or", written: readonly Cel[], outer: Facts): Cel {
  const isForced = (test: Cel): boolean => {
    const probe = op === "and" ? not(test) : test;
    return probe.name === "unanswered" && written.some((other) => other !== test && needs(other, arg(probe, 0)));
  };
  const tests = written.filter((test) => !isForced(test));
  const parts: Cel[] = [];
  let facts = outer;
  for (let test = tests.shift(); test; test = tests.shift()) {
    const [next, ...later] = tests;
    const both =
      next && later.every((each) => uses(each, arg(test ?? TRUE, 0)) === 0)
        ? withDefault(op, test, next, facts)
        : undefined;
    if (both) tests.shift();
    parts.push(lowered(both ?? test, facts));
    facts = facts.given(op === "and" ? (both ?? test) : not(both ?? test));
  }
  const merged = withLoopsMerged(
    op,
    parts.flatMap((part) => (part.op === op ? part.args : [part])),
  );
  return merged.length > 1 ? node(op, "", merged, BOOLEAN) : (merged[0] ?? TRUE);
}

/** The field of `a.b is a list ? a.b : []`. */
function nullableList(of: Cel): Cel | undefined {
  const [test, read] = [arg(of, 0), arg(of, 1)];
  const isGuarded = of.op === "if" && test.op === "is" && arg(test, 0).id === read.id && arg(of, 2).id === EMPTY.id;
  return isGuarded && (read.shape.kinds & ~NIL) === LIST && read.op === "member" ? read : undefined;
}

function lowerCall(of: Cel, facts: Facts): Cel | undefined {
  const first = arg(of, 0);
  const args = (): Cel[] => of.args.map((each) => lowered(each, facts));
  if (of.name === "default") return valueOr(first, arg(of, 1), facts);
  if (of.name === "elapsed")
    decline("the result of time_since() can be converted only where it is compared with a duration");
  // Kyverno types an answer as a map of `any`, which can be neither looped over nor compared with null.
  if (/^(resource|image)\./.test(of.name)) return call("dyn", [call(of.name, args(), of.shape)], of.shape);
  if (of.name === "unanswered") return binary("==", lowered(first, facts), NOTHING);
  if (of.name === "raise") return node("select", "[]", [call("dyn", [literal({})], ANY), first], shapeOf(ANY));
  if (of.name === "size" && first.op === "call" && first.name === "keys")
    return call("size", [lowered(arg(first, 0), facts)], INT);
  if (of.name !== "keys") return undefined;
  const key = loopVariable("key", shapeOf(STRING));
  return method(
    node("loop", "map", [lowered(first, facts), TRUE, key], of.shape, { binds: [key] }),
    "sort",
    [],
    of.shape,
  );
}

function lowered(of: Cel, facts: Facts): Cel {
  if (of.op === "name" && of.name === "") decline(`${of.label} has no exact counterpart in CEL`);
  if (of.args.length === 0) return of;
  if (of.op === "member") return valueOr(of, untyped(of, NOTHING), facts);
  if (of.op === "not" && arg(of, 0).name === "unanswered") return not(lowered(arg(of, 0), facts));
  if (of.op === "is") return kindTest(arg(of, 0), of.kinds ?? 0, facts);
  if (of.op === "and" || of.op === "or") return lowerLogic(of.op, of.args, facts);
  const special = of.op === "call" ? lowerCall(of, facts) : undefined;
  if (special) return labelled(special, of.label);
  if (
    of.op === "binary" &&
    of.name === "+" &&
    of.args.filter(nullableList).length > 1 &&
    of.args.every((each) => nullableList(each) || each.op === "member")
  ) {
    const each = loopVariable("items", shapeOf(LIST));
    const lists = node(
      "list",
      "",
      of.args.map((part) => valueOr(nullableList(part) ?? part, EMPTY, facts)),
      shapeOf(LIST),
    );
    return labelled(
      method(
        node("loop", "map", [lists, binary("!=", each, NOTHING), each], lists.shape, { binds: [each] }),
        "flatten",
        [],
        of.shape,
      ),
      of.label,
    );
  }
  const [first, second] = [arg(of, 0), arg(of, 1)];
  if (
    of.op === "if" &&
    first.op === "is" &&
    arg(first, 0).id === second.id &&
    (facts.kindsOf(second) & ~(first.kinds ?? 0)) === ABSENT
  )
    return valueOr(second, lowered(arg(of, 2), facts), facts);
  // `has(a.b) ? a.b.map(...) : []` as `a.?b.orValue([]).map(...)`.
  const defaulted = isProvided(of) && first.op === "is" ? overNothing(first, second, facts) : undefined;
  if (defaulted) return labelled(lowered(defaulted, facts), of.label);
  const args = of.args.map((each, at) => {
    // A test does not care in which order it meets the keys.
    const isKeys =
      at === 0 &&
      of.op === "loop" &&
      of.shape.kinds === BOOL &&
      of.binds?.length === 1 &&
      each.op === "call" &&
      each.name === "keys";
    return lowered(isKeys ? arg(each, 0) : each, factsFor(of, of.args.slice(0, at), facts));
  });
  return node(of.op, of.name, args, of.shape, { binds: of.binds, label: of.label });
}

/** Plain CEL for a simplified expression, with the optional reads and the tests of type that `facts` leave necessary. */
export function lower(of: Cel, facts: Facts = new Facts()): Cel {
  return lowered(simplify(of, facts), facts);
}

/** Whether `test` is an error where `value` is null. */
function failsOnNull(test: Cel, value: Cel): boolean {
  if (test.op === "not") return failsOnNull(arg(test, 0), value);
  if (test.op === "and") return test.args.some((each) => failsOnNull(each, value));
  const isOrder = test.op === "binary" && /^[<>]/.test(test.name);
  return (isOrder || test.op === "method" || test.op === "loop") && arg(test, 0).id === value.id;
}

/** For a validation whose error refuses as its failure does: drops the guards that only turn the one into the other. */
export function withoutNullGuards(test: Cel): Cel {
  if (test.op === "loop") return rebuilt(test, [arg(test, 0), arg(test, 1), withoutNullGuards(arg(test, 2))]);
  if (test.op !== "and" && test.op !== "or") return test;
  const parts = test.args.map((part, at) => {
    const [value, next] = [arg(part, 0), test.args[at + 1]];
    const isGuard = test.op === "and" && part.op === "is" && next && failsOnNull(next, value);
    return isGuard ? is(value, (part.kinds ?? 0) | NULL) : withoutNullGuards(part);
  });
  return logic(test.op, parts);
}
