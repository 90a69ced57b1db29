import type { Budget } from "../../../lang/host.ts";
import { lazy } from "../../../values/bounded-cache.ts";
import {
  field,
  isArray,
  isObject,
  type Json,
  type JsonArray,
  type JsonObject,
  type MutableJsonObject,
  setField,
  withField,
} from "../../../values/json.ts";
import { type Anchor, holdsAnchor, parseKey } from "../anchors.ts";
import { compilePattern } from "../validate/pattern.ts";

/** A conditional anchor failed: the list element that holds it, or else the whole patch, does not apply. */
const UNMET = Symbol("unmet");
/** A global anchor failed: the whole patch does not apply. */
const UNMET_GLOBALLY = Symbol("unmet globally");

/** Undefined where only conditions were written, so that nothing is left to patch. */
type Resolved = Json | undefined | typeof UNMET | typeof UNMET_GLOBALLY;

const ANCHORS: readonly Anchor[] = ["condition", "global", "add", "equality"];

/** The part of a patch that its anchors have tied to one existing element. */
export const ELEMENT_INDEX = "$index";

/** For trying one item of a patch on one element. */
const STEPS_PER_TRIAL = 4;

type Resolver = (current: Json | undefined, budget: Budget) => Resolved;

/** Decides every anchor against the resource, and gives the plain patch that remains, if any. */
export type AnchoredPatch = (resource: Json, budget: Budget) => Json | undefined;

export function compileAnchors(patch: Json): AnchoredPatch {
  const resolve = compile(patch);
  return (resource, budget) => {
    const resolved = resolve(resource, budget);
    return typeof resolved === "symbol" ? undefined : resolved;
  };
}

function compile(patch: Json): Resolver {
  if (!holdsAnchor(patch, ANCHORS)) return () => patch;
  return isArray(patch) ? compileList(patch) : compileMap(patch as JsonObject);
}

function compileCondition(condition: Json): (value: Json | undefined, budget: Budget) => boolean {
  if (holdsAnchor(condition, ["add"])) return (value) => value !== undefined;
  const test = lazy(() => compilePattern(condition));
  return (value, budget) => value !== undefined && test()(value, budget) === undefined;
}

function compileMap(patch: JsonObject): Resolver {
  const members = Object.entries(patch).map(([written, value]) => ({ value, ...parseKey(written) }));
  const [globals = [], conditions = []] = ["global", "condition"].map((wanted) =>
    members
      .filter(({ anchor }) => anchor === wanted)
      .map(({ key, value }) => ({ key, holds: compileCondition(value) })),
  );
  const edits = members
    .filter(({ anchor, value }) => (anchor !== "condition" && anchor !== "global") || holdsAnchor(value, ["add"]))
    .map(({ anchor, key, value }) => ({ anchor, key, resolve: compile(value) }));
  return (current, budget) => {
    if (!globals.every(({ key, holds }) => holds(field(current, key), budget))) return UNMET_GLOBALLY;
    if (!conditions.every(({ key, holds }) => holds(field(current, key), budget))) return UNMET;
    budget.spend(edits.length);
    const plain: MutableJsonObject = {};
    for (const { anchor, key, resolve } of edits) {
      const existing = field(current, key);
      if (anchor === (existing === undefined ? "equality" : "add")) continue;
      const resolved = resolve(existing, budget);
      if (typeof resolved === "symbol") return resolved;
      if (resolved !== undefined) setField(plain, key, resolved);
    }
    return Object.keys(plain).length > 0 ? plain : undefined;
  };
}

function compileList(patch: JsonArray): Resolver {
  const plain = patch.filter((item) => !holdsAnchor(item, ANCHORS));
  const anchored = patch
    .filter((item) => holdsAnchor(item, ANCHORS))
    .map((item) => ({ isGlobal: holdsAnchor(item, ["global"]), resolve: compileItem(item) }));
  return (current, budget) => {
    const elements = isArray(current) ? current : [];
    budget.spend(patch.length + anchored.length * elements.length * STEPS_PER_TRIAL);
    const items = [...plain];
    for (const { isGlobal, resolve } of anchored) {
      const outcomes = elements.map((element) => resolve(element, budget));
      if (isGlobal) {
        // Such an item is only a condition on the whole patch: some element must meet it.
        const isMet = outcomes.some((outcome) => typeof outcome !== "symbol");
        if (!isMet && (elements.length === 0 || outcomes.includes(UNMET_GLOBALLY))) return UNMET_GLOBALLY;
        continue;
      }
      for (const [index, outcome] of outcomes.entries()) {
        if (isObject(outcome)) items.push(withField(outcome, ELEMENT_INDEX, index));
      }
    }
    return items.length > 0 ? items : undefined;
  };
}

/** An item that gives a name without an anchor is for the element of that name only. */
function compileItem(item: Json): Resolver {
  const name = field(item, "name");
  const selectsByName = typeof name === "string" && !holdsAnchor(item, ["condition", "global"]);
  const isNamed = selectsByName ? compileCondition(name) : undefined;
  const resolve = compile(item);
  return (element, budget) => {
    const own = field(element, "name");
    if (isNamed && own !== undefined && !isNamed(own, budget)) return UNMET;
    const resolved = resolve(element, budget);
    return isObject(resolved) && name !== undefined ? withField(resolved, "name", own ?? name) : resolved;
  };
}
