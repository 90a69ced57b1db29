import { resolveSelector } from "../../cluster/selectors.ts";
import type { PolicyFindings } from "../../cluster/webhooks/policy-findings.ts";
import { ALLOW, type Decision } from "../../cluster/webhooks/review.ts";
import { NO_RESOURCE_RULE } from "../../engine/cel/policy.ts";
import type { Compilation } from "../../engine/compile.ts";
import type { PolicyFacts, Selector } from "../../engine/facts.ts";
import { CEL_GROUP, loadedKindOf } from "../../engine/kinds.ts";
import type { CompiledPolicy } from "../../engine/policy.ts";
import { errorTexts, formatDiagnostic, joinErrors } from "../../evaluate/diagnostics.ts";
import { loadException, loadPolicy } from "../../evaluate/policy-loader.ts";
import type { DiscoveredResource } from "../../kube/discovery.ts";
import { checkGlobalContextEntry } from "../../lookups/cluster/global-context.ts";
import { type JsonObject, jsonEquals, objectAt, valueAt } from "../../values/json.ts";
import { namespaceOf } from "../../values/objects.ts";
import { hasWildcard } from "../../values/wildcard.ts";
import { skippedBootstrapKinds } from "./bootstrap.ts";
import type { AdmissionDeps } from "./deps.ts";
import type { AdmissionHooks } from "./hooks.ts";
import { adviceOn } from "./policy-advice.ts";
import { mistakesIn } from "./policy-mistakes.ts";
import type { Registration } from "./registration.ts";
import type { AdmissionSettings } from "./settings.ts";

type Deps = Pick<AdmissionDeps, "client" | "policies">;

const AUTOGEN_ANNOTATION = ["metadata", "annotations", "pod-policies.kyverno.io/autogen-controllers"];

/** A stored object that is no longer valid can still be labelled, annotated and released from its finalizers. */
function changesMeaning(request: JsonObject): boolean {
  const same = (...path: string[]): boolean =>
    jsonEquals(valueAt(request.object, ...path), valueAt(request.oldObject, ...path));
  return request.operation !== "UPDATE" || !same("spec") || !same(...AUTOGEN_ANNOTATION);
}

function warningsOf({ diagnostics }: Compilation<unknown>): string[] {
  return diagnostics
    .filter(({ severity, code }) => severity === "warning" && code !== "background")
    .map(formatDiagnostic);
}

function decisionOf(findings: readonly PolicyFindings[]): Decision {
  const errors = findings.flatMap((found) => found.errors ?? []);
  return {
    denial: errors.length > 0 ? joinErrors(errors) : undefined,
    warnings: [...new Set(findings.flatMap((found) => found.warnings ?? []))],
  };
}

export interface CheckParts {
  readonly registration: Pick<Registration, "objectionTo" | "placementsOf">;
  readonly hooks: Pick<AdmissionHooks, "policyChecks">;
  readonly settings: AdmissionSettings;
}

/** Refuses a policy that cannot run in this cluster, with the cause. */
export async function checkPolicy(
  request: JsonObject,
  deps: Deps,
  { registration, hooks, settings }: CheckParts,
): Promise<Decision> {
  const document = objectAt(request, "object");
  if (!document || !changesMeaning(request)) return ALLOW;
  const compilation = loadPolicy(document);
  const { compiled } = compilation;
  if (!compiled) {
    const errors = errorTexts(compilation);
    // Kyverno repeats a CEL policy's errors as warnings, and scripts match on the whole output.
    return decisionOf([
      { errors, warnings: loadedKindOf(document)?.group === CEL_GROUP ? errors : warningsOf(compilation) },
    ]);
  }
  // Offline these are warnings, since nothing is scanned there.
  const backgroundErrors = compilation.diagnostics.filter(({ code }) => code === "background").map(formatDiagnostic);
  const findings = [
    { warnings: warningsOf(compilation), errors: backgroundErrors },
    { warnings: adviceOn(compiled.facts), errors: mistakesIn(compiled.facts) },
    checkScope(compiled.facts),
    checkCalls(compiled.facts, settings),
    await checkKinds(compiled.facts, deps),
    settings.excludeBootstrapResources ? checkBootstrap(compiled.facts, deps, registration) : {},
  ];
  const early = decisionOf(findings);
  if (early.denial !== undefined) return early;
  const old = objectAt(request, "oldObject");
  const later = await Promise.all([
    checkWebhooks(compiled, registration),
    ...hooks.policyChecks.map((check) => check(compiled, old)),
  ]);
  return decisionOf([...findings, ...later]);
}

