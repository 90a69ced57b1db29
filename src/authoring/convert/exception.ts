import { type PolicyFacts, qualifiedName } from "../../engine/facts.ts";
import { autogenRules } from "../../engine/legacy/autogen.ts";
import { ANNOTATIONS } from "../../names.ts";
import { type JsonObject, objectAt, objectsAt, stringAt, stringsAt } from "../../values/json.ts";
import { annotationOf, nameOf } from "../../values/objects.ts";
import { matchesAnyWildcard } from "../../values/wildcard.ts";
import { lower } from "./cel/lower.ts";
import { print } from "./cel/print.ts";
import { Facts, simplify } from "./cel/simplify.ts";
import { among, and, type Cel, equal, FALSE, literal, not, somePart, TRUE } from "./cel/tree.ts";
import { decline, within } from "./declined.ts";
import { translateConditions } from "./expressions/conditions.ts";
import { withContext } from "./expressions/context.ts";
import { Scope } from "./expressions/scope.ts";
import { Trouble } from "./expressions/trouble.ts";
import { noteLimits } from "./limits.ts";
import { CEL_API_VERSION, type ConvertedRule, metadataOf } from "./policy.ts";
import { blockTest } from "./rules/match.ts";
import { REQUEST_KIND, Subject } from "./subject.ts";

/** An exception names the rules of Pod controllers one by one, and the CEL policy holds them all. */
function namedKinds({ name, source: { policy, rule, setting } }: ConvertedRule, ruleNames: readonly string[]): Cel {
  const index = objectsAt(policy, "spec", "rules").indexOf(rule);
  const variants = [
    { name, kinds: ["Pod"] },
    ...autogenRules(policy)
      .filter(({ from }) => from === index)
      .map((each) => ({ name: each.name, kinds: each.controllers })),
  ];
  const named = variants.filter((each) => matchesAnyWildcard(ruleNames, each.name));
  return named.length === variants.length
    ? TRUE
    : setting.controllers.length === 0
      ? FALSE
      : among(REQUEST_KIND, literal(named.flatMap(({ kinds }) => kinds)));
}

function conditionOf(exception: JsonObject, converted: ConvertedRule, ruleNames: readonly string[], home: string): Cel {
  const { policy, rule, setting, operations } = converted.source;
  const named = namedKinds(converted, ruleNames);
  if (named.id === FALSE.id) return FALSE;
  const spec = objectAt(exception, "spec") ?? {};
  if (objectsAt(spec, "podSecurity").length > 0)
    within(["podSecurity"], () => decline("a CEL exception cannot excuse single Pod Security controls"));
  if (spec.background === false && objectAt(policy, "spec")?.background !== false)
    within(["background"], () =>
      decline(
        "a CEL exception cannot be kept out of background scans",
        "remove background: false, or turn off the policy's",
      ),
    );
  // Autogen moves nothing in an exception.
  const subject = new Subject({ ...setting, controllers: [], template: undefined }, operations);
  const trouble = new Trouble();
  const matches = within(["match"], () =>
    blockTest(objectAt(spec, "match"), subject, { whenUnknown: false, followsAutogen: false }),
  );
  const { holds } = within(["conditions"], () =>
    translateConditions(spec.conditions, withContext(rule, new Scope(subject)), trouble),
  );
  if (trouble.raises.id !== FALSE.id)
    within(["conditions"], () => decline("an exception whose conditions make a lookup cannot be converted"));
  // `policyRefs` has no namespace, so it names the policy's namesakes in every other one too.
  const isHome = home ? equal(subject.namespace, literal(home)) : TRUE;
  return simplify(subject.inlined(and(isHome, named, matches, not(trouble.fails), holds)));
}

/** What a legacy exception says of one converted policy. */
export function convertException(
  exception: JsonObject,
  facts: PolicyFacts,
  rules: readonly ConvertedRule[],
): JsonObject[] {
  const key = qualifiedName(facts);
  const targets = objectsAt(exception, "spec", "exceptions");
  const ruleNames = targets
    .filter((each) => stringAt(each, "policyName") === key)
    .flatMap((each) => stringsAt(each, "ruleNames"));
  const byCondition = new Map<string, JsonObject[]>();
  for (const rule of rules) {
    const condition = within(["spec"], () => conditionOf(exception, rule, ruleNames, facts.namespace));
    if (somePart(condition, ({ definition }) => definition !== undefined))
      decline("the exception's conditions need variables, which a CEL exception lacks");
    noteLimits(condition, new Facts(), rule.source.setting.notes);
    const text = print(lower(condition));
    if (condition.id !== FALSE.id) byCondition.set(text, [...(byCondition.get(text) ?? []), ...rule.policies]);
  }
  const isAlone = byCondition.size === 1 && targets.every((each) => each.policyName === key);
  const nameFor = (policy: JsonObject | undefined): string =>
    [nameOf(exception), ...(isAlone ? [] : [facts.namespace, nameOf(policy)])].filter(Boolean).join("-");
  const expiresAt = annotationOf(exception, ANNOTATIONS.expiresAt);
  return [...byCondition].map(([expression, policies]) => ({
    apiVersion: CEL_API_VERSION,
    kind: "PolicyException",
    metadata: metadataOf(exception, nameFor(policies[0]), [ANNOTATIONS.expiresAt]),
    spec: {
      policyRefs: policies.map((policy) => ({ name: nameOf(policy), kind: policy.kind ?? "" })),
      ...(expiresAt !== undefined && { expiresAt }),
      ...(expression !== "true" && { matchConditions: [{ name: "match", expression }] }),
    },
  }));
}
