import { compileRegex, RegexError } from "../../../values/regex.ts";
import { all, asList, byKind, exists, isEmpty, itemVariable, keysOf, loop, mapped, only } from "../cel/loops.ts";
import {
  ANY,
  asStored,
  FLOAT,
  INT,
  itemShape,
  type Kinds,
  LIST,
  MAP,
  NIL,
  NUMBER,
  STRING,
  shapeOf,
  shapeWithin,
  union,
  WORD,
} from "../cel/shape.ts";
import {
  and,
  arg,
  arithmetic,
  type Cel,
  call,
  choose,
  concat,
  equal,
  has,
  is,
  literal,
  map,
  member,
  method,
  NOTHING,
  not,
  noteCompared,
  sizeOf,
  TRUE,
  textIn,
} from "../cel/tree.ts";
import { decline } from "../declined.ts";
import { duration, isNumeral, numeralValue } from "./amounts.ts";
import { comparedText, insertedText, matchesGlob } from "./text.ts";
import type { Trouble } from "./trouble.ts";

interface Translation {
  /** The last stands for any further arguments. */
  readonly takes: readonly Kinds[];
  readonly build: (args: readonly [Cel, Cel, Cel], trouble: Trouble, every: readonly Cel[]) => Cel;
}

const STRINGS = shapeOf(LIST, shapeOf(STRING));
const RFC_3339 = "^\\d{4}-\\d\\d-\\d\\dT\\d\\d:\\d\\d:\\d\\d(\\.\\d+)?(Z|[-+]\\d\\d:\\d\\d)$";

function takes(kinds: readonly Kinds[], build: Translation["build"]): Translation {
  return { takes: kinds, build };
}

/** In the order of their keys. */
export function valuesOf(of: Cel): Cel {
  // `images` is built from a sorted list, which spares going by way of a map.
  if (of.op === "loop" && of.name === "transformMapEntry" && arg(of, 0).name === "sortBy")
    return loop("map", arg(of, 0), of.binds ?? [], TRUE, arg(arg(of, 2), 1));
  return mapped(keysOf(of), (key) => member(of, key));
}

function fixed(of: Cel, what: string): string {
  return textIn(of) ?? decline(`${what} must be written out to be converted`);
}

function fixedRegex(of: Cel): Cel {
  try {
    compileRegex(fixed(of, "a regular expression"));
    return of;
  } catch (error) {
    if (error instanceof RegexError) decline(`the regular expression is not valid: ${error.message}`, "correct it");
    throw error;
  }
}

function replaceAll(pattern: Cel, text: Cel, replacement: Cel, expands: boolean): Cel {
  const { groupCount } = compileRegex(String(fixedRegex(pattern).value));
  const template = fixed(replacement, "a replacement").replace(
    /\\|\$\$|\$\{(\w+)\}|\$(\w+)/g,
    (found, braced?: string, bare?: string) => {
      if (found === "\\") return "\\\\";
      const group = braced ?? bare;
      if (!expands || group === undefined) return expands ? "$" : found;
      return /^\d$/.test(group) && Number(group) <= groupCount
        ? `\\${group}`
        : decline(`the replacement ${found} cannot be converted`, "refer to a group as ${1}");
    },
  );
  return call("regex.replace", [comparedText(text), pattern, literal(template)], STRING);
}

function recased(text: Cel, name: "lowerAscii" | "upperAscii"): Cel {
  const known = textIn(text);
  if (known === undefined) return method(text, name, [], text.shape);
  return literal(name === "lowerAscii" ? known.toLowerCase() : known.toUpperCase());
}

function itemsMustBe(items: Cel, kinds: Kinds, trouble: Trouble): void {
  trouble.fail(exists(items, (item) => not(is(item, kinds))));
}

/** For functions that take numbers or texts, where the items are known to be one or the other. */
function uniform(items: Cel, kinds: Kinds, name: string): Cel {
  if (itemShape(items.shape).kinds & ~kinds & ~NIL)
    decline(`${name}() cannot be converted for items of this type`, "give the kind's CRD with --crd");
  return items;
}

function extreme(name: "min" | "max"): Translation {
  return takes([LIST], ([items], trouble) => {
    itemsMustBe(uniform(items, NUMBER, name), NUMBER, trouble);
    return choose(isEmpty(items), NOTHING, method(items, name, [], NUMBER));
  });
}

function merged(first: Cel, second: Cel): Cel {
  const keys = method(concat("lists", [keysOf(first), keysOf(second)]), "distinct", [], STRINGS);
  const [index, key] = [itemVariable(keys), itemVariable(keys)];
  const value = choose(has(member(second, key)), member(second, key), member(first, key));
  const shape = shapeOf(MAP, asStored(union([first, second].map((each) => shapeWithin(each.shape, MAP, "*")))));
  return loop(
    "transformMapEntry",
    keys,
    [
      { ...index, label: "i" },
      { ...key, label: "key" },
    ],
    TRUE,
    map([{ key, value, when: TRUE }]),
    shape,
  );
}

function timestamp(text: Cel, trouble: Trouble): Cel {
  if (text.op === "call" && text.name === "string" && isTime(arg(text, 0))) return arg(text, 0);
  trouble.fail(not(method(text, "matches", [literal(RFC_3339)])));
  return call("timestamp", [text], FLOAT);
}

function isTime(of: Cel): boolean {
  return of.name === "time.truncate" || (of.name === "+" && isTime(arg(of, 0)));
}

const NOW = call("time.now", [], FLOAT);
const now = takes([], () => call("string", [call("time.truncate", [NOW, duration(literal("1s"))], FLOAT)], STRING));

