import type { DifferenceId } from "../../../src/engine/differences/list.ts";
import {
  isArray,
  type Json,
  type JsonObject,
  objectAt,
  objectsAt,
  stringAt,
  valueAt,
} from "../../../src/values/json.ts";
import { goJson, parseJson } from "../../../src/values/json-text.ts";
import { parseQuantity } from "../../../src/values/quantity.ts";
import { hasWildcard } from "../../../src/values/wildcard.ts";
import type { Difference, Excuse } from "../case.ts";

type Explains = Excuse["explains"];

function ruleOf({ subject, rule }: Difference): JsonObject {
  const rules = objectsAt(subject.policy, "spec", "rules");
  return rules.find(({ name }) => name === rule) ?? rules[0] ?? {};
}

function writes(difference: Difference, pattern: RegExp, field?: string): boolean {
  return pattern.test(JSON.stringify((field ? ruleOf(difference)[field] : ruleOf(difference)) ?? null));
}

/** For a rule of one deny condition that holds on one side only, here unless `ours` is `pass`: a test on its operator and its two values. */
function oneSided(isSuch: (operator: string, key: Json, value: Json) => boolean, ours = "fail"): Explains {
  return (difference) => {
    const [condition, other] = objectsAt(ruleOf(difference), "validate", "deny", "conditions", "all");
    if (!condition || other || difference.ours !== ours || difference.theirs !== (ours === "fail" ? "pass" : "fail"))
      return false;
    const filled = (side: Json = null): Json => {
      const field = typeof side === "string" && /^\{\{ request\.object\.spec\.(\w+) \}\}$/.exec(side)?.[1];
      return field ? (objectAt(difference.resource, "spec")?.[field] ?? null) : side;
    };
    return isSuch(String(condition.operator), filled(condition.key), filled(condition.value));
  };
}

const ADDS_PULL_POLICY = /"\(\w+\)":"[^"]*","\+\(imagePullPolicy\)"/;

const isQuantity = (value: Json): boolean => typeof value === "string" && parseQuantity(value) !== undefined;
const isWord = (value: Json): value is string => typeof value === "string" && !isQuantity(value);

