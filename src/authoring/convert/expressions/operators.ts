import { listIn, OPERATORS } from "../../../engine/legacy/conditions/operators.ts";
import { RANGE } from "../../../engine/legacy/validate/scalar.ts";
import { parseSemver } from "../../../values/semver.ts";
import { all, byKind, exists } from "../cel/loops.ts";
import { BOOL, LIST, MAP, NIL, NUMBER, SCALAR, STRING, shapeOf, TEXT } from "../cel/shape.ts";
import {
  and,
  arg,
  type Cel,
  call,
  choose,
  compare,
  equal,
  FALSE,
  itemsOf,
  labelled,
  list,
  literal,
  method,
  not,
  noteCompared,
  type Order,
  or,
  textIn,
} from "../cel/tree.ts";
import { decline } from "../declined.ts";
import {
  asDurations,
  asQuantities,
  compareBoxed,
  compareNumbers,
  duration,
  firstReading,
  isDuration,
  isNumeral,
  numeralValue,
  type Reading,
  seconds,
} from "./amounts.ts";
import { inRange, isRange, matchesScalar } from "./scalar.ts";
import { comparedText, matchesGlob } from "./text.ts";

/** Each side is of one kind. */
type Operator = (key: Cel, value: Cel) => Cel;

const JSON_ITEM = '("([^"\\\\]|\\\\.)*"|[-+.\\deE]+|true|false|null)';
const JSON_LIST = `^\\s*\\[\\s*(${JSON_ITEM}\\s*(,\\s*${JSON_ITEM}\\s*)*)?\\]\\s*$`;

function isOf({ shape }: Cel, kinds: number): boolean {
  return (shape.kinds & kinds) !== 0;
}

function asNumbers(order: Order, key: Cel, value: Cel): Reading {
  const [a, b] = [key, value].map((side) =>
    isOf(side, STRING)
      ? { applies: isNumeral(side), number: numeralValue(side) }
      : { applies: literal(isOf(side, NUMBER)), number: side },
  );
  return {
    applies: and(a?.applies ?? FALSE, b?.applies ?? FALSE),
    holds: compareNumbers(order, a?.number ?? key, b?.number ?? value),
  };
}

/** Where one side is a duration, the other may be a number of seconds. */
function asSpans(order: Order, key: Cel, value: Cel, withZero = false): Reading {
  const [left = key, right = value] = [key, value].map((side) => (isOf(side, STRING) ? duration(side) : seconds(side)));
  const fits = [key, value].map((side) =>
    isOf(side, STRING) ? isDuration(side, withZero) : literal(isOf(side, NUMBER)),
  );
  return {
    applies: and(literal(withZero || isOf(key, STRING) || isOf(value, STRING)), ...fits),
    holds: compare(order, left, right),
  };
}

function equals(key: Cel, value: Cel): Cel {
  if (isOf(key, NUMBER)) return firstReading([asNumbers("==", key, value)]);
  if (!isOf(key, STRING)) return isOf(key, NIL) ? FALSE : equal(key, value);
  if (!isOf(value, STRING)) return firstReading([asSpans("==", key, value)]);
  return firstReading([asDurations("==", key, value, false), asQuantities("==", key, value)], matchesGlob(value, key));
}

function ordering(order: Order): Operator {
  const isVersion = (text: Cel): Cel =>
    text.op === "literal" ? literal(parseSemver(String(text.value)) !== undefined) : call("isSemver", [text], BOOL);
  return (key, value) => {
    if (!isOf(key, STRING) || !isOf(value, STRING))
      return firstReading([asSpans(order, key, value), asNumbers(order, key, value)]);
    const counted = asSpans(order, numeralValue(key), value);
    return firstReading([
      asSpans(order, key, value),
      asQuantities(order, key, value),
      asNumbers(order, key, value),
      { applies: and(isNumeral(key), counted.applies), holds: counted.holds },
      { applies: and(isVersion(key), isVersion(value)), holds: compareBoxed("semver", order, key, value) },
    ]);
  };
}

/** A short list is gone through item by item, so that each constant gets its simplest test. */
function someItem(items: Cel, test: (item: Cel) => Cel): Cel {
  const known = itemsOf(items);
  return known ? or(...known.map(test)) : exists(items, test);
}

function isAmong(items: Cel, key: Cel, keyMayBePattern: boolean): Cel {
  if (key.op === "if")
    return choose(
      arg(key, 0),
      isAmong(items, arg(key, 1), keyMayBePattern),
      isAmong(items, arg(key, 2), keyMayBePattern),
    );
  const known = itemsOf(items)?.map(comparedText);
  const isPattern = keyMayBePattern && isOf(key, TEXT);
  const matchesKey = (item: Cel): Cel => matchesGlob(key, comparedText(item));
  // A key that is read as a pattern matches its equals too.
  const matchesItem = (item: Cel): Cel =>
    isPattern && !isOf(comparedText(item), TEXT) ? FALSE : matchesGlob(comparedText(item), key);
  const asPattern = !isPattern
    ? FALSE
    : known && key.name !== "format"
      ? exists(list(known), matchesKey)
      : someItem(items, matchesKey);
  return or(someItem(items, matchesItem), asPattern);
}

