import type { Budget } from "../../../lang/host.ts";
import { spendOn, spendOnMembers } from "../../../lang/size.ts";
import { type Schema, schemaOf } from "../../../schemas/builtin.ts";
import {
  field,
  isArray,
  isObject,
  type Json,
  type JsonArray,
  type JsonObject,
  jsonEquals,
  type MutableJsonObject,
  numberAt,
  objectAt,
  objectsAt,
  setField,
  stringAt,
} from "../../../values/json.ts";
import { canonicalJson } from "../../../values/json-text.ts";
import { append } from "../../../values/multimap.ts";
import { mergeAt } from "../context/scope.ts";
import { podTemplatePath } from "../pod-controllers.ts";
import { type AnchoredPatch, ELEMENT_INDEX } from "./anchored.ts";

const DIRECTIVE = "$patch";
const STEPS_PER_VALUE = 4;

/**
 * Applies a `patchStrategicMerge`. The result shares whatever is unchanged, and is `resource` itself if all is.
 * A merge that would only reorder lists does nothing, unless it `isLoopStep`: the steps together restore the order.
 */
export function strategicMerge(
  resource: JsonObject,
  patch: AnchoredPatch,
  budget: Budget,
  isLoopStep = false,
): JsonObject {
  const plain = patch(resource, budget);
  if (plain === undefined) return resource;
  if (!isObject(plain)) throw new TypeError("patchStrategicMerge must be a map");
  const schema = schemaOf(stringAt(resource, "apiVersion") ?? "", stringAt(resource, "kind") ?? "");
  const merged = merge(resource, plain, schema, budget);
  if (!isObject(merged)) throw new TypeError("a patch cannot delete the resource itself");
  return !isLoopStep && isReordering(resource, merged, schema, budget) ? resource : merged;
}

function isReordering(
  before: Json | undefined,
  after: Json | undefined,
  schema: Schema | undefined,
  budget: Budget,
): boolean {
  if (before === after) return true;
  if (isObject(before) && isObject(after)) {
    const keys = Object.keys(after);
    budget.spend(keys.length);
    return (
      keys.length === Object.keys(before).length &&
      keys.every((key) => isReordering(field(before, key), after[key], schema?.field(key), budget))
    );
  }
  if (!isArray(before) || !isArray(after) || before.length !== after.length) return jsonEquals(before, after);
  if (!schema?.patchStrategies.includes("merge"))
    return after.every((item, index) => isReordering(before[index], item, schema?.items, budget));
  // An entry that stands unchanged cannot also be the one that was edited, even if the two have one key.
  const [unchanged, kept] = [new Set(before), new Set(after)];
  const olds = new Map<unknown, Json[]>();
  for (const old of before) if (!kept.has(old)) append(olds, bucketOf(old, schema, budget), old);
  return after.every(
    (item) =>
      unchanged.has(item) ||
      olds.get(bucketOf(item, schema, budget))?.some((old) => isReordering(old, item, schema.items, budget)),
  );
}

/** A key for a Map, which all items that may be the same entry share. */
function bucketOf(item: Json, schema: Schema | undefined, budget: Budget): unknown {
  const key = schema?.patchMergeKey;
  const identity = key === undefined ? item : field(item, key);
  if (typeof identity !== "object") return typeof identity === "bigint" ? Number(identity) : identity;
  spendOn(identity, budget);
  return canonicalJson(identity);
}

/** Undefined means that the value is deleted. */
function merge(current: Json | undefined, patch: Json, schema: Schema | undefined, budget: Budget): Json | undefined {
  budget.spend(STEPS_PER_VALUE);
  if (patch === null) return undefined;
  if (isObject(patch)) return mergeMap(current, patch, schema, budget);
  const merged = isArray(patch)
    ? mergeList(isArray(current) ? current : [], patch, schema, budget)
    : inPlaceOf(current, patch, schema);
  return jsonEquals(merged, current) ? current : merged;
}

/** A number or a boolean that replaces text stays text, unless the field takes both, as a port does. */
function inPlaceOf(current: Json | undefined, scalar: Json, schema: Schema | undefined): Json {
  return typeof current === "string" && schema?.type !== "any" ? String(scalar) : scalar;
}

function mergeMap(
  current: Json | undefined,
  patch: JsonObject,
  schema: Schema | undefined,
  budget: Budget,
): Json | undefined {
  const directive = field(patch, DIRECTIVE);
  if (directive === "delete") return undefined;
  if (directive !== undefined && directive !== "replace" && directive !== "merge")
    throw new TypeError(`unknown patch strategy '${directive}'`);
  spendOnMembers(current, budget);
  const base = isObject(current) && directive !== "replace" ? current : {};
  let merged: MutableJsonObject | undefined;
  for (const key of Object.keys(patch)) {
    if (key === DIRECTIVE || key === ELEMENT_INDEX) continue;
    const before = field(base, key);
    const after = merge(before, patch[key] ?? null, schema?.field(key), budget);
    if (after === before) continue;
    merged ??= { ...base };
    if (after === undefined) delete merged[key];
    else setField(merged, key, after);
  }
  return directive === "replace" && jsonEquals(merged ?? base, current) ? current : (merged ?? base);
}

