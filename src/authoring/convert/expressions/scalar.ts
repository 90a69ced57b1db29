import { compileScalarPattern, compileTerm, OUTSIDE_RANGE, RANGE } from "../../../engine/legacy/validate/scalar.ts";
import { parseDuration } from "../../../values/duration.ts";
import { isNumber } from "../../../values/json.ts";
import { parseQuantity, quantityToNumber } from "../../../values/quantity.ts";
import { byKind } from "../cel/loops.ts";
import { BOOL, FLOAT, LIST, MAP, NIL, NUMBER, STRING, TEXT, WORD } from "../cel/shape.ts";
import {
  and,
  arithmetic,
  type Cel,
  choose,
  compare,
  equal,
  FALSE,
  labelled,
  literal,
  method,
  not,
  noteCompared,
  type Order,
  or,
  sizeOf,
  textIn,
} from "../cel/tree.ts";
import { decline } from "../declined.ts";
import { asDurations, asQuantities, compareNumbers, firstReading, numeralValue } from "./amounts.ts";
import { comparedText, matchesGlob } from "./text.ts";

const ORDERS: Readonly<Record<string, Order>> = { "": "==", "!": "!=", "<": "<", "<=": "<=", ">": ">", ">=": ">=" };

function asText(order: Order, operand: Cel, text: Cel): Cel {
  return order === "==" ? matchesGlob(operand, text) : order === "!=" ? not(matchesGlob(operand, text)) : FALSE;
}

function numberAgainst(order: Order, operand: string, value: Cel, isFloat: boolean): Cel {
  const [quantity, nanos] = [parseQuantity(operand), parseDuration(operand)];
  if (quantity) return compare(order, value, literal(quantityToNumber(quantity)));
  // Kyverno matches a float in the form 1.5E+00, which CEL cannot write.
  if (isFloat && /^[\d.E+*?-]+$/.test(operand) && !/^\**\??\**$/.test(operand))
    decline(
      `the pattern "${operand}" may meet a number, whose text CEL writes differently`,
      "give the kind's CRD with --crd, or compare with a range",
    );
  const otherwise = asText(order, literal(operand), comparedText(value));
  if (nanos === undefined || isFloat) return otherwise;
  return choose(equal(value, literal(0)), compare(order, literal(0), literal(Number(nanos))), otherwise);
}

/** As durations if both sides are, else as quantities, else as text with wildcards. `value` is of one kind. */
function comparison(order: Order, operand: Cel, value: Cel, kind: number, readsFloats: boolean): Cel {
  const fixed = textIn(operand);
  if (kind === LIST || kind === MAP) return FALSE;
  if (kind === BOOL) return asText(order, operand, comparedText(value));
  if (kind & NUMBER && fixed !== undefined) return numberAgainst(order, fixed, value, kind === FLOAT || readsFloats);
  const text = kind === NIL ? literal("0") : comparedText(value);
  const readings = [
    ...(kind & NUMBER && (kind === FLOAT || readsFloats) ? [] : [asDurations(order, text, operand, true)]),
    asQuantities(order, text, operand),
  ];
  return firstReading(readings, kind === NIL ? FALSE : asText(order, operand, text));
}

function term(text: string, value: Cel, kind: number, readsFloats: boolean): Cel {
  if (value.op === "literal") return literal(compileTerm(text)(value.value ?? null, readsFloats));
  const against = (order: Order, operand: string): Cel => comparison(order, literal(operand), value, kind, readsFloats);
  const [, low, high] = RANGE.exec(text) ?? OUTSIDE_RANGE.exec(text) ?? [];
  if (low !== undefined && high !== undefined)
    return RANGE.test(text) ? and(against(">=", low), against("<=", high)) : or(against("<", low), against(">", high));
  const operator = (text.length > 1 && /^(?:[<>]=?|!)/.exec(text)?.[0]) || "";
  return against(ORDERS[operator] ?? "==", text.slice(operator.length).trim());
}

function fixedText(pattern: string, value: Cel, kind: number, readsFloats: boolean): Cel {
  const matches = (subject: Cel): Cel =>
    or(
      ...pattern
        .split("|")
        .map((alternative) =>
          and(...alternative.split("&").map((each) => term(each.trim(), subject, kind, readsFloats))),
        ),
    );
  // Kyverno also accepts the text of the pattern itself.
  const needsItself =
    kind === STRING &&
    (value.shape.kinds & TEXT || /^[\w.-]*$/.test(pattern)) &&
    matches(literal(pattern)).id === FALSE.id;
  return or(matches(value), needsItself ? equal(value, literal(pattern)) : FALSE);
}

export function isRange(text: Cel): Cel {
  return method(text, "matches", [labelled(literal(RANGE.source), "rangePattern")]);
}

/** For a range such as `1-5` that is known only at run time. */
export function inRange(range: Cel, value: Cel, readsFloats = false): Cel {
  const low = labelled(method(range, "find", [literal("^[-+]?[\\d.]+[A-Za-z]*")], WORD), "rangeStart");
  const high = labelled(method(range, "substring", [arithmetic("+", sizeOf(low), literal(1))], WORD), "rangeEnd");
  return byKind(value, (one, kind) =>
    and(comparison(">=", low, one, kind, readsFloats), comparison("<=", high, one, kind, readsFloats)),
  );
}

function mayHoldOperators(pattern: Cel): boolean {
  const parts = pattern.name === "+" ? pattern.args : [pattern];
  return parts.some((part) => (part.op === "literal" ? /[|&<>!\s]/.test(String(part.value)) : part.shape.kinds & TEXT));
}

/** Whether a value that is no list matches a leaf of a pattern. */
export function matchesScalar(written: Cel, subject: Cel, readsFloats: boolean): Cel {
  return byKind(written, (pattern, patternKind) => {
    if (pattern.value !== undefined) noteCompared(subject, pattern.value);
    return byKind(subject, (value, kind) => {
      const fixed = pattern.value;
      if (fixed !== undefined && value.op === "literal")
        return literal(compileScalarPattern(fixed)(value.value ?? null, readsFloats));
      if (typeof fixed === "string") return fixedText(fixed, value, kind, readsFloats);
      if (patternKind === NIL) return or(...["", 0, false].map((zero) => equal(value, literal(zero))));
      if (patternKind === BOOL) return equal(value, pattern);
      if (patternKind & NUMBER || isNumber(fixed)) {
        if (kind !== STRING) return kind & NUMBER ? equal(value, pattern) : FALSE;
        return and(
          method(value, "matches", [literal("^[-+]?\\d+(\\.\\d+)?$")]),
          compareNumbers("==", numeralValue(value), pattern),
        );
      }
      if (patternKind !== STRING || mayHoldOperators(pattern))
        decline(
          "a variable in this pattern may hold operators or a structure, which CEL cannot interpret at run time",
          "compare the two values in a deny condition",
        );
      return or(
        equal(value, pattern),
        choose(
          isRange(pattern),
          inRange(pattern, value, readsFloats),
          comparison("==", pattern, value, kind, readsFloats),
        ),
      );
    });
  });
}