async function checkWebhooks(
  policy: CompiledPolicy,
  registration: CheckParts["registration"],
): Promise<PolicyFindings> {
  const objection = await registration.objectionTo(policy);
  return { errors: objection ? [objection] : [] };
}

/** Offline, a DeletingPolicy without `matchConstraints` judges payloads. A cluster has none to give it. */
function checkScope({ policyKind, document }: PolicyFacts): PolicyFindings {
  if (policyKind.family !== "DeletingPolicy" || objectAt(document, "spec", "matchConstraints")) return {};
  const errors = [`spec.matchConstraints: ${NO_RESOURCE_RULE}`];
  return { errors, warnings: errors };
}

function checkCalls({ namespace, rules }: PolicyFacts, settings: AdmissionSettings): PolicyFindings {
  const refused =
    namespace && !settings.allowHTTPInNamespacedPolicies && rules.some(({ lookups }) => lookups.includes("http"));
  return {
    errors: refused
      ? [
          "spec: Forbidden: HTTP calls are not allowed in namespaced policies; an operator can set --allowHTTPInNamespacedPolicies",
        ]
      : [],
  };
}

function checkBootstrap(
  policy: PolicyFacts,
  { client }: Deps,
  registration: CheckParts["registration"],
): PolicyFindings {
  const warnings = skippedBootstrapKinds(policy, registration.placementsOf(policy), client.discovery.resources).map(
    (kind) =>
      `any rule on a ${kind} is not run at admission: --exclude-bootstrap-resources keeps that kind from fail-closed policies`,
  );
  return { warnings };
}

function describeKind({ group, version, kind, subResource }: Selector): string {
  return [group, version]
    .filter((part) => part && part !== "*")
    .concat(kind ?? [], subResource || [])
    .join("/");
}

async function checkKinds(policy: PolicyFacts, { client }: Deps): Promise<PolicyFindings> {
  if (policy.dialect !== "legacy") return {};
  const rules = policy.rules.filter(({ isAutogen }) => !isAutogen);
  const isUnknown = (selector: Selector, served: readonly DiscoveredResource[]): boolean =>
    !hasWildcard(selector.kind ?? "*") && resolveSelector(selector, served).length === 0;
  let served = client.discovery.resources;
  // The CRD may have been created a moment ago.
  if (rules.some(({ selectors }) => selectors.some((selector) => isUnknown(selector, served))))
    served = await client.discovery.refresh();
  const errors: string[] = [];
  const warnings: string[] = [];
  for (const { name, selectors } of rules) {
    const where = name ? `rule ${name}` : "spec.match";
    const unknown = selectors.filter((selector) => isUnknown(selector, served));
    // A policy is often applied before the CRD that it guards. With no API group and no known kind, it may be a typo.
    const mayBeTypo = unknown.length === selectors.length && unknown.every(({ group }) => (group ?? "*") === "*");
    for (const selector of unknown) {
      const text = `the kind defined in the all match resource is invalid: unable to convert GVK to GVR for kinds ${describeKind(selector)}: the cluster does not serve it (${where})`;
      if (mayBeTypo) errors.push(`${text}. If its CRD comes later, write GROUP/VERSION/${selector.kind}`);
      else warnings.push(text);
    }
    for (const selector of policy.namespace ? selectors : []) {
      const found = hasWildcard(selector.kind ?? "*") ? [] : resolveSelector(selector, served);
      if (found.length === 0 || found.some(({ type }) => type.namespaced)) continue;
      errors.push(
        `${where}: Forbidden: Cluster type resource '${describeKind(selector)}' is not allowed in a namespaced policy`,
      );
    }
  }
  return { errors, warnings };
}

/** Refuses an exception that cannot be used, and warns of one that will not count. */
export function checkException(request: JsonObject, { policies }: Deps, settings: AdmissionSettings): Decision {
  const document = objectAt(request, "object");
  if (!document || !changesMeaning(request)) return ALLOW;
  const compilation = loadException(document);
  const warnings = warningsOf(compilation);
  if (!settings.enablePolicyException)
    warnings.push("PolicyException resources would not be processed until it is enabled.");
  else if (!policies.honoursExceptionsIn(namespaceOf(document)))
    warnings.push("PolicyException resource namespace must match the defined namespace.");
  return decisionOf([{ errors: errorTexts(compilation), warnings }]);
}

export function checkGlobalContext(request: JsonObject): Decision {
  const document = objectAt(request, "object");
  return document && changesMeaning(request) ? decisionOf([{ errors: checkGlobalContextEntry(document) }]) : ALLOW;
}
