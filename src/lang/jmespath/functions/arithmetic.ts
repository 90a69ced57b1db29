import { formatDuration, parseDuration } from "../../../values/duration.ts";
import { isNumber, type Json } from "../../../values/json.ts";
import { formatQuantity, NANOS_PER_UNIT, parseQuantity, type Quantity } from "../../../values/quantity.ts";
import { define, FunctionError, type FunctionTable } from "../function.ts";

/** A quantity or a duration, in billionths. */
interface Measure {
  readonly nanos: bigint;
  readonly format: Quantity["format"] | "Duration";
  /** The size of the last digit written, to which a quotient is cut. */
  readonly precision: bigint;
}

function operand(value: Json): number | Measure {
  if (isNumber(value)) return Number(value);
  if (typeof value !== "string") throw new FunctionError("invalid operand");
  // A quantity comes first, so `5m` is five thousandths and not five minutes.
  const quantity = parseQuantity(value);
  if (quantity) {
    const decimals = (/\.(\d+)/.exec(value)?.[1]?.length ?? 0) + 3 * ("mun".indexOf(value.slice(-1)) + 1);
    const whole = /[kKMGTPE]/.test(value) && quantity.nanos % NANOS_PER_UNIT === 0n;
    const precision = whole ? NANOS_PER_UNIT : 10n ** BigInt(Math.max(9 - decimals, 0));
    return { nanos: quantity.nanos, format: quantity.format, precision };
  }
  const nanos = parseDuration(value);
  if (nanos === undefined) throw new FunctionError("invalid operand");
  return { nanos, format: "Duration", precision: 1n };
}

function nanosOf(value: number): bigint {
  return parseQuantity(String(finite(value)))?.nanos ?? 0n;
}

function finite(value: number): number {
  if (!Number.isFinite(value)) throw new FunctionError("the result is too large");
  return value;
}

function show({ format }: Measure, nanos: bigint): string {
  return format === "Duration" ? formatDuration(nanos) : formatQuantity({ nanos, format });
}

/** Two operands in one unit. A plain number beside a duration counts seconds. */
function inOneUnit(left: number | Measure, right: number | Measure): [unit: Measure, left: bigint, right: bigint] {
  const measures = [left, right].filter((side) => typeof side !== "number");
  const unit = measures.find(({ nanos }) => nanos !== 0n) ?? measures[0];
  if (!unit || measures.some(({ format }) => (format === "Duration") !== (unit.format === "Duration"))) {
    throw new FunctionError("Types mismatch");
  }
  return [
    unit,
    typeof left === "number" ? nanosOf(left) : left.nanos,
    typeof right === "number" ? nanosOf(right) : right.nanos,
  ];
}

function add(a: Json, b: Json, sign: 1 | -1): Json {
  const [left, right] = [operand(a), operand(b)];
  if (typeof left === "number" && typeof right === "number") return finite(left + sign * right);
  const [unit, x, y] = inOneUnit(left, right);
  return show(unit, x + BigInt(sign) * y);
}

function multiply(a: Json, b: Json): Json {
  const [left, right] = [operand(a), operand(b)];
  if (typeof left === "number" && typeof right === "number") return finite(left * right);
  if (typeof left !== "number" && typeof right !== "number") throw new FunctionError("Types mismatch");
  const [unit, x, y] = inOneUnit(left, right);
  return show(unit, (x * y) / NANOS_PER_UNIT);
}

function nonZero<T extends number | bigint>(divisor: T): T {
  if (Number(divisor) === 0) throw new FunctionError("Zero divisor passed");
  return divisor;
}

function divide(a: Json, b: Json): Json {
  const [left, right] = [operand(a), operand(b)];
  if (typeof left === "number") {
    if (typeof right !== "number") throw new FunctionError("Types mismatch");
    return finite(left / nonZero(right));
  }
  const [, x, y] = inOneUnit(left, right);
  if (typeof right !== "number") return finite(Number(`${x}e-9`) / Number(`${nonZero(y)}e-9`));
  let { precision } = left;
  while (y % precision !== 0n) precision /= 10n;
  return show(left, ((x * NANOS_PER_UNIT) / nonZero(y) / precision) * precision);
}

function modulo(a: Json, b: Json): Json {
  const [left, right] = [operand(a), operand(b)];
  if (typeof left === "number" && typeof right === "number") {
    if (!Number.isInteger(left) || !Number.isInteger(right))
      throw new FunctionError("Non-integer argument(s) passed for modulo");
    return left % nonZero(right);
  }
  if (typeof left === "number" || typeof right === "number") throw new FunctionError("Types mismatch");
  const [unit, x, y] = inOneUnit(left, right);
  if (unit.format !== "Duration" && (x % NANOS_PER_UNIT !== 0n || y % NANOS_PER_UNIT !== 0n)) {
    throw new FunctionError("Non-integer argument(s) passed for modulo");
  }
  return show(unit, x % nonZero(y));
}

export const ARITHMETIC_FUNCTIONS: FunctionTable = {
  add: define(["any", "any"], "any", ([a, b]) => add(a, b, 1)),
  subtract: define(["any", "any"], "any", ([a, b]) => add(a, b, -1)),
  multiply: define(["any", "any"], "any", ([a, b]) => multiply(a, b)),
  divide: define(["any", "any"], "any", ([a, b]) => divide(a, b)),
  modulo: define(["any", "any"], "any", ([a, b]) => modulo(a, b)),
  sum: define(["array"], "any", ([list]) => {
    if (list.length === 0) throw new FunctionError("at least one element in the array is required");
    return list.reduce((total, item) => add(total, item, 1));
  }),
  round: define(["number", "number"], "number", ([value, places]) => {
    if (!Number.isInteger(places) || places < 0)
      throw new FunctionError("the number of places must be a whole number, zero or more");
    return finite((Math.sign(value) * Math.round(Math.abs(value) * 10 ** places)) / 10 ** places);
  }),
};
