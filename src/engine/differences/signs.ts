// Signs in a rule's text that it can meet a difference. They run in `lint` and `migrate`, never for a request.
import { type Schema, schemaOf } from "../../schemas/builtin.ts";
import { knownKinds } from "../../schemas/kinds.ts";
import { formatApiVersion } from "../../values/api-version.ts";
import {
  field,
  isArray,
  isObject,
  type Json,
  type JsonArray,
  type JsonObject,
  objectAt,
  objectsAt,
  stringsAt,
} from "../../values/json.ts";
import { parseQuantity } from "../../values/quantity.ts";
import { hasWildcard, matchesWildcard } from "../../values/wildcard.ts";
import { holdsAnchor, parseKey } from "../legacy/anchors.ts";
import { filtersOf, kindsOf } from "../match/block.ts";
import { parseKindSelector } from "../match/kinds.ts";

function mapsIn(value: Json | undefined): JsonObject[] {
  if (isArray(value)) return value.flatMap(mapsIn);
  return isObject(value) ? [value, ...Object.values(value).flatMap(mapsIn)] : [];
}

function under(rule: JsonObject, ...keys: string[]): JsonObject[] {
  return mapsIn(rule).flatMap((map) => keys.flatMap((key) => mapsIn(map[key])));
}

/** Whether a condition with such an operator compares with such a constant. */
export function comparesWith(rule: JsonObject, operators: RegExp, isSuch: (value: Json) => boolean): boolean {
  return under(rule, "preconditions", "conditions").some(
    ({ operator, value = null }) =>
      typeof operator === "string" &&
      operators.test(operator) &&
      !(typeof value === "string" && value.includes("{{")) &&
      isSuch(value),
  );
}

/** Such as `1*` or `*Gi`. */
export function isWildcardForQuantities(value: Json): boolean {
  return typeof value === "string" && hasWildcard(value) && parseQuantity(value.replace(/[*?]/g, "1")) !== undefined;
}

export function hasWildcardKey(rule: JsonObject): boolean {
  return under(rule, "pattern", "anyPattern")
    .flatMap((map) => ["labels", "annotations"].map((key) => map[key] ?? map[`=(${key})`]))
    .some((map) => isObject(map) && Object.keys(map).some((key) => hasWildcard(parseKey(key).key)));
}

export function patchHas(rule: JsonObject, isSuch: (map: JsonObject) => boolean): boolean {
  return under(rule, "patchStrategicMerge").some(isSuch);
}

interface PatchedList {
  /** The keys that lead to it, each after a slash. */
  readonly path: string;
  readonly items: JsonArray;
  /** Absent in a custom resource. */
  readonly schema: Schema | undefined;
}

function listsIn(patch: Json, schema: Schema | undefined, path = ""): PatchedList[] {
  if (isArray(patch))
    return [{ path, items: patch, schema }, ...patch.flatMap((item) => listsIn(item, schema?.items, path))];
  return Object.entries(isObject(patch) ? patch : {}).flatMap(([written, value]) => {
    const { anchor, key: name } = parseKey(written);
    // What is under these is added whole, or only tested.
    return anchor === "add" || anchor === "global" ? [] : listsIn(value, schema?.field(name), `${path}/${name}`);
  });
}

function schemaNamed(text: string): Schema | undefined {
  const selector = parseKindSelector(text);
  const known = knownKinds().find(
    ({ group, kind }) => kind === selector?.kind && matchesWildcard(selector.group, group),
  );
  return known && schemaOf(formatApiVersion(known), known.kind);
}

/** Whether a strategic merge edits such a list, in any kind that the rule patches. */
export function mergesList(rule: JsonObject, isSuch: (list: PatchedList) => boolean): boolean {
  const patches = mapsIn(rule.mutate).flatMap(({ patchStrategicMerge }) => patchStrategicMerge ?? []);
  const targets = objectsAt(rule, "mutate", "targets").map(({ kind }) => String(kind));
  const kinds = targets.length > 0 ? targets : kindsOf(objectAt(rule, "match"));
  return patches.some((patch) => kinds.some((kind) => listsIn(patch, schemaNamed(kind)).some(isSuch)));
}

export function hasAnchorsWithoutNameKey({ items, schema }: PatchedList): boolean {
  return (
    schema?.patchMergeKey !== "name" &&
    items.some((item) => holdsAnchor(item, ["condition", "add"]) && !holdsAnchor(item, ["global"]))
  );
}

export function hasNamelessItem({ items, schema }: PatchedList): boolean {
  const isNameless = (item: Json): boolean =>
    isObject(item) && !item.name && !item.$patch && !holdsAnchor(item, ["condition", "add", "global"]);
  return schema?.patchMergeKey === "name" && items.some(isNameless);
}

/** In a cluster every port has a protocol, so only a patch that leaves it out is singled out. */
export function omitsSecondKey({ items, schema }: PatchedList): boolean {
  const [key, keys = []] = [schema?.patchMergeKey, schema?.listMapKeys];
  return (
    key !== undefined &&
    items.some((item) => field(item, key) !== undefined && keys.some((name) => field(item, name) === undefined))
  );
}

const NEWER_LISTS = /\/(?:schedulingGates|resourceClaims|matchConditions|variables|ephemeralContainers\/ports)$/;

export function isNewerList({ path, schema }: PatchedList): boolean {
  return schema?.patchMergeKey !== undefined && NEWER_LISTS.test(path);
}

/** Whether a rule or a CEL policy reads the name or namespace of its object, other than for a message. */
export function readsOwnName(source: JsonObject): boolean {
  return mapsIn(source)
    .flatMap(Object.entries)
    .filter(([key]) => !key.startsWith("message"))
    .flat(2)
    .some((text) => typeof text === "string" && /\b(?:object|oldObject)\.metadata\.name(?:space)?\b/.test(text));
}

export function hasSeveralAnchoredItems(map: JsonObject): boolean {
  return Object.values(map).some(
    (list) => isArray(list) && list.filter((item) => holdsAnchor(item, ["condition", "add"])).length > 1,
  );
}

export function addsToNamedItem(map: JsonObject): boolean {
  return Object.values(map).some(
    (list) =>
      isArray(list) &&
      list.some(
        (item) => isObject(item) && item.name && holdsAnchor(item, ["add"]) && !holdsAnchor(item, ["condition"]),
      ),
  );
}

export function addsToMatchingItems(map: JsonObject): boolean {
  return Object.values(map).some(
    (list) =>
      isArray(list) &&
      list.some((item) => holdsAnchor(item, ["add"]) && (holdsAnchor(item, ["condition"]) || !field(item, "name"))),
  );
}

export function namesOperations(owner: JsonObject): boolean {
  return filtersOf(objectAt(owner, "match")).filters.some(
    ({ filter }) => stringsAt(filter, "resources", "operations").length > 0,
  );
}

/** Whether one of a CEL policy's expressions has such text. */
export function hasExpression(spec: JsonObject, text: RegExp): boolean {
  return mapsIn(spec).some(({ expression }) => typeof expression === "string" && text.test(expression));
}
