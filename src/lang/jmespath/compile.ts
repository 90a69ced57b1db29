import { intern } from "../../values/intern.ts";
import {
  field,
  isArray,
  isNumber,
  isObject,
  type Json,
  jsonEquals,
  type MutableJsonObject,
  setField,
} from "../../values/json.ts";
import { didYouMean } from "../../values/suggest.ts";
import { LimitExceeded, MAX_LIST_LENGTH } from "../host.ts";
import { checkLength, spendOn } from "../size.ts";
import { JmespathError, JmespathSyntaxError, MissingKeyError } from "./errors.ts";
import { type Argument, compileParameter, type Environment, FunctionError, type FunctionTable } from "./function.ts";
import { FUNCTIONS } from "./functions/index.ts";
import { parseJmespath } from "./parser.ts";
import { type Comparison, type Node, plainPath } from "./syntax.ts";

export interface CompileOptions {
  /** Top-level names come from `Environment.variable` rather than from the input, so each can load when first read. */
  readonly overVariables?: boolean;
  /** Allows `$name`, read from `Environment.variable`. */
  readonly bindings?: boolean;
  /** Added to Kyverno's, or in their place. */
  readonly functions?: FunctionTable;
}

export interface Expression {
  readonly syntax: Node;
  /** Throws JmespathError; MissingKeyError where the result is a key that does not exist. */
  evaluate(input: Json, environment: Environment): Json;
  /** As `evaluate`, with undefined for a missing key. */
  find(input: Json, environment: Environment): Json | undefined;
}

/** Undefined means a missing key: far cheaper than an exception, and most operators absorb it. */
type Run = (input: Json, environment: Environment) => Json | undefined;

/** The key behind the latest undefined. Evaluation is synchronous, so it is read before it can change. */
let missingKey = "";

/** Throws JmespathSyntaxError. */
export function compileJmespath(source: string, options: CompileOptions = {}): Expression {
  const syntax = parseJmespath(source);
  const find = compile(syntax, options);
  return {
    syntax,
    find,
    evaluate(input, environment) {
      const value = find(input, environment);
      if (value === undefined) throw new MissingKeyError(missingKey);
      return value;
    },
  };
}

function isTruthy(value: Json | undefined, { host }: Environment): boolean {
  if (typeof value !== "object") return value !== false && value !== "" && value !== undefined;
  if (value === null || isArray(value)) return value !== null && value.length > 0;
  const { length } = Object.keys(value);
  host.spend(length);
  return length > 0;
}

function compile(node: Node, options: CompileOptions): Run {
  const path = plainPath(node);
  if (path) return compilePath(path, options);
  // What follows a dot, a pipe or a projection reads the value before it, not the variables.
  const inner = { ...options, overVariables: false };
  switch (node.type) {
    case "literal":
      return () => node.value;
    case "binding":
      if (!options.bindings) throw new JmespathSyntaxError("SyntaxError: Unknown char: '$'", 0);
      return (_input, environment) => {
        const value = environment.variable(node.name);
        if (value === undefined) throw new JmespathError(`variable not defined: $${node.name}`);
        return value;
      };
    case "index":
      return (input) => (isArray(input) ? (input.at(node.index) ?? null) : null);
    case "chain": {
      const [left, right] = [compile(node.left, options), compile(node.right, inner)];
      return (input, environment) => {
        const value = left(input, environment);
        return value === undefined ? undefined : right(value, environment);
      };
    }
    case "pipe": {
      const [left, right] = [compile(node.left, options), compile(node.right, inner)];
      return (input, environment) => right(left(input, environment) ?? null, environment) ?? null;
    }
    case "or":
    case "and": {
      const [left, right] = [compile(node.left, options), compile(node.right, options)];
      const isOr = node.type === "or";
      return (input, environment) => {
        const value = left(input, environment) ?? null;
        if (isTruthy(value, environment) === isOr) return value;
        return isOr ? (right(input, environment) ?? null) : right(input, environment);
      };
    }
    case "compare": {
      const [left, right, compare] = [
        compile(node.left, options),
        compile(node.right, options),
        COMPARISONS[node.operator],
      ];
      return (input, environment) =>
        compare(left(input, environment) ?? null, right(input, environment) ?? null, environment);
    }
    case "not": {
      const operand = compile(node.operand, options);
      return (input, environment) => !isTruthy(operand(input, environment), environment);
    }
    case "flatten":
    case "values":
    case "slice": {
      const operand = compile(node.operand, options);
      const reshape = node.type === "slice" ? slicer(node.bounds) : node.type === "flatten" ? flatten : valuesOf;
      return (input, environment) => reshape(operand(input, environment));
    }
    case "project":
      return compileProjection(
        compile(node.over, options),
        node.filter && compile(node.filter, inner),
        compile(node.each, inner),
      );
    case "list": {
      const items = node.items.map((item) => compile(item, options));
      return (input, environment) =>
        input === null && !options.overVariables ? null : items.map((item) => item(input, environment) ?? null);
    }
    case "hash": {
      const entries = node.entries.map(([key, value]) => [key, compile(value, options)] as const);
      return (input, environment) => {
        if (input === null && !options.overVariables) return null;
        const hash: MutableJsonObject = {};
        for (const [key, value] of entries) setField(hash, key, value(input, environment) ?? null);
        return hash;
      };
    }
    case "call":
      return compileCall(node, options);
    default:
      throw new JmespathSyntaxError("SyntaxError: & is only valid before a function's argument", 0);
  }
}

