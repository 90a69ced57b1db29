import type { Budget } from "../../../lang/host.ts";
import type { FieldPath } from "../../../values/field-path.ts";
import { goFormat, goTypeName } from "../../../values/go-format.ts";
import { intern } from "../../../values/intern.ts";
import { field, isArray, isObject, type Json, type JsonArray, type JsonObject } from "../../../values/json.ts";
import { hasWildcard, matchesWildcard } from "../../../values/wildcard.ts";
import { type Anchor, holdsAnchor, parseKey } from "../anchors.ts";
import { compileScalarPattern, type ScalarTest } from "./scalar.ts";

export interface Mismatch {
  /** `skip` means that a conditional anchor did not hold, so the pattern does not apply. */
  readonly kind: "fail" | "forbidden" | "skip";
  readonly path: FieldPath;
  /** Built only when shown. */
  readonly text: () => string;
  /** Set when an anchor's key was nowhere in the resource: Kyverno then reports an error, without a path. */
  readonly isInconclusive?: boolean;
  /** A skip for a global anchor, which no anchor beside it outweighs. In Kyverno a list or a condition above it hides that. */
  readonly isGlobal?: boolean;
}

/** For `readsFloats`, see `ScalarTest`. */
export type PatternTest = (value: Json, budget: Budget, readsFloats?: boolean) => Mismatch | undefined;

/** One match in progress. */
interface Walk {
  /** How many of `STEPS_TAKEN` lead here. */
  depth: number;
  readonly readsFloats: boolean;
  /** For each conditional or existence anchor met, whether its key has been seen. */
  anchorsSeen: Map<string, boolean> | undefined;
  /** Work done, which is paid for at the end. */
  steps: number;
}

type Check = (value: Json, walk: Walk) => Mismatch | undefined;

/** The path to the value in hand. One match ends before the next begins, so all share it. */
const STEPS_TAKEN: (string | number)[] = [""];

const STEPS_PER_MISMATCH = 2;
const STEPS_PER_WILDCARD_KEY = 4;
const CHECKED_FIRST: readonly Anchor[] = ["condition", "existence", "equality", "negation"];

/** `/spec/containers/0/`, as messages show it. */
export function slashPath(path: FieldPath): string {
  let text = "/";
  for (const step of path) text += `${step}/`;
  return text;
}

function mismatch(kind: Mismatch["kind"], walk: Walk, text: (path: string) => string): Mismatch {
  walk.steps += STEPS_PER_MISMATCH;
  const path = STEPS_TAKEN.slice(0, walk.depth);
  return { kind, path, text: () => text(slashPath(path)) };
}

function skippedFor(reasons: readonly Mismatch[], walk: Walk): Mismatch {
  return mismatch("skip", walk, () => reasons.map((reason) => reason.text()).join("; "));
}

export function compilePattern(pattern: Json): PatternTest {
  const check = compileNode(pattern, []);
  return (value, budget, readsFloats = false) => {
    const walk: Walk = { depth: 0, readsFloats, anchorsSeen: undefined, steps: 1 };
    const found = check(value, walk);
    budget.spend(walk.steps);
    const isInconclusive = found?.kind === "fail" && walk.anchorsSeen && [...walk.anchorsSeen.values()].includes(false);
    return found && isInconclusive ? { ...found, isInconclusive } : found;
  };
}

function compileNode(pattern: Json, keys: readonly string[]): Check {
  if (isObject(pattern)) return compileMap(pattern, keys);
  if (isArray(pattern)) return compileList(pattern);
  const matches = compileScalarPattern(pattern);
  return (value, walk) => {
    walk.steps += isArray(value) ? value.length : typeof value === "string" ? value.length >> 6 : 0;
    const holds = isArray(value) ? allMatch(value, matches, walk) : matches(value, walk.readsFloats);
    return holds ? undefined : wrongValue(value, pattern, walk);
  };
}

// A closure within a check would cost each call an allocation, so the texts of mismatches are made out here.

function allMatch(values: JsonArray, matches: ScalarTest, { readsFloats }: Walk): boolean {
  return values.every((item) => matches(item, readsFloats));
}

function wrongValue(value: Json, pattern: Json, walk: Walk): Mismatch {
  return mismatch(
    "fail",
    walk,
    (path) => `resource value '${goFormat(value)}' does not match '${goFormat(pattern)}' at path ${path}`,
  );
}

