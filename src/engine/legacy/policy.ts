import { lazy } from "../../values/bounded-cache.ts";
import { booleanAt, type JsonObject, objectAt, objectsAt, stringAt } from "../../values/json.ts";
import { matchesWildcard } from "../../values/wildcard.ts";
import type { PolicyFacts, RuleFacts } from "../facts.ts";
import { qualifiedName } from "../facts.ts";
import type { PolicyKind, RuleType } from "../kinds.ts";
import { identityOf } from "../kinds.ts";
import { compileMatch, filtersOf, selectorsOf } from "../match/block.ts";
import { namesOnlySorts, namesRequester, type RequestTest } from "../match/filter.ts";
import type { CompiledPolicy, Phase } from "../policy.ts";
import type { Request } from "../request.ts";
import { AUDIT, type Enforcement, type RuleResult, resultOf } from "../result.ts";
import type { Tracer } from "../site.ts";
import { Site } from "../site.ts";
import { bySort } from "../sort.ts";
import { type AutogenRule, autogenRules, inAnyVersion } from "./autogen.ts";
import { compileMatchConditions } from "./match-conditions.ts";
import { Place, type Usage } from "./place.ts";
import { checkPolicy } from "./policy-checks.ts";
import { allowingExistingViolations, compileRule, type RuleOwner, type RuleRun, ruleTypesOf } from "./rule.ts";
import { compileEnforcement, type EnforcementChoice } from "./validate/enforcement.ts";

interface Rule {
  readonly facts: RuleFacts;
  readonly matches: RequestTest;
  /** Whether `matches` gives one answer for all requests of a sort. */
  readonly matchesBySort: boolean;
  /** Set where that answer is known to be yes. */
  readonly isMatched: boolean;
  readonly enforcement: (request: Request) => Enforcement;
  readonly run: () => RuleRun;
  readonly allowsExistingViolations: boolean;
}

function enforcementOf(rule: JsonObject, site: Site, spec: JsonObject, specSite: Site): EnforcementChoice {
  const verifications = objectsAt(rule, "verifyImages");
  const enforces = ({ failureAction }: JsonObject): boolean => String(failureAction).toLowerCase() === "enforce";
  // One entry that enforces makes the whole rule do so.
  const block =
    objectAt(rule, "validate") ??
    verifications.find(enforces) ??
    verifications.find(({ failureAction }) => failureAction) ??
    verifications[0];
  return block ? compileEnforcement(block, site.at("validate"), spec, specSite) : { mayDeny: false, of: () => AUDIT };
}

/** It can only repeat the mistakes of its original, so it compiles when it first meets a controller. */
function twinOf(original: Rule, autogen: AutogenRule, owner: RuleOwner, tracer: Tracer | undefined): Rule {
  const { name, from, blocks, rule, controllers } = autogen;
  const { type, mayDeny, traits, lookups } = original.facts;
  const site = lazy(() => new Site([], tracer).at("spec", "rules", from).inRule(name));
  const named = lazy(() => compileMatch(inAnyVersion(blocks), site(), owner.namespace));
  const selectors = selectorsOf(objectAt(blocks, "match"));
  return {
    ...original,
    facts: {
      name,
      type,
      selectors,
      isAutogen: true,
      mayDeny,
      traits,
      lookups,
      get source() {
        return rule();
      },
    },
    matches: (request) => named()(request) && controllers.includes(request.kind.kind),
    run: lazy(() => compileRule(rule(), new Place(site()), owner)),
  };
}

