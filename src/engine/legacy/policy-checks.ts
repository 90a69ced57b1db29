import { findKind, knownKinds } from "../../schemas/kinds.ts";
import {
  arrayAt,
  booleanAt,
  type JsonObject,
  numberAt,
  objectAt,
  objectsAt,
  stringAt,
  stringsAt,
} from "../../values/json.ts";
import type { PolicyFacts, RuleFacts } from "../facts.ts";
import { filtersOf, kindsOf } from "../match/block.ts";
import { namesRequester } from "../match/filter.ts";
import type { Site } from "../site.ts";
import type { Usage } from "./place.ts";
import { ruleTypesOf } from "./rule.ts";

const BACKGROUND_HINT = "set spec.background to false";

/** The mistakes that no single field shows. `usages` are in the order of `spec.rules`. */
export function checkPolicy(policy: PolicyFacts, usages: readonly Usage[], documentSite: Site): void {
  const site = documentSite.at("spec");
  const spec = objectAt(policy.document, "spec") ?? {};
  const rules = policy.rules.filter(({ isAutogen }) => !isAutogen);
  if (policy.name.length > 63)
    documentSite.at("metadata", "name").error("invalid", "Too long: may not be more than 63 bytes");
  if (!policy.admission && !policy.background)
    site.error("invalid", "disabling both admission and background processing is not allowed");
  if (!policy.admission && rules.some(({ type }) => type !== "validate")) {
    site.at("admission").error("invalid", "disabling admission processing is only allowed with validation policies");
  }
  for (const path of [["webhookTimeoutSeconds"], ["webhookConfiguration", "timeoutSeconds"]]) {
    const seconds = numberAt(spec, ...path) ?? 1;
    if (seconds < 1 || seconds > 30)
      site.at(...path).error("invalid", "the timeout value must be between 1 and 30 seconds");
  }
  if (policy.namespace && arrayAt(spec, "validationFailureActionOverrides").length > 0) {
    site
      .at("validationFailureActionOverrides")
      .error("invalid", "Use of validationFailureActionOverrides is supported only with ClusterPolicy");
  }
  // Mutations of existing objects run in the background whatever `background` says, with the trigger's requester.
  const isScanned = policy.background && !rules.some(({ type }) => type === "mutateExisting");
  for (const [index, rule] of rules.entries()) {
    const here = site.at("rules", index).inRule(rule.name);
    if (rules.findIndex(({ name }) => name === rule.name) < index)
      here.at("name").error("invalid", `Duplicate rule name: '${rule.name}'`);
    checkRule(rule, policy, here);
    if (isScanned) checkBackgroundRule(rule, usages[index], here);
  }
}

function checkRule({ name, source }: RuleFacts, policy: PolicyFacts, site: Site): void {
  const types = ruleTypesOf(source);
  if (types.length !== 1) {
    site.error(
      "invalid",
      `${types.length === 0 ? "No operation" : "Multiple operations"} defined in the rule '${name}', exactly one of mutate, validate, generate and verifyImages is allowed`,
    );
  }
  if (arrayAt(source, "celPreconditions").length > 0 && !objectAt(source, "validate", "cel")) {
    site.at("celPreconditions").error("invalid", "celPrecondition can only be used with validate.cel");
  }
  const followsPolicyUpdates =
    booleanAt(source, "mutate", "mutateExistingOnPolicyUpdate") ??
    booleanAt(policy.document, "spec", "mutateExistingOnPolicyUpdate");
  if (types[0] === "mutate" && followsPolicyUpdates) {
    site.at("mutate").error("invalid", "targets must be specified when mutateExistingOnPolicyUpdate is set");
  }
  checkMatch(source, site);
  if (!policy.namespace) return;
  for (const [index, target] of objectsAt(source, "mutate", "targets").entries()) {
    const namespace = stringAt(target, "namespace");
    if (namespace && namespace !== policy.namespace && !namespace.includes("{{")) {
      site
        .at("mutate", "targets", index, "namespace")
        .error("invalid", "a namespaced policy can mutate only its own namespace");
    }
  }
}

/** Also for a cleanup policy's spec. */
export function checkMatch(owner: JsonObject, site: Site): void {
  const match = objectAt(owner, "match");
  const { filters } = filtersOf(match);
  const isSet = (filter: JsonObject): boolean =>
    namesRequester(filter) || Object.keys(objectAt(filter, "resources") ?? {}).length > 0;
  if (!filters.some(({ filter }) => isSet(filter)))
    site.at("match").error("invalid", "match cannot be empty", "name at least one kind");
  else if (kindsOf(match).length === 0) site.at("match").warn("invalid", "no kind is named, so every kind is matched");
  for (const name of ["match", "exclude"]) {
    const block = objectAt(owner, name);
    if (
      block &&
      filtersOf(block).filters.some(({ path }) => path.length > 0) &&
      (namesRequester(block) || hasContent(objectAt(block, "resources")))
    ) {
      site.at(name).error("invalid", `Can't specify any/all together with ${name} resources`);
    }
    for (const { filter, path } of filtersOf(block).filters) {
      const kinds = stringsAt(filter, "resources", "kinds");
      if (kinds.includes("*") && kinds.length > 1)
        site
          .at(name, ...path, "resources", "kinds")
          .error("invalid", "wildcard policy can not deal with more than one kind");
    }
  }
}

function hasContent(resources: JsonObject | undefined): boolean {
  return Object.values(resources ?? {}).some((value) => value !== null && Object.keys(value).length > 0);
}

function isSubresourceKind(kind: string): boolean {
  return (
    !findKind("", kind) && knownKinds().some(({ subresources }) => subresources.some((sent) => sent.kind.kind === kind))
  );
}

function checkBackgroundRule(rule: RuleFacts, usage: Usage | undefined, site: Site): void {
  for (const read of usage?.requesterReads ?? []) {
    read.site.error(
      "background",
      `variable {{${read.variable}}} is not allowed in a policy that runs in the background`,
      BACKGROUND_HINT,
    );
  }
  for (const name of ["match", "exclude"]) {
    for (const { filter, path } of filtersOf(objectAt(rule.source, name)).filters) {
      if (namesRequester(filter))
        site
          .at(name, ...path)
          .error(
            "background",
            "invalid variable used: a policy that runs in the background cannot match users or roles",
            BACKGROUND_HINT,
          );
    }
  }
  const mayBeSubresource = (kind: string): boolean => kind !== "Pod" && isSubresourceKind(kind);
  if (
    rule.type === "validate" &&
    rule.selectors.some(({ kind = "", subResource }) => subResource !== "" || mayBeSubresource(kind))
  ) {
    // Such a rule runs well enough, so only admission refuses it, as Kyverno does.
    site.at("match").warn("background", "background scan enabled with subresource", BACKGROUND_HINT);
  }
}
