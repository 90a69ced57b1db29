import { type PolicyFacts, qualifiedName } from "../../engine/facts.ts";
import type { CompiledPolicy } from "../../engine/policy.ts";
import { inAdmissionOrder } from "../../evaluate/order.ts";
import { type JsonObject, objectAt, objectsAt } from "../../values/json.ts";
import type { ConvertedRule } from "./policy.ts";

const KEEP_ORDER: JsonObject = { name: "run-after-earlier-rules", expression: "true" };
const NAMED_AT_MOST = 3;

/**
 * A policy with match conditions gets a webhook of its own, which is called after the shared one. So once a mutation has
 * some, those of the later rules need one too.
 */
export function keptInOrder(rules: readonly ConvertedRule[], facts: PolicyFacts): ConvertedRule[] {
  let isLate = false;
  const placed = (policy: JsonObject): JsonObject => {
    const hasOwnWebhook = objectsAt(policy, "spec", "matchConditions").length > 0;
    isLate ||= hasOwnWebhook;
    if (hasOwnWebhook || !isLate) return policy;
    const entries = Object.entries(objectAt(policy, "spec") ?? {}).flatMap((entry) =>
      entry[0] === "matchConstraints" ? [entry, ["matchConditions", [KEEP_ORDER]]] : [entry],
    );
    return { ...policy, spec: Object.fromEntries(entries) };
  };
  const mutations = new Set(facts.rules.flatMap(({ type, source }) => (type === "mutate" ? [source] : [])));
  return rules.map((rule) =>
    mutations.has(rule.source.rule) ? { ...rule, policies: rule.policies.map(placed) } : rule,
  );
}

function mutatedKinds({ facts }: CompiledPolicy): string[] {
  return facts.rules.flatMap(({ type, selectors }) =>
    type === "mutate" ? selectors.map(({ kind = "*" }) => kind) : [],
  );
}

function mayMeet(one: CompiledPolicy, other: CompiledPolicy): boolean {
  const [home, otherHome, kinds] = [one.facts.namespace, other.facts.namespace, mutatedKinds(other)];
  return (
    (!home || !otherHome || home === otherHome) &&
    mutatedKinds(one).some((kind) => kinds.some((each) => each === kind || each === "*" || kind === "*"))
  );
}

/**
 * Says which policies' mutations a cluster will run in another order. `successors` gives the conversion of each legacy
 * policy, or the policy itself if it stays.
 */
export function reorderings(successors: ReadonlyMap<CompiledPolicy, readonly CompiledPolicy[]>): string[] {
  const before = inAdmissionOrder([...successors.keys()].filter((each) => mutatedKinds(each).length > 0));
  const mutationsOf = (policy: CompiledPolicy): CompiledPolicy[] =>
    (successors.get(policy) ?? []).filter(({ facts }) => facts.rules.some(({ type }) => type === "mutate"));
  const after = new Map(inAdmissionOrder(before.flatMap(mutationsOf)).map((each, at) => [each, at]));
  const places = (policy: CompiledPolicy): number[] => mutationsOf(policy).map((each) => after.get(each) ?? 0);
  return before.flatMap((policy, at) => {
    const last = Math.max(...places(policy));
    const names = before
      .slice(at + 1)
      .filter((later) => Math.min(...places(later)) < last && mayMeet(policy, later))
      .map(({ facts }) => qualifiedName(facts));
    if (names.length === 0) return [];
    const more = names.length > NAMED_AT_MOST ? ` and ${names.length - NAMED_AT_MOST} more` : "";
    return [
      `${qualifiedName(policy.facts)} mutated before ${names.slice(0, NAMED_AT_MOST).join(", ")}${more}, and now does so later.`,
    ];
  });
}
