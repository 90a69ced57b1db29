import { isArray } from "../../../values/json.ts";
import { rebuilt, substitute } from "./loops.ts";
import { ABSENT, BOOL, type Kinds, NIL, STRING, shapeOfValue, shapeWithin } from "./shape.ts";
import {
  among,
  and,
  arg,
  type Cel,
  choose,
  comparable,
  containerFor,
  EMPTY,
  equal,
  FALSE,
  has,
  is,
  isProvided,
  labelled,
  literal,
  logic,
  MISSING,
  member,
  not,
  operandsOf,
  TRUE,
  textIn,
} from "./tree.ts";

/** What the tests around an expression have established. */
export class Facts {
  constructor(
    private readonly kinds: ReadonlyMap<number, Kinds> = new Map(),
    private readonly truths: ReadonlyMap<number, boolean> = new Map(),
  ) {}

  kindsOf(of: Cel): Kinds {
    const own = (of.unnarrowed ?? of).shape.kinds & (this.kinds.get(of.id) ?? -1);
    if (of.op !== "member") return own;
    const [owner, key] = [arg(of, 0), arg(of, 1)];
    const [around, container, text] = [this.kindsOf(owner), containerFor(key), textIn(key)];
    if (!(around & container)) return ABSENT;
    return around & ~container || text === undefined ? own : own & shapeWithin(owner.shape, container, text).kinds;
  }

  truthOf(test: Cel): boolean | undefined {
    if (test.op !== "is") return this.truths.get(test.id);
    const [possible, wanted = 0] = [this.kindsOf(arg(test, 0)), test.kinds];
    return possible & wanted ? (possible & ~wanted ? undefined : true) : false;
  }

  given(test: Cel): Facts {
    const [kinds, truths] = [new Map(this.kinds), new Map(this.truths)];
    const narrow = (of: Cel, to: Kinds): void => {
      const left = (kinds.get(of.id) ?? -1) & to;
      kinds.set(of.id, left);
      if (of.op === "member" && !(left & ABSENT)) narrow(arg(of, 0), containerFor(arg(of, 1)));
    };
    const assume = (fact: Cel): void => {
      const { value } = arg(fact, 1);
      if (fact.op === "and") fact.args.forEach(assume);
      else if (fact.op === "is") narrow(arg(fact, 0), fact.kinds ?? 0);
      else truths.set(fact.id, true).set(not(fact).id, false);
      if (fact.op !== "binary" || value === undefined) return;
      if (fact.name === "==") narrow(arg(fact, 0), comparable(shapeOfValue(value).kinds));
      if (fact.name === "in") narrow(arg(fact, 0), comparable(shapeOfValue(value).item?.kinds ?? -1));
    };
    assume(test);
    return new Facts(kinds, truths);
  }

  /** Within a loop over a map's keys, each key is in the map. */
  inLoop(over: Cel, binds: readonly Cel[] = []): Facts {
    const key = binds.at(-1);
    return key && over.op === "call" && over.name === "keys" ? this.given(has(member(arg(over, 0), key))) : this;
  }
}

/** The facts under which each argument of `of` is evaluated, given the arguments before it. */
export function factsFor(of: Cel, before: readonly Cel[], facts: Facts): Facts {
  const [first = TRUE, second = TRUE] = before;
  if (of.op === "if" && before.length > 0) return facts.given(before.length === 1 ? first : not(first));
  if (of.op === "loop" && before.length > 0) return facts.inLoop(first, of.binds).given(second);
  return facts;
}

/** The constants that a test compares one value with, where `name` says whether it wants any of them or none. */
function choicesIn(test: Cel, name: "==" | "!="): readonly Cel[] | undefined {
  const positive = name === "==" ? test : not(test);
  const { value } = arg(positive, 1);
  if (positive.op !== "binary" || value === undefined) return undefined;
  const choices = positive.name === "==" ? [value] : positive.name === "in" && isArray(value) ? value : [];
  return choices.length > 0 && choices.every((each) => typeof each === "string")
    ? [arg(positive, 0), ...choices.map(literal)]
    : undefined;
}

function cannotFail(test: Cel): boolean {
  return (
    test.op === "is" ||
    (test.op === "binary" &&
      ["==", "in"].includes(test.name) &&
      arg(test, 1).op === "literal" &&
      arg(test, 0).op !== "call" &&
      arg(test, 0).op !== "method")
  );
}