function notAMap(value: Json, walk: Walk): Mismatch {
  return mismatch(
    "fail",
    walk,
    (path) =>
      `pattern and resource have different structures. Path: ${path}. Expected map[string]interface {}, found ${goTypeName(value)}`,
  );
}

function tooShort(length: number, wanted: number, walk: Walk): Mismatch {
  return mismatch(
    "fail",
    walk,
    () =>
      `validate Array failed, array length mismatch, resource Array len is ${length} and pattern Array len is ${wanted}`,
  );
}

function compileList(pattern: JsonArray): Check {
  const [first] = pattern;
  const isPositional = isArray(first);
  const checks = (isPositional ? pattern : pattern.slice(0, 1)).map((item) => compileNode(item, []));
  const [check] = checks;
  return (value, walk) => {
    if (!isArray(value))
      return mismatch(
        "fail",
        walk,
        (path) => `validation rule failed at path ${path}, resource does not satisfy the expected overlay pattern`,
      );
    if (!check) return mismatch("fail", walk, () => "pattern Array empty");
    if (typeof first !== "object" || first === null) return check(value, walk);
    // A map describes every element. Lists within a list are matched by position.
    const count = isPositional ? checks.length : value.length;
    if (value.length < count) return tooShort(value.length, count, walk);
    let skips: Mismatch[] | undefined;
    for (let index = 0; index < count; index++) {
      const found = descend(isPositional ? (checks[index] ?? check) : check, index, value[index] ?? null, walk);
      if (!found) continue;
      if (found.kind !== "skip") return found;
      skips ??= [];
      skips.push(found);
    }
    return skips?.length === count ? skippedFor(skips, walk) : undefined;
  };
}

function descend(check: Check, step: string | number, value: Json, walk: Walk): Mismatch | undefined {
  walk.steps++;
  STEPS_TAKEN[walk.depth++] = step;
  const found = check(value, walk);
  walk.depth--;
  return found;
}

interface Member {
  readonly written: string;
  readonly anchor: Anchor | undefined;
  /** The key in the resource, or a pattern of keys. */
  readonly key: string;
  /** Whether it holds wherever its key is absent, which spares the call. */
  readonly isOptional: boolean;
  readonly isAnchored: boolean;
  /** Whether every object has the key, as with `constructor`, so that a plain read will not do. */
  readonly isInherited: boolean;
  readonly check: KeyCheck;
  /** Set where `check` only applies this to the key's value, which spares another call. */
  readonly below: Check | undefined;
}

function compileMembers(pattern: JsonObject, keys: readonly string[]): Member[] {
  const allowsWildcards = keys.at(-2) === "metadata" && (keys.at(-1) === "labels" || keys.at(-1) === "annotations");
  return Object.keys(pattern)
    .sort()
    .map((written) => {
      const { anchor, key } = parseKey(written);
      const value = pattern[written] ?? null;
      const inner =
        anchor === "existence"
          ? compileExistence(value)
          : anchor === "negation"
            ? forbid
            : compileNode(value, [...keys, key]);
      const { check, below } = compileMember(anchor, value, inner);
      const isWild = allowsWildcards && hasWildcard(key);
      return {
        written,
        anchor,
        key: intern(anchor === "add" ? written : key),
        isOptional: !isWild && anchor !== undefined && anchor !== "condition" && anchor !== "add",
        isAnchored: anchor === "global" || holdsAnchor(value, [...CHECKED_FIRST, "global"]),
        isInherited: (anchor === "add" ? written : key) in Object.prototype,
        check: isWild ? everyMatchingKey(anchor, check) : check,
        below: isWild ? undefined : below,
      };
    });
}

