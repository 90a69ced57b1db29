import { lazy } from "../../values/bounded-cache.ts";
import {
  isArray,
  isObject,
  type Json,
  type JsonObject,
  objectAt,
  objectsAt,
  stringAt,
  stringsAt,
} from "../../values/json.ts";
import { moveCelToTemplate } from "../cel/autogen.ts";
import { filtersOf, kindsOf } from "../match/block.ts";
import { parseKindSelector } from "../match/kinds.ts";
import { CRONJOB_TEMPLATE_PATH, POD_CONTROLLERS, TEMPLATE_PATH } from "./pod-controllers.ts";

export const AUTOGEN_ANNOTATION = "pod-policies.kyverno.io/autogen-controllers";
const MAX_RULE_NAME_LENGTH = 63;

/** A Pod template has no namespace or name of its own, so those stay the controller's. */
const POD_PATH = /\b(request\.(?:object|oldObject))\.(?=spec\b|metadata\b(?!\.(?:namespace|name)\b))/g;

export interface AutogenRule {
  readonly name: string;
  /** The rule's `match` and `exclude` alone. */
  readonly blocks: JsonObject;
  /** Made when first asked for, since most runs never meet a controller. */
  readonly rule: () => JsonObject;
  /** The index of the rule that it was made from. */
  readonly from: number;
  /** The only kinds that it judges, though its `match` keeps whatever others the original names beside Pods. */
  readonly controllers: readonly string[];
}

function isPod(kind: string): boolean {
  const selector = parseKindSelector(kind);
  return selector?.kind === "Pod" && selector.subResource === "";
}

/** Names, labels and annotations of a Pod say nothing of its controller, and a JSON patch's paths cannot be moved. */
function preventsAutogen(rule: JsonObject): boolean {
  const patches = [objectAt(rule, "mutate"), ...objectsAt(rule, "mutate", "foreach")];
  if (objectAt(rule, "generate") || patches.some((patch) => patch?.patchesJson6902)) return true;
  const filters = [...filtersOf(objectAt(rule, "match")).filters, ...filtersOf(objectAt(rule, "exclude")).filters];
  return filters.some(({ filter }) => {
    const resources = objectAt(filter, "resources");
    const kinds = stringsAt(resources, "kinds");
    const picksPods =
      resources?.name || stringsAt(resources, "names").length > 0 || resources?.selector || resources?.annotations;
    return picksPods || (kinds.length > 1 && kinds.some(isPod));
  });
}

function controllersOf(policy: JsonObject): string[] {
  const named = stringAt(policy, "metadata", "annotations", AUTOGEN_ANNOTATION)?.trim();
  if (named === undefined || named === "all") return [...POD_CONTROLLERS.keys()];
  return named === "none"
    ? []
    : named
        .split(",")
        .map((kind) => kind.trim())
        .filter(Boolean)
        .sort();
}

/** The rules that carry a policy's Pod rules over to the controllers that make Pods. */
export function autogenRules(policy: JsonObject): AutogenRule[] {
  const rules = objectsAt(policy, "spec", "rules");
  if (rules.some(preventsAutogen)) return [];
  const controllers = controllersOf(policy);
  const families = [
    { prefix: "autogen-", path: TEMPLATE_PATH, kinds: controllers.filter((kind) => kind !== "CronJob") },
    {
      prefix: "autogen-cronjob-",
      path: CRONJOB_TEMPLATE_PATH,
      kinds: controllers.filter((kind) => kind === "CronJob"),
    },
  ].filter(({ kinds }) => kinds.length > 0);
  return rules.flatMap((rule, from) => {
    const excluded = kindsOf(objectAt(rule, "exclude"));
    const concernsPods =
      kindsOf(objectAt(rule, "match")).some(isPod) && (excluded.length === 0 || excluded.some(isPod));
    if (!concernsPods || objectsAt(rule, "mutate", "targets").length > 0 || objectAt(rule, "validate", "manifests"))
      return [];
    return families.map(({ prefix, path, kinds }) => {
      const qualified = kinds.map((kind) =>
        POD_CONTROLLERS.has(kind) ? `${POD_CONTROLLERS.get(kind)}/${kind}` : kind,
      );
      const name = `${prefix}${rule.name}`.slice(0, MAX_RULE_NAME_LENGTH);
      return {
        name,
        from,
        controllers: kinds.map((kind) => parseKindSelector(kind)?.kind ?? kind),
        blocks: moveRule({ match: rule.match ?? null, exclude: rule.exclude ?? null }, path, qualified),
        rule: lazy(() => ({ ...moveRule(rule, path, qualified), name })),
      };
    });
  });
}