const FUNCTIONS: Readonly<Record<string, Translation>> = {
  contains: takes([LIST | STRING, ANY], ([within, sought]) => {
    if (sought.value !== undefined) noteCompared(within, sought.value);
    return byKind(within, (one, kind) =>
      kind === LIST
        ? exists(one, (item) => equal(item, sought))
        : and(is(sought, STRING), method(one, "contains", [only(sought, STRING)])),
    );
  }),
  ends_with: takes([STRING, STRING], ([text, suffix]) => method(text, "endsWith", [suffix])),
  join: takes([STRING, LIST], ([glue, parts], trouble) => {
    itemsMustBe(parts, STRING, trouble);
    if (parts.op !== "list") return method(parts, "join", [glue], STRING);
    return concat(
      "text",
      parts.args.flatMap((part, at) => (at > 0 ? [glue, only(part, STRING)] : [only(part, STRING)])),
    );
  }),
  keys: takes([MAP], ([of]) => byKind(of, keysOf)),
  label_match: takes([MAP, MAP], ([wanted, labels]) =>
    all(byKind(wanted, keysOf), (key) =>
      and(has(member(labels, key)), equal(member(labels, key), member(wanted, key))),
    ),
  ),
  length: takes([STRING | LIST | MAP], ([of]) => sizeOf(of)),
  max: extreme("max"),
  merge: takes([MAP], (_args, _trouble, every) => every.reduce(merged)),
  min: extreme("min"),
  not_null: takes([ANY], (_args, _trouble, every) =>
    every.reduceRight((rest, each) => choose(is(each, NIL), rest, each), NOTHING),
  ),
  pattern_match: takes([STRING, STRING | NUMBER], ([pattern, text]) => matchesGlob(pattern, comparedText(text))),
  random: takes([STRING], ([pattern]) => call("random", [fixedRegex(pattern)], STRING)),
  regex_match: takes([STRING, STRING | NUMBER], ([pattern, text]) =>
    method(comparedText(text), "matches", [fixedRegex(pattern)]),
  ),
  regex_replace_all: takes([STRING, STRING | NUMBER, STRING], (args) => replaceAll(...args, true)),
  regex_replace_all_literal: takes([STRING, STRING | NUMBER, STRING], (args) => replaceAll(...args, false)),
  replace_all: takes([STRING, STRING, STRING], ([text, old, replacement]) =>
    method(text, "replace", [old, replacement], STRING),
  ),
  sort: takes([LIST], ([items], trouble) => {
    itemsMustBe(uniform(items, STRING, "sort"), STRING, trouble);
    return method(items, "sort", [], items.shape);
  }),
  split: takes([STRING, STRING], ([text, separator]) => method(text, "split", [separator], STRINGS)),
  starts_with: takes([STRING, STRING], ([text, prefix]) => method(text, "startsWith", [prefix])),
  sum: takes([LIST], ([items], trouble) => {
    trouble.fail(isEmpty(uniform(items, INT, "sum")));
    // CEL has an image's sizes as doubles.
    const isOfImage = itemShape(items.shape).fields.some(({ path }) => path.startsWith("image/"));
    return method(isOfImage ? mapped(items, (each) => call("int", [each], INT)) : items, "sum", [], INT);
  }),
  time_add: takes([STRING, STRING], ([start, length], trouble) => {
    const from = timestamp(start, trouble);
    // CEL would lose the offset of any other time.
    if (!isTime(from) || !/^(\d+[hms])+$/.test(textIn(length) ?? ""))
      decline("time_add() can be converted only for the current time and a fixed duration");
    return call("string", [arithmetic("+", from, duration(length))], STRING);
  }),
  time_now_utc: now,
  time_since: takes([STRING, STRING, STRING], ([layout, start, end], trouble) => {
    if (layout.value !== "" || end.value !== "")
      decline("time_since() can be converted only from an RFC 3339 time until now");
    return call("elapsed", [arithmetic("-", NOW, timestamp(start, trouble))], WORD);
  }),
  time_to_cron: takes([STRING], ([text], trouble) => call("time.toCron", [timestamp(text, trouble)], WORD)),
  to_array: takes([ANY], ([value]) => asList(value, literal([null]))),
  to_lower: takes([STRING], ([text]) => recased(text, "lowerAscii")),
  to_number: takes([ANY], ([value]) =>
    byKind(value, (one, kind) =>
      kind === STRING ? choose(isNumeral(one), numeralValue(one), NOTHING) : kind & NUMBER ? one : NOTHING,
    ),
  ),
  to_string: takes([ANY], ([value]) => insertedText(value)),
  to_upper: takes([STRING], ([text]) => recased(text, "upperAscii")),
  trim_prefix: takes([STRING, STRING], ([text, prefix]) =>
    choose(method(text, "startsWith", [prefix]), method(text, "substring", [sizeOf(prefix)], STRING), text),
  ),
  values: takes([MAP], ([of]) => byKind(of, valuesOf)),
};

/** A call of a JMESPath function. An argument of the wrong type is an error. */
export function callFunction(name: string, args: readonly Cel[], trouble: Trouble): Cel {
  const translation = Object.hasOwn(FUNCTIONS, name) ? FUNCTIONS[name] : undefined;
  if (!translation) decline(`the JMESPath function ${name}() has no exact CEL form`);
  const fitted = args.map((each, at) => {
    const kinds = translation.takes[at] ?? translation.takes.at(-1) ?? ANY;
    trouble.fail(not(is(each, kinds)));
    return kinds === ANY ? each : only(each, kinds);
  });
  const [first = NOTHING, second = NOTHING, third = NOTHING] = fitted;
  return translation.build([first, second, third], trouble, fitted);
}