function compileMap(pattern: JsonObject, keys: readonly string[]): Check {
  const members = compileMembers(pattern, keys);
  // The order is Kyverno's, since it decides which of several faults a message names. Conditions sort first.
  const first = members.filter(({ anchor }) => anchor && CHECKED_FIRST.includes(anchor));
  const plain = members.filter((member) => !first.includes(member));
  const ordered = [
    ...first,
    ...plain.filter(({ isAnchored }) => isAnchored).reverse(),
    ...plain.filter(({ isAnchored }) => !isAnchored),
  ];
  const watched = first.filter(
    ({ anchor, key }) => (anchor === "condition" || anchor === "existence") && !hasWildcard(key),
  );

  return (value, walk) => {
    if (!isObject(value)) return notAMap(value, walk);
    if (watched.length > 0) noteAnchors(watched, value, walk);
    let skips: Mismatch[] | undefined;
    let isUnmet = false;
    let checked = 0;
    while (checked < ordered.length) {
      const next = ordered[checked++] as Member;
      const { key, below } = next;
      const member = next.isInherited ? field(value, key) : value[key];
      let found: Mismatch | undefined;
      if (member !== undefined || !next.isOptional)
        found = below ? descend(below, key, member ?? null, walk) : next.check(member, key, walk, value);
      if (!found && !skips) continue;
      if (found?.kind === "skip" && checked <= first.length && (!found.isGlobal || isUnmet)) {
        skips = [...(skips ?? []), found];
        isUnmet ||= next.anchor === "condition";
      } else if (found && !isUnmet) return found;
      // A condition deeper within an optional key skips this map only if no other anchor here applied.
      if (skips && checked === first.length && (isUnmet || skips.length === checked)) return skippedFor(skips, walk);
    }
    return undefined;
  };
}

function noteAnchors(watched: readonly Member[], map: JsonObject, walk: Walk): void {
  walk.anchorsSeen ??= new Map();
  for (const { written, key } of watched)
    walk.anchorsSeen.set(written, walk.anchorsSeen.get(written) || Object.hasOwn(map, key));
}

/** `member` is the value of `key` in `map`, if it has one. */
type KeyCheck = (member: Json | undefined, key: string, walk: Walk, map: JsonObject) => Mismatch | undefined;

/** Kyverno tries one matching key, at random. Here a requirement holds for each, and a condition for any. */
function everyMatchingKey(anchor: Anchor | undefined, at: KeyCheck): KeyCheck {
  return (_member, pattern, walk, map) => {
    const all = Object.keys(map);
    walk.steps += all.length * STEPS_PER_WILDCARD_KEY;
    const keys = all.filter((key) => matchesWildcard(pattern, key)).sort();
    const found = (keys.length > 0 ? keys : [pattern]).map((key) => at(field(map, key), key, walk, map));
    return (anchor === "condition" || anchor === "global") && found.includes(undefined)
      ? undefined
      : found.find(Boolean);
  };
}

function compileMember(anchor: Anchor | undefined, pattern: Json, inner: Check): Pick<Member, "check" | "below"> {
  switch (anchor) {
    case "equality":
    case "existence":
    case "negation":
      return {
        below: inner,
        check: (member, key, walk) => (member === undefined ? undefined : descend(inner, key, member, walk)),
      };
    case "condition":
    case "global":
      return { below: undefined, check: compileCondition(anchor === "global", inner) };
    default:
      if (pattern === "*") return { below: undefined, check: requireValue };
      return { below: inner, check: (member, key, walk) => descend(inner, key, member ?? null, walk) };
  }
}

function compileCondition(isGlobal: boolean, inner: Check): KeyCheck {
  return (member, key, walk) => {
    if (member === undefined) return isGlobal ? undefined : descend(lacksKey, key, null, walk);
    const found = descend(inner, key, member, walk);
    return (
      found && {
        kind: "skip",
        isGlobal,
        path: found.path,
        text: () => `${isGlobal ? "global" : "conditional"} anchor mismatch: ${found.text()}`,
      }
    );
  };
}

const requireValue: KeyCheck = (member, key, walk) =>
  member === undefined || member === null ? mismatch("fail", walk, (path) => `${path}/${key} not found`) : undefined;

const forbid: Check = (_value, walk) =>
  mismatch("forbidden", walk, (path) => `negation anchor matched in resource: ${path} is not allowed`);

const lacksKey: Check = (_value, walk) =>
  mismatch("skip", walk, () => "conditional anchor mismatch: conditional anchor key doesn't exist in the resource");

/** Each item of the pattern must match at least one element. */
function compileExistence(pattern: Json): Check {
  const checks = (isArray(pattern) ? pattern : [pattern]).map((item) => compileNode(item, []));
  return (value, walk) => {
    if (!isArray(value))
      return mismatch(
        "fail",
        walk,
        () =>
          `invalid resource type ${goTypeName(value)}: Existence ^ () anchor can be used only on list/array type resource`,
      );
    const exists = checks.every((check) => value.some((item, index) => !descend(check, index, item, walk)));
    return exists ? undefined : mismatch("fail", walk, (path) => `existence anchor validation failed at path ${path}`);
  };
}