function loadsOnlyHere(rule: JsonObject): boolean {
  const variable = objectAt(objectsAt(rule, "context")[0], "variable");
  const labels = objectAt(rule, "mutate", "patchStrategicMerge", "metadata", "labels") ?? {};
  const [matched = [], excluded = []] = ["match", "exclude"].map((key) =>
    objectsAt(rule, key, "any").map((filter) => goJson(filter)),
  );
  return (
    (variable?.default !== undefined && !variable.jmesPath) ||
    /\{\{[^}]*\{\{/.test(JSON.stringify(rule.context ?? null)) ||
    Object.values(labels).includes(null) ||
    (stringAt(rule, "validate", "message") ?? "").includes("{{ element") ||
    matched.some((filter) => excluded.includes(filter))
  );
}

/** A JSON patch below a container that is absent makes one without a name, which any later merge drops. */
function mergesOverNamelessContainer(difference: Difference): boolean {
  const count = objectsAt(difference.resource, "spec", "containers").length;
  const rules = objectsAt(difference.subject.policy, "spec", "rules");
  const earlier = rules.slice(0, rules.indexOf(ruleOf(difference)));
  const patches = earlier.map((rule) => stringAt(rule, "mutate", "patchesJson6902") ?? "").join();
  return (
    writes(difference, /"patchStrategicMerge":/) &&
    [...patches.matchAll(/"op":"add","path":"\/spec\/containers\/(\d+)\//g)].some(([, at]) => Number(at) >= count)
  );
}

function withSortedContainers(text: string): string {
  const object = parseJson(text);
  const containers = objectsAt(object, "spec", "containers").map((each) => goJson(each));
  return goJson([valueAt(object, "metadata") ?? null, { ...objectAt(object, "spec"), containers: containers.sort() }]);
}

const isFalseForSingle = oneSided((operator, key, value) => {
  if (/^(?:Not)?In$/.test(operator) && isArray(value)) return value.some((each) => typeof each !== "string");
  if (!operator.endsWith("In") || typeof value === "object") return false;
  if (typeof value !== "string" || /^(?:[\d.]+|true|false)$/.test(value)) return true;
  return !value.startsWith("[") && (operator === "NotIn" || (operator === "In" && isArray(key)));
});
const isTrueForSingle = oneSided(
  (operator, key, value) => operator === "NotIn" && goJson(key) === goJson([value]),
  "pass",
);

/** By id in the list of differences. One that is absent here is one that the grammar does not reach. */
const CAUSES: Partial<Record<DifferenceId, Explains>> = {
  "lenient-load": ({ theirs, subject }) =>
    theirs === "refused" && objectsAt(subject.policy, "spec", "rules").some(loadsOnlyHere),
  "not-equals-word": oneSided((operator, key, value) => operator === "NotEquals" && isQuantity(key) && isWord(value)),
  "quantity-wildcard": oneSided(
    (operator, key, value) => operator === "Equals" && isQuantity(key) && isWord(value) && hasWildcard(value),
  ),
  "mutation-after-error": (difference) =>
    difference.followsError === true && difference.theirs === "no result" && ruleOf(difference).mutate !== undefined,
  "tiny-product": (difference) =>
    writes(difference, /multiply\(request\.object\.spec\.amount/) &&
    objectAt(difference.resource, "spec")?.amount === "1n",
  "single-value-set": (difference) => isFalseForSingle(difference) || isTrueForSingle(difference),
  "word-outside-range": oneSided(
    (operator, key, value) =>
      operator === "AnyNotIn" &&
      /^\d+-\d+$/.test(String(value)) &&
      isArray(key) &&
      key.some((each) => !isQuantity(String(each))),
  ),
  "number-as-text": (difference) =>
    difference.ours === "fail" &&
    writes(difference, /"[an]":"(?:[^"]*[|&] ?)?![^"]*[*?]/) &&
    [objectAt(difference.resource, "spec")?.[writes(difference, /"n":/) ? "n" : "a"]]
      .flat()
      .some((each) => typeof each === "number"),
  "dotted-context-name": (difference) =>
    difference.theirMessage === "=[null]" &&
    writes(difference, /"w\.inner"/, "context") &&
    writes(difference, /\[w\.inner\]/),
  "braces-in-data": (difference) => difference.ourMessage.includes("{{") && writes(difference, /\\\\\{\{/, "context"),
  "number-with-unit": ({ ours, theirMessage }) =>
    ours === "fail" && /function '(?:add|subtract|sum)': Types mismatch/.test(theirMessage),
  "reorder-only": (difference) => {
    const { ours, theirs, objects, resource } = difference;
    if (ours !== "skip" || theirs !== "pass" || !objects?.theirs) return false;
    const kept = objects.ours || goJson(resource);
    return (
      writes(difference, /"patchStrategicMerge":.*"containers":/) &&
      kept !== objects.theirs &&
      withSortedContainers(kept) === withSortedContainers(objects.theirs)
    );
  },
  "negative-zero": ({ ourMessage, theirMessage }) => ourMessage === "=[0]" && theirMessage === "=[-0]",
  "add-anchor-per-element": (difference) => {
    const { aspect, subject, resource, ours, theirs, ourMessage, theirMessage } = difference;
    const isSet = objectsAt(resource, "spec", "containers").map((each) => "imagePullPolicy" in each);
    const text = JSON.stringify(subject.policy);
    // An earlier rule may have set it on some, or added a container that lacks it.
    const addsContainer = /"containers":\[\{"name":"\w+".*"\+\(imagePullPolicy\)"/.test(text);
    const isMixed =
      (isSet.includes(true) && (isSet.includes(false) || addsContainer)) ||
      /"imagePullPolicy":.*"\+\(imagePullPolicy\)"/.test(text);
    if (!ADDS_PULL_POLICY.test(text) || !isMixed) return false;
    // An element that one side patches and the other does not also moves to the front on that side only.
    // A later patch by position then gives its field to another element.
    const later = text.split("+(imagePullPolicy)").slice(1).join();
    const byPosition = [...later.matchAll(/\/spec\/containers\/\d+\/(\w+)/g)].map(([, key]) => key);
    const otherFields = (shown: string): string => {
      const object = parseJson((shown || goJson(resource)).replace(/"imagePullPolicy":"\w+",/g, ""));
      const containers = objectsAt(object, "spec", "containers").map((each) =>
        goJson(Object.fromEntries(Object.entries(each).filter(([key]) => !byPosition.includes(key)))),
      );
      return goJson([
        valueAt(object, "metadata") ?? null,
        { ...objectAt(object, "spec"), containers: containers.sort() },
      ]);
    };
    if (aspect === "objects") return otherFields(ours) === otherFields(theirs);
    // Or that element lacks the field, on that side only.
    const lacked = /missing path: "?\/spec\/containers\/\d+\/(\w+)/.exec(
      ours === "error" ? ourMessage : theirMessage,
    )?.[1];
    const verdicts = [ours, theirs].sort().join();
    return verdicts === "error,pass"
      ? byPosition.includes(lacked ?? "") && writes(difference, /"patchesJson6902":/)
      : verdicts === "pass,skip" && writes(difference, ADDS_PULL_POLICY);
  },
  // Only an earlier rule's JSON patch, whose value is always text, makes one.
  "malformed-resource": (difference) => {
    const { subject, aspect, ours, theirs, theirMessage } = difference;
    if (!/"patchesJson6902":.*"patchStrategicMerge":/.test(JSON.stringify(subject.policy))) return false;
    if (aspect === "objects") return /"args":"v"/.test(ours);
    return (
      theirMessage.includes("wrong node kind") ||
      (ours === "skip" && theirs === "pass" && mergesOverNamelessContainer(difference))
    );
  },
  "pod-security-mistyped": (difference) =>
    difference.theirs === "error" &&
    difference.theirMessage.includes("cannot unmarshal") &&
    writes(difference, /"podSecurity":/),
  "autogen-qualified-pod": (difference) =>
    difference.theirs === "no result" &&
    difference.rule?.startsWith("autogen-") === true &&
    writes(difference, /"v1\/Pod"/) &&
    !writes(difference, /"(?:Pod|CronJob)"/),
  "autogen-cronjob-exclude": (difference) =>
    difference.theirs === "no result" &&
    difference.rule?.startsWith("autogen-cronjob-") === true &&
    writes(difference, /Deployment"/, "exclude"),
};

export const DELIBERATE: readonly Excuse[] = Object.entries(CAUSES).map(([id, explains]) => ({ id, explains }));

export const ORACLE_FAULTS: readonly Excuse[] = [
  {
    // It logs the error, and keeps the result of matching. In a cluster the UpdateRequest fails.
    id: "CLI: a failed generation passes",
    explains: (difference) =>
      ruleOf(difference).generate !== undefined &&
      difference.ours === "error" &&
      difference.theirs === "pass" &&
      difference.objects?.theirs === "",
  },
  {
    id: "CLI: a resource's integers are floats",
    explains: (difference) => {
      const [[field, pattern] = ["", null]] = Object.entries(
        objectAt(ruleOf(difference), "validate", "pattern", "spec") ?? {},
      );
      const values = [objectAt(difference.resource, "spec")?.[field]].flat();
      const text = JSON.stringify(pattern);
      const readsText = hasWildcard(text) && values.some((each) => Number.isInteger(each));
      return difference.aspect === "verdict" && (readsText || (values.includes(0) && /\d[hm]\b/.test(text)));
    },
  },
];