/** A ClusterPolicy or a Policy. */
export function compileLegacyPolicy(document: JsonObject, documentSite: Site, policyKind: PolicyKind): CompiledPolicy {
  const identity = identityOf(document);
  const owner: RuleOwner = { ...identity, key: qualifiedName(identity) };
  const spec = objectAt(document, "spec") ?? {};
  const specSite = documentSite.at("spec");
  const usages: Usage[] = [];

  const build = (rule: JsonObject, index: number): Rule => {
    const name = stringAt(rule, "name") ?? "";
    const place = new Place(specSite.at("rules", index).inRule(name));
    const matches = compileMatch(rule, place.site, identity.namespace);
    const run = compileRule(rule, place, owner);
    usages[index] = place.usage;
    const { traits } = place.site;
    const { mayDeny, of } = enforcementOf(rule, place.site, spec, specSite);
    const filters = ["match", "exclude"].flatMap((block) => filtersOf(objectAt(rule, block)).filters);
    if (filters.some(({ filter }) => namesRequester(filter))) traits.add("readsRequester");
    const [type = "validate"] = ruleTypesOf(rule);
    // What a CEL rule finds without looking at the object is no violation that the object could have had before.
    const forbidsRequest = objectAt(rule, "validate", "cel") !== undefined && !traits.has("readsObject");
    const selectors = selectorsOf(objectAt(rule, "match"));
    return {
      facts: {
        name,
        type,
        selectors,
        isAutogen: false,
        mayDeny,
        traits,
        lookups: [...place.usage.lookups],
        source: rule,
      },
      matches,
      matchesBySort: !identity.namespace && filters.every(({ filter }) => namesOnlySorts(filter)),
      isMatched: false,
      enforcement: of,
      run: () => run,
      allowsExistingViolations:
        type === "validate" && !forbidsRequest && booleanAt(rule, "validate", "allowExistingViolations") !== false,
    };
  };

  const written = objectsAt(spec, "rules").map(build);
  const generated = autogenRules(document);
  const twins = generated.flatMap((autogen) => {
    const original = written[autogen.from];
    return original ? twinOf(original, autogen, owner, documentSite.tracer) : [];
  });
  const rules = [...written, ...twins];
  const failurePolicy = stringAt(spec, "webhookConfiguration", "failurePolicy") ?? stringAt(spec, "failurePolicy");
  const facts: PolicyFacts = {
    ...identity,
    policyKind,
    dialect: "legacy",
    document,
    rules: rules.map((rule) => rule.facts),
    admission: spec.admission !== false,
    background: spec.background !== false,
    failurePolicy: failurePolicy === "Ignore" ? "Ignore" : "Fail",
    get autogen(): JsonObject {
      return generated.length > 0 ? { rules: generated.map(({ rule }) => rule()) } : {};
    },
  };
  checkPolicy(facts, usages, documentSite);

  const run: Partial<Record<RuleType, Phase>> = {};
  const guard = compileMatchConditions(facts, documentSite);
  for (const type of ["mutate", "verifyImages", "validate", "generate", "mutateExisting"] as const) {
    const own = rules.filter(
      (rule) => rule.facts.type === type || (type === "validate" && rule.facts.type === "verifyImages"),
    );
    if (own.length > 0)
      run[type] = guard(
        phaseOf(
          type,
          documentSite.tracer ? () => own : bySort((request) => mayMatch(own, request)),
          facts,
          spec.applyRules === "One",
        ),
        own,
      );
  }
  return { facts, run };
}

/** Of a rule and its autogen twins, at most one is for a given kind. Most rules ask about nothing else. */
function mayMatch(rules: readonly Rule[], request: Request): Rule[] {
  const name = request.parentKind ?? request.kind.kind;
  return rules.flatMap((rule) => {
    if (!rule.facts.selectors.some(({ kind = "" }) => matchesWildcard(kind, name))) return [];
    if (!rule.matchesBySort) return [rule];
    return rule.matches(request) ? [{ ...rule, isMatched: true }] : [];
  });
}

function phaseOf(
  type: RuleType,
  rulesFor: (request: Request) => readonly Rule[],
  policy: PolicyFacts,
  stopsAtFirst: boolean,
): Phase {
  const cascades = type === "mutate" || type === "verifyImages";
  return (original, evaluation) => {
    const results: RuleResult[] = [];
    let request = original;
    let patched: JsonObject | undefined;
    for (const rule of request.isPayload ? [] : rulesFor(request)) {
      if (patched && patched !== request.object) request = { ...request, object: patched };
      if (!rule.isMatched && !rule.matches(request)) continue;
      const enforcement = rule.enforcement(request);
      const mayStay = enforcement.deny && rule.allowsExistingViolations && request.operation === "UPDATE";
      const run = mayStay ? allowingExistingViolations(rule.run(), rule.matches) : rule.run();
      const current = request;
      for (const verdict of evaluation.rule(rule.facts, (host) => run(type, current, evaluation, host))) {
        results.push(resultOf(policy, rule.facts.name, rule.facts.type, enforcement, verdict));
        if (cascades && verdict.patched) patched = verdict.patched;
      }
      if (stopsAtFirst && results.some(({ status }) => status === "pass" || status === "fail")) break;
    }
    return results;
  };
}
