import { hash } from "node:crypto";
import type { PolicyFacts, RuleFacts } from "../../engine/facts.ts";
import { booleanAt, type Json, type JsonObject, objectAt, objectsAt, stringAt, stringsAt } from "../../values/json.ts";
import { canonicalJson } from "../../values/json-text.ts";

/** How a generate or mutate-existing rule of either dialect is to be carried out. */
export interface RuleOptions {
  readonly facts: RuleFacts;
  /** As results name it: empty for a CEL policy. */
  readonly name: string;
  readonly synchronize: boolean;
  /** Whether its objects go when the rule or its policy does. */
  readonly cascades: boolean;
  /** Whether it also applies to triggers that were there before it. */
  readonly onExisting: boolean;
  readonly skipsBackgroundRequests: boolean;
  readonly serverSideApply: boolean;
  /** A legacy rule that names no operation is not meant to generate when its trigger is deleted. */
  readonly firesOnDelete: boolean;
  /** It reads the clock or random values, so two runs may differ with nothing else changed. */
  readonly volatile: boolean;
  /** It compares the trigger with its earlier version, so it cannot be asked whether the trigger still matches. */
  readonly readsOldObject: boolean;
  /** A legacy rule that copies: editing it leaves the copies as they are. */
  readonly clones: boolean;
  /** A digest of where a legacy rule puts its objects. Those made under another shape are no longer kept in sync. */
  readonly shape: string;
}

const MUTABLE_GENERATE_FIELDS = [
  "data",
  "synchronize",
  "orphanDownstreamOnPolicyDelete",
  "generateExisting",
  "list",
  "context",
  "preconditions",
];

export function digestOf(value: Json, length = 12): string {
  return hash("sha256", canonicalJson(value)).slice(0, length);
}

/** A legacy rule's `generate` block, or each item of its `foreach`. */
export function outputsOf(rule: JsonObject): JsonObject[] {
  const items = objectsAt(rule, "generate", "foreach");
  return items.length > 0 ? items : [objectAt(rule, "generate") ?? {}];
}

export function shapeOf(rule: JsonObject): string {
  return digestOf(
    outputsOf(rule).map((output) =>
      Object.fromEntries(Object.entries(output).filter(([key]) => !MUTABLE_GENERATE_FIELDS.includes(key))),
    ),
    8,
  );
}

function describe({ dialect, document }: PolicyFacts, facts: RuleFacts): RuleOptions {
  const spec = objectAt(document, "spec");
  const { source, type, traits, selectors } = facts;
  const common = { facts, volatile: traits.has("varies"), readsOldObject: traits.has("readsOldObject") };
  const serverSideApply = booleanAt(spec, "useServerSideApply") === true;
  if (dialect === "cel") {
    const enabled = (key: string): boolean => booleanAt(spec, "evaluation", key, "enabled") === true;
    return {
      ...common,
      serverSideApply,
      name: "",
      synchronize: enabled("synchronize"),
      cascades: enabled("synchronize") && !enabled("orphanDownstreamOnPolicyDelete"),
      onExisting: type === "mutateExisting" || enabled("generateExisting"),
      skipsBackgroundRequests: booleanAt(spec, "evaluation", "skipBackgroundRequests") !== false,
      firesOnDelete: true,
      clones: false,
      shape: "",
    };
  }
  const synchronize = booleanAt(source, "generate", "synchronize") === true;
  const [block, flag] =
    type === "generate" ? ["generate", "generateExisting"] : ["mutate", "mutateExistingOnPolicyUpdate"];
  const clonesOne = outputsOf(source).some((output) => stringAt(output, "clone", "name"));
  return {
    ...common,
    serverSideApply,
    name: facts.name,
    synchronize,
    cascades: synchronize && !clonesOne && booleanAt(source, "generate", "orphanDownstreamOnPolicyDelete") !== true,
    onExisting: booleanAt(source, block, flag) ?? booleanAt(spec, flag) ?? false,
    skipsBackgroundRequests: source.skipBackgroundRequests !== false,
    firesOnDelete:
      type === "mutateExisting" ||
      traits.has("asksForDeletion") ||
      selectors.some(({ operations }) => operations?.includes("DELETE")),
    clones: clonesOne || outputsOf(source).some((output) => stringsAt(output, "cloneList", "kinds").length > 0),
    shape: shapeOf(source),
  };
}

const known = new WeakMap<PolicyFacts, readonly RuleOptions[]>();

/** The rules of a policy that the background role carries out. */
export function backgroundRules(policy: PolicyFacts): readonly RuleOptions[] {
  let rules = known.get(policy);
  if (!rules) {
    rules = policy.rules
      .filter(({ type }) => type === "generate" || type === "mutateExisting")
      .map((rule) => describe(policy, rule));
    known.set(policy, rules);
  }
  return rules;
}
