import { memoize } from "../../../values/bounded-cache.ts";
import { parseDuration } from "../../../values/duration.ts";
import { isNumber, type Json, jsonEquals } from "../../../values/json.ts";
import { compareQuantities, parseQuantity } from "../../../values/quantity.ts";
import { compileWildcard } from "../../../values/wildcard.ts";

/** Kyverno keeps a resource's whole numbers as integers, but holds every number as a float in the element of a loop. */
export type ScalarTest = (value: Json, readsFloats?: boolean) => boolean;

const BOUND = /([-+]?\d+(?:\.\d+)?[A-Za-z]*)/.source;
export const RANGE = new RegExp(`^${BOUND}-${BOUND}$`);
export const OUTSIDE_RANGE = new RegExp(`^${BOUND}!-${BOUND}$`);

const ACCEPTS: Readonly<Record<string, (order: number) => boolean>> = {
  "": (order) => order === 0,
  "!": (order) => order !== 0,
  ">": (order) => order > 0,
  ">=": (order) => order >= 0,
  "<": (order) => order < 0,
  "<=": (order) => order <= 0,
};

/** A leaf of a pattern. */
export function compileScalarPattern(pattern: Json): ScalarTest {
  if (typeof pattern === "string") return compileStringPattern(pattern);
  if (pattern === null) return (value) => value === null || value === "" || value === 0 || value === false;
  if (!isNumber(pattern)) return (value) => value === pattern;
  return (value) =>
    typeof value === "string"
      ? /^[+-]?\d+(?:\.\d+)?$/.test(value) && Number(value) === Number(pattern)
      : jsonEquals(value, pattern);
}

const compileStringPattern = memoize((pattern): ScalarTest => {
  const alternatives = pattern
    .split("|")
    .map((alternative) => alternative.split("&").map((term) => compileTerm(term.trim())));
  const tests = alternatives.map(
    ([only, ...more]): ScalarTest =>
      only && more.length === 0
        ? only
        : (value, readsFloats) =>
            only?.(value, readsFloats) === true && more.every((holds) => holds(value, readsFloats)),
  );
  const anyHolds: ScalarTest = (value, readsFloats) => {
    for (const holds of tests) if (holds(value, readsFloats)) return true;
    return value === pattern;
  };
  const [ifTrue, ifFalse] = [anyHolds(true), anyHolds(false)];
  return (value, readsFloats) => (value === true ? ifTrue : value === false ? ifFalse : anyHolds(value, readsFloats));
});

export function compileTerm(term: string): ScalarTest {
  const [, low, high] = RANGE.exec(term) ?? OUTSIDE_RANGE.exec(term) ?? [];
  if (low === undefined || high === undefined) {
    const operator = (term.length > 1 && /^(?:[<>]=?|!)/.exec(term)?.[0]) || "";
    return compileComparison(operator, term.slice(operator.length).trim());
  }
  const isInside = RANGE.test(term);
  const [first, second] = [
    compileComparison(isInside ? ">=" : "<", low),
    compileComparison(isInside ? "<=" : ">", high),
  ];
  return isInside
    ? (value, readsFloats) => first(value, readsFloats) && second(value, readsFloats)
    : (value, readsFloats) => first(value, readsFloats) || second(value, readsFloats);
}

function isFloat(value: Json, readsFloats = false): value is number {
  return typeof value === "number" && (readsFloats || !Number.isInteger(value));
}

/** The text in which Kyverno matches a float against a wildcard: `1.5E+00`. */
function exponentText(value: number): string {
  return value
    .toExponential()
    .replace(/e([+-])(\d+)/, (_, sign: string, digits: string) => `E${sign}${digits.padStart(2, "0")}`);
}

/** As durations if both sides are, else as quantities, else as text with wildcards. An absent value counts as zero. */
function compileComparison(operator: string, operand: string): ScalarTest {
  const matches = compileWildcard(operand);
  const asText: ScalarTest = (value, readsFloats) => {
    if (typeof value === "object") return false;
    const isMatch = matches(isFloat(value, readsFloats) ? exponentText(value) : String(value));
    // Kyverno reads only the float's text, so its `!22*` would let 22 in.
    return operator === "" ? isMatch : operator === "!" && !isMatch && !matches(String(value));
  };
  const [duration, quantity, accepts] = [parseDuration(operand), parseQuantity(operand), ACCEPTS[operator]];
  if (!accepts || (duration === undefined && !quantity)) return asText;
  const whole = /^\d{1,15}$/.test(operand) ? Number(operand) : undefined;
  return (value, readsFloats) => {
    if (whole !== undefined && Number.isSafeInteger(value)) return accepts(Number(value) - whole);
    const text = value === null ? "0" : typeof value === "string" || isNumber(value) ? String(value) : "";
    const nanos = duration === undefined || isFloat(value, readsFloats) ? undefined : parseDuration(text);
    if (nanos !== undefined && duration !== undefined) return accepts(Number(nanos - duration));
    const amount = quantity && parseQuantity(text);
    return amount && quantity ? accepts(compareQuantities(amount, quantity)) : asText(value, readsFloats);
  };
}