function mapValues(object: JsonObject, change: (value: Json, key: string) => Json): JsonObject {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));
}

function mapKinds(value: Json, change: (kinds: readonly string[]) => readonly string[], key?: string): Json {
  if (isArray(value)) return key === "kinds" ? change(value.map(String)) : value.map((item) => mapKinds(item, change));
  return isObject(value) ? mapValues(value, (member, name) => mapKinds(member, change, name)) : value;
}

/** A policy's status names each controller's current version, but an old manifest must not slip by offline. */
export function inAnyVersion(rule: JsonObject): JsonObject {
  const widen = (kinds: readonly string[]): string[] =>
    kinds.map((kind) => kind.replace(/^(apps|batch)\/v1\//, "$1/*/"));
  return mapValues(rule, (value, key) => (key === "match" || key === "exclude" ? mapKinds(value, widen) : value));
}

/** Text whose reads of a Pod's `spec` and `metadata` go to the template at `path`. */
export function movePodPaths(text: string, path: readonly string[]): string {
  return text.replace(POD_PATH, `$1.${path.join(".")}.`);
}

function moveRule(rule: JsonObject, path: readonly string[], kinds: readonly string[]): JsonObject {
  const moveVariables = (value: Json): Json => {
    if (typeof value === "string") return movePodPaths(value, path);
    if (isArray(value)) return value.map(moveVariables);
    if (!isObject(value)) return value;
    return Object.fromEntries(
      Object.entries(value).map(([key, member]) => [movePodPaths(key, path), moveVariables(member)]),
    );
  };
  const nest = (value: Json): Json => path.reduceRight<Json>((inner, key) => ({ [key]: inner }), moveVariables(value));
  const moveMutation = (value: Json): Json => {
    if (isArray(value)) return value.map(moveMutation);
    if (!isObject(value)) return value;
    return mapValues(value, (member, key) =>
      key === "patchStrategicMerge" ? nest(member) : key === "foreach" ? moveMutation(member) : moveVariables(member),
    );
  };
  // A pattern within a loop describes the element, unless the loop says otherwise.
  const moveValidation = (value: Json, describesResource: boolean): Json => {
    if (!isObject(value)) return value;
    return mapValues(value, (member, key) => {
      if (key === "cel") return moveCelToTemplate(member, path);
      if (key === "foreach" && isArray(member))
        return member.map((loop) =>
          moveValidation(loop, describesResource && isObject(loop) && loop.elementScope === false),
        );
      if (key === "pattern" && describesResource) return nest(member);
      return key === "anyPattern" && describesResource && isArray(member) ? member.map(nest) : moveVariables(member);
    });
  };
  return mapValues(rule, (value, key) => {
    // As in Kyverno, the rule for CronJobs matches nothing else: its paths would not fit another kind.
    if (key === "match" && path === CRONJOB_TEMPLATE_PATH) return mapKinds(value, () => kinds);
    if (key === "match" || key === "exclude") return mapKinds(value, (named) => (named.some(isPod) ? kinds : named));
    if (key === "celPreconditions") return moveCelToTemplate(value, path);
    return key === "mutate"
      ? moveMutation(value)
      : key === "validate"
        ? moveValidation(value, true)
        : moveVariables(value);
  });
}