function isMember(key: Cel, value: Cel, keyIsList: boolean): Cel {
  if (!isOf(value, STRING))
    return isOf(value, LIST) ? isAmong(value, key, true) : isAmong(list([value]), key, keyIsList);
  const inText = (listed: Cel): Cel =>
    keyIsList
      ? isAmong(listed, key, true)
      : or(
          someItem(listed, (item) => equal(key, comparedText(item))),
          matchesGlob(value, key),
        );
  const [fixed, asOne] = [textIn(value), isAmong(list([value]), key, keyIsList)];
  if (fixed !== undefined) {
    const listed = listIn(fixed);
    if (RANGE.test(fixed))
      return matchesScalar(value, key.op === "call" && key.name === "string" ? arg(key, 0) : key, false);
    return listed ? or(equal(key, value), inText(literal(listed))) : asOne;
  }
  const parsed = call("json.unmarshal", [value], shapeOf(LIST, shapeOf(SCALAR | NIL)));
  const isList = isOf(value, TEXT)
    ? method(value, "matches", [labelled(literal(JSON_LIST), "jsonListPattern")])
    : FALSE;
  return or(equal(key, value), choose(isRange(value), inRange(value, key), choose(isList, inText(parsed), asOne)));
}

function set(quantifier: "some" | "every", wanted: boolean): Operator {
  return (key, value) => {
    if (isOf(key, NIL | MAP) || isOf(value, NIL | MAP)) return FALSE;
    const fits = (item: Cel): Cel =>
      byKind(item, (one) => {
        const isIn = isMember(comparedText(one), value, isOf(key, LIST));
        return wanted ? isIn : not(isIn);
      });
    if (!isOf(key, LIST)) return fits(key);
    return quantifier === "some" ? someItem(key, fits) : not(someItem(key, (item) => not(fits(item))));
  };
}

function olderSet(wanted: boolean): Operator {
  const signed = (test: Cel): Cel => (wanted ? test : not(test));
  return (key, value) => {
    if (!isOf(key, LIST)) {
      const isExact = isOf(value, STRING) && isOf(key, SCALAR) ? isRange(value) : FALSE;
      return choose(isExact, signed(equal(comparedText(key), value)), set("some", wanted)(key, value));
    }
    if (isOf(value, NIL | MAP)) return FALSE;
    if (isOf(value, STRING) && value.op !== "literal")
      decline("In and NotIn cannot be converted for a list and a text from a variable", "use AllIn or AnyNotIn");
    const listed = listIn(textIn(value) ?? "");
    const items = isOf(value, LIST) ? value : listed ? literal(listed) : list([value]);
    return signed(all(key, (each) => someItem(items, (item) => equal(comparedText(each), comparedText(item)))));
  };
}

const ORDERS: Readonly<Record<string, Order>> = {
  GreaterThan: ">",
  GreaterThanOrEquals: ">=",
  LessThan: "<",
  LessThanOrEquals: "<=",
};
const notEquals: Operator = (key, value) => (isOf(key, NIL) ? FALSE : not(equals(key, value)));

const TRANSLATIONS: Readonly<Record<string, Operator>> = {
  Equals: equals,
  Equal: equals,
  NotEquals: notEquals,
  NotEqual: notEquals,
  AnyIn: set("some", true),
  AllIn: set("every", true),
  AnyNotIn: set("some", false),
  AllNotIn: set("every", false),
  In: olderSet(true),
  NotIn: olderSet(false),
  ...Object.fromEntries(
    Object.entries(ORDERS).flatMap(([name, order]): [string, Operator][] => [
      [name, ordering(order)],
      [`Duration${name}`, (key, value) => firstReading([asSpans(order, key, value, true)])],
    ]),
  ),
};

/** Whether a condition holds. Two constants are put to the engine's own operator. */
export function applyOperator(written: string, key: Cel, value: Cel): Cel {
  const [name = "", run] = [...OPERATORS].find(([known]) => known.toLowerCase() === written.toLowerCase()) ?? [];
  const translate = TRANSLATIONS[name] ?? decline(`the operator ${written} cannot be converted`);
  for (const [one, other] of [
    [key, value],
    [value, key],
  ] as const)
    for (const item of itemsOf(other) ?? [other]) if (item.value !== undefined) noteCompared(one, item.value);
  return byKind(key, (left) =>
    byKind(value, (right) =>
      left.value !== undefined && right.value !== undefined
        ? literal(run?.(left.value, right.value) === true)
        : translate(left, right),
    ),
  );
}
