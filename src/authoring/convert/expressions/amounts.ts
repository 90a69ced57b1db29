import { parseDuration } from "../../../values/duration.ts";
import { parseQuantity } from "../../../values/quantity.ts";
import { ANY, BOOL, FLOAT, INT } from "../cel/shape.ts";
import {
  and,
  arg,
  type Cel,
  call,
  choose,
  compare,
  concat,
  equal,
  FALSE,
  labelled,
  literal,
  method,
  not,
  type Order,
  or,
  textIn,
} from "../cel/tree.ts";

const DURATION = "^[-+]?((\\d+\\.?\\d*|\\.\\d+)(ns|us|\\x{b5}s|\\x{3bc}s|ms|s|m|h))+$";
const NUMERAL = "^[-+]?(\\d+\\.?\\d*|\\.\\d+)([eE][-+]?\\d+)?$";

/** A way to compare two values, and the condition on which it is the one to use. */
export interface Reading {
  readonly applies: Cel;
  readonly holds: Cel;
}

export function firstReading(readings: readonly Reading[], otherwise: Cel = FALSE): Cel {
  return readings.reduceRight((rest, { applies, holds }) => choose(applies, holds, rest), otherwise);
}

/** A bare `0` is a duration to a pattern, and not to a condition. */
export function isDuration(text: Cel, withZero: boolean): Cel {
  const known = textIn(text);
  if (known !== undefined) return literal(parseDuration(known) !== undefined && (withZero || known !== "0"));
  if (text.name === "elapsed") return literal(true);
  const zero = withZero ? equal(text, literal("0")) : FALSE;
  return text.name === "string"
    ? zero
    : or(method(text, "matches", [labelled(literal(DURATION), "durationPattern")]), zero);
}

export function isNumeral(text: Cel): Cel {
  return method(text, "matches", [labelled(literal(NUMERAL), "numberPattern")]);
}

export function numeralValue(text: Cel): Cel {
  const known = textIn(text);
  return known === undefined ? call("double", [text], FLOAT) : literal(Number(known) || 0);
}

export function duration(text: Cel): Cel {
  return text.name === "elapsed" ? arg(text, 0) : call("duration", [text], FLOAT);
}

export function seconds(number: Cel): Cel {
  if (typeof number.value === "number") return duration(literal(`${Math.trunc(number.value)}s`));
  return duration(
    concat("text", [
      call("string", [number.shape.kinds === INT ? number : call("int", [number], INT)], ANY),
      literal("s"),
    ]),
  );
}

/** CEL's checker compares a double only with a double. */
export function compareNumbers(order: Order, left: Cel, right: Cel): Cel {
  const isTyped = (side: Cel): boolean => side.op === "call" && side.name === "double";
  const [a = left, b = right] = [left, right].map((side) =>
    isTyped(side) && !(isTyped(left) && isTyped(right)) ? call("dyn", [side], FLOAT) : side,
  );
  return compare(order, a, b);
}

function isQuantity(text: Cel): Cel {
  const known = textIn(text);
  return known === undefined ? call("isQuantity", [text], BOOL) : literal(parseQuantity(known) !== undefined);
}

/** For the types of CEL that have `compareTo`. */
export function compareBoxed(type: "quantity" | "semver", order: Order, left: Cel, right: Cel): Cel {
  const [a, b] = [call(type, [left], ANY), call(type, [right], ANY)];
  if (order === "==" || order === "!=") return compare(order, method(a, "compareTo", [b], INT), literal(0));
  const strict = method(a, order === ">" || order === "<=" ? "isGreaterThan" : "isLessThan", [b]);
  return order.length === 1 ? strict : not(strict);
}

export function asQuantities(order: Order, left: Cel, right: Cel): Reading {
  return { applies: and(isQuantity(left), isQuantity(right)), holds: compareBoxed("quantity", order, left, right) };
}

export function asDurations(order: Order, left: Cel, right: Cel, withZero: boolean): Reading {
  return {
    applies: and(isDuration(left, withZero), isDuration(right, withZero)),
    holds: compare(order, duration(left), duration(right)),
  };
}