function isListDirective(item: Json): boolean {
  return isObject(item) && typeof item[DIRECTIVE] === "string" && Object.keys(item).length === 1;
}

/** Whether a patch item and an element are the same entry. Ports differ by protocol too, if the item gives one. */
function isSameEntry(item: Json, element: Json, schema: Schema | undefined): boolean {
  const key = schema?.patchMergeKey;
  if (!schema || key === undefined) return jsonEquals(item, element);
  // A file may leave out the protocol that the API server would have filled in.
  const own = (name: string): Json | undefined => field(element, name) ?? (name === "protocol" ? "TCP" : undefined);
  const agrees = (name: string): boolean => jsonEquals(field(item, name), own(name));
  return (
    field(item, key) !== undefined &&
    agrees(key) &&
    schema.listMapKeys.every((name) => agrees(name) || !field(item, name) || !own(name))
  );
}

function mergeList(current: JsonArray, patch: JsonArray, schema: Schema | undefined, budget: Budget): Json | undefined {
  const directive = field(patch.find(isListDirective), DIRECTIVE);
  if (directive === "delete") return undefined;
  const items = patch.filter((item) => !isListDirective(item));
  const isKeyed = schema?.patchStrategies.includes("merge") === true;
  const isTied = (item: Json): boolean => field(item, ELEMENT_INDEX) !== undefined;
  // A list without merge keys is replaced, but anchored items still edit their elements and lose no others.
  const keepsElements = directive !== "replace" && (isKeyed || items.some(isTied));

  // Undefined where an entry is deleted. New entries go after the old ones.
  const entries: (Json | undefined)[] = keepsElements ? [...current] : [];
  const oldCount = entries.length;
  budget.spend(oldCount);
  const sought = keepsElements ? items.filter((item) => !isTied(item)) : [];
  const positions = new Map<unknown, number[]>();
  for (const item of sought) positions.set(bucketOf(item, schema, budget), []);
  const index = (at: number): void => void positions.get(bucketOf(entries[at] ?? null, schema, budget))?.push(at);
  if (positions.size > 0) for (let at = 0; at < oldCount; at++) index(at);
  const positionOf = (item: Json): number | undefined => {
    const tied = numberAt(item, ELEMENT_INDEX);
    if (tied !== undefined && Object.hasOwn(current, tied) && keepsElements) return tied;
    const candidates = positions.size > 0 ? (positions.get(bucketOf(item, schema, budget)) ?? []) : [];
    budget.spend(candidates.length * STEPS_PER_VALUE);
    return candidates.find((at) => entries[at] !== undefined && isSameEntry(item, entries[at], schema));
  };

  const secondKeys = schema?.listMapKeys.filter((name) => name !== schema.patchMergeKey) ?? [];
  const movesOld = !secondKeys.some((name) => [...current, ...items].some((entry) => field(entry, name)));
  const named = new Set<number>();
  for (const item of items) {
    const known = positionOf(item);
    const at = known ?? entries.length;
    entries[at] = merge(entries[at], item, schema?.items, budget);
    if (known === undefined && positions.size > 0) index(at);
    if (movesOld || at >= oldCount) named.add(at);
  }
  // As in Kyverno, the entries that a patch names come first in a keyed list. Users' expected results show that order.
  // Where entries have a second key, such as a port's protocol, only new ones do.
  const merged: Json[] = [];
  const take = (at: number): void => {
    const entry = entries[at];
    if (entry !== undefined) merged.push(entry);
    entries[at] = undefined;
  };
  if (isKeyed) for (const at of named) take(at);
  for (let at = 0; at < entries.length; at++) take(at);
  return merged;
}

/** Init containers run in order, so a loop that edits only some of them must not move any. New ones keep their places. */
export function inOriginalOrder(merged: JsonObject, original: JsonObject, budget: Budget): JsonObject {
  const path = [...(podTemplatePath(String(original.kind)) ?? []), "spec", "initContainers"];
  const [originals, containers] = [objectsAt(original, ...path), objectsAt(merged, ...path)];
  budget.spend((originals.length + containers.length) * STEPS_PER_VALUE);
  if (originals.length === 0) return merged;
  // Reversed, so that a repeated name keeps its first place.
  const places = new Map(originals.map(({ name }, at) => [name, at] as const).reverse());
  const old = containers
    .filter(({ name }) => places.has(name))
    .sort((a, b) => (places.get(a.name) ?? 0) - (places.get(b.name) ?? 0));
  let next = 0;
  const ordered = containers.map((container) => (places.has(container.name) ? (old[next++] ?? container) : container));
  if (ordered.every((container, at) => container === containers[at])) return merged;
  return objectAt(mergeAt(merged, path, ordered)) ?? merged;
}