function compilePath(written: readonly string[], { overVariables }: CompileOptions): Run {
  const path = written.map(intern);
  const mayBeInherited = path.some((key) => key in Object.prototype);
  const follow = (start: Json | undefined, from: number): Json | undefined => {
    let value = start;
    for (let at = from; at < path.length; at++) {
      if (!isObject(value)) return null;
      const key = path[at] ?? "";
      value = mayBeInherited ? field(value, key) : value[key];
      if (value === undefined) {
        missingKey = key;
        return undefined;
      }
    }
    return value;
  };
  const [name] = path;
  if (!overVariables || name === undefined) return (input) => follow(input, 0);
  return (_input, environment) => {
    const value = environment.variable(name);
    if (value !== undefined) return follow(value, 1);
    missingKey = name;
    return undefined;
  };
}

type Compare = (left: Json, right: Json, environment: Environment) => Json;

function equal(left: Json, right: Json, { host }: Environment): boolean {
  if (typeof left === "object" && typeof right === "object" && left !== right) spendOn(left, host);
  return jsonEquals(left, right);
}

const COMPARISONS: Readonly<Record<Comparison, Compare>> = {
  "==": equal,
  "!=": (left, right, environment) => !equal(left, right, environment),
  "<": (left, right) => (isNumber(left) && isNumber(right) ? left < right : null),
  "<=": (left, right) => (isNumber(left) && isNumber(right) ? left <= right : null),
  ">": (left, right) => (isNumber(left) && isNumber(right) ? left > right : null),
  ">=": (left, right) => (isNumber(left) && isNumber(right) ? left >= right : null),
};

function flatten(value: Json | undefined): Json {
  if (!isArray(value)) return null;
  const flat: Json[] = [];
  for (const item of value) {
    if (!isArray(item)) flat.push(item);
    else for (const nested of item) flat.push(nested);
    if (flat.length > MAX_LIST_LENGTH) throw new LimitExceeded(`a list grew past ${MAX_LIST_LENGTH} elements`);
  }
  return flat;
}

function valuesOf(value: Json | undefined): Json {
  return isObject(value)
    ? Object.keys(value)
        .sort()
        .map((key) => field(value, key) ?? null)
    : null;
}

function slicer([start, stop, step = 1]: readonly (number | undefined)[]): (value: Json | undefined) => Json {
  return (value) => {
    if (!isArray(value)) return null;
    const [lowest, highest] = step > 0 ? [0, value.length] : [-1, value.length - 1];
    const clamp = (bound: number): number =>
      Math.min(Math.max(bound < 0 ? bound + value.length : bound, lowest), highest);
    const end = stop === undefined ? (step > 0 ? highest : lowest) : clamp(stop);
    const taken: Json[] = [];
    for (
      let at = start === undefined ? (step > 0 ? lowest : highest) : clamp(start);
      step > 0 ? at < end : at > end;
      at += step
    ) {
      taken.push(value[at] ?? null);
    }
    return taken;
  };
}

function compileProjection(over: Run, filter: Run | undefined, each: Run): Run {
  return (input, environment) => {
    const list = over(input, environment);
    if (!isArray(list)) return null;
    environment.host.spend(list.length);
    const projected: Json[] = [];
    for (const item of list) {
      if (filter && !isTruthy(filter(item, environment), environment)) continue;
      const value = each(item, environment);
      if (value !== null && value !== undefined) projected.push(value);
    }
    return projected;
  };
}

function compileCall({ name, args, offset }: Node & { type: "call" }, options: CompileOptions): Run {
  const table = options.functions && Object.hasOwn(options.functions, name) ? options.functions : FUNCTIONS;
  const definition = Object.hasOwn(table, name) ? table[name] : undefined;
  if (!definition)
    throw new JmespathSyntaxError(`unknown function: ${name}`, offset, didYouMean(name, Object.keys(FUNCTIONS)));
  const { parameters, variadic, call } = definition;
  if (variadic ? args.length < parameters.length : args.length !== parameters.length) {
    throw new JmespathSyntaxError(
      "incorrect number of args",
      offset,
      `the signature is ${name}(${parameters.join(", ")})`,
    );
  }
  const readers = args.map((arg, index): ((input: Json, environment: Environment) => Argument) => {
    const check = compileParameter(parameters[index] ?? parameters.at(-1) ?? "any");
    if (arg.type !== "reference") {
      const run = compile(arg, options);
      return (input, environment) => check(run(input, environment) ?? null);
    }
    const run = compile(arg.operand, { ...options, overVariables: false });
    return (_input, environment) => check((item) => run(item, environment) ?? null);
  });
  return (input, environment) => {
    const values = readers.map((read) => read(input, environment));
    environment.host.spend(values.reduce<number>((steps, value) => steps + costOf(value), 1));
    try {
      const result = call(values, environment);
      if (typeof result === "string") checkLength(result.length);
      return result;
    } catch (error) {
      throw error instanceof FunctionError ? new JmespathError(`JMESPath function '${name}': ${error.message}`) : error;
    }
  };
}

function costOf(value: Argument): number {
  return typeof value === "string"
    ? value.length >> 4
    : isArray(value)
      ? value.length
      : isObject(value)
        ? Object.keys(value).length
        : 0;
}