function simplifyLogic(op: "and" | "or", tests: readonly Cel[], outer: Facts): Cel {
  const goesOn = (test: Cel): Cel => (op === "and" ? test : not(test));
  const kept: Cel[] = [];
  let facts = outer;
  for (const written of tests) {
    const test = simplified(written, facts);
    if (test.id === goesOn(FALSE).id) return test;
    facts = facts.given(goesOn(test));
    const [last, own] = [kept.at(-1), test].map((each) => each && choicesIn(each, op === "or" ? "==" : "!="));
    const [value, ...choices] = last ?? [];
    if (value && value.id === own?.[0]?.id)
      kept.splice(
        -1,
        1,
        not(goesOn(among(value, literal([...choices, ...own.slice(1)].map((each) => each.value ?? null))))),
      );
    else kept.push(test);
  }
  // A guard is dead if a later test that cannot fail includes it.
  const isImplied = (test: Cel, at: number): boolean =>
    test.op === "is" &&
    kept
      .slice(at + 1)
      .some((later) => cannotFail(goesOn(later)) && outer.given(goesOn(later)).truthOf(goesOn(test)) === true);
  return logic(
    op,
    kept.filter((test, at) => !isImplied(test, at)),
  );
}

/** Two choices that need not be made. */
function shortened(of: Cel): Cel {
  if (of.op !== "if") return of;
  const [test, then, otherwise] = [arg(of, 0), arg(of, 1), arg(of, 2)];
  // `a is text ? a != '' : a is a number`, since no number is equal to a text.
  const value = arg(test, 0);
  const isUnequal = then.name === "!=" && arg(then, 0).id === value.id && textIn(arg(then, 1)) !== undefined;
  if (
    test.op === "is" &&
    test.kinds === STRING &&
    isUnequal &&
    otherwise.op === "is" &&
    arg(otherwise, 0).id === value.id
  )
    return and(is(value, STRING | (otherwise.kinds ?? 0)), then);
  if (!isProvided(of)) return of;
  // `size(a) > 0 ? a.map(...) : []`
  const tests = operandsOf("and", test);
  const isIdle = (each: Cel): boolean =>
    each.name === ">" &&
    arg(each, 0).name === "size" &&
    arg(each, 1).value === 0 &&
    substitute(then, arg(arg(each, 0), 0), EMPTY).id === EMPTY.id;
  return tests.some(isIdle) ? choose(and(...tests.filter((each) => !isIdle(each))), then, EMPTY) : of;
}

function simplified(written: Cel, facts: Facts): Cel {
  const of = labelled(written.unnarrowed ?? written, written.label);
  if (of.args.length === 0) return of;
  if (of.op === "and" || of.op === "or") {
    const known = facts.truthOf(of);
    return known === undefined ? simplifyLogic(of.op, of.args, facts) : literal(known);
  }
  const args: Cel[] = [];
  for (const each of of.args) {
    const [test] = args;
    if (of.op === "if" && test?.op === "literal") return simplified(arg(of, test.value ? 1 : 2), facts);
    args.push(simplified(each, factsFor(of, args, facts)));
  }
  const result = shortened(rebuilt(of, args));
  if (result.op === "member" && facts.kindsOf(result) === ABSENT) return MISSING;
  const known = result.shape.kinds === BOOL ? facts.truthOf(result) : undefined;
  if (known !== undefined) return literal(known);
  if (
    result.op === "binary" &&
    (result.name === "==" || result.name === "!=") &&
    !(comparable(facts.kindsOf(arg(result, 0))) & facts.kindsOf(arg(result, 1)))
  )
    return literal(result.name === "!=");
  if (result.name === "!=" && typeof arg(result, 1).value === "boolean" && facts.kindsOf(arg(result, 0)) === BOOL)
    return equal(arg(result, 0), literal(!arg(result, 1).value));
  const isValueOrNull =
    result.op === "if" &&
    arg(result, 2).value === null &&
    arg(result, 0).op === "is" &&
    arg(arg(result, 0), 0).id === arg(result, 1).id;
  return isValueOrNull && facts.given(not(arg(result, 0))).truthOf(is(arg(result, 1), NIL)) ? arg(result, 1) : result;
}

const MAX_ROUNDS = 4;

/** Drops the tests that the schema or an earlier test has settled. */
export function simplify(of: Cel, facts: Facts = new Facts()): Cel {
  let current = simplified(of, facts);
  for (let round = 1, before = of; round < MAX_ROUNDS && current.id !== before.id; round++) {
    before = current;
    current = simplified(current, facts);
  }
  return current;
}
