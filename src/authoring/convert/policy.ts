import type { PolicyFacts, RuleFacts } from "../../engine/facts.ts";
import { CEL_GROUP } from "../../engine/kinds.ts";
import { AUTOGEN_ANNOTATION } from "../../engine/legacy/autogen.ts";
import type { Operation } from "../../engine/request.ts";
import { type JsonObject, jsonEquals, numberAt, objectAt, objectsAt } from "../../values/json.ts";
import { decline, within } from "./declined.ts";
import { Lookups } from "./expressions/lookups.ts";
import { convertCleanup } from "./rules/cleanup.ts";
import type { Draft, Source } from "./rules/draft.ts";
import { convertGeneration } from "./rules/generate.ts";
import { typesOf } from "./rules/match.ts";
import { convertMutation, convertTargetMutation } from "./rules/mutate.ts";
import { convertValidation, ignoresErrors } from "./rules/validate.ts";
import { convertImageVerification } from "./rules/verify-images.ts";
import { describeTypes } from "./subject.ts";
import { type Catalog, isConnection, type Type } from "./types.ts";

export const CEL_API_VERSION = `${CEL_GROUP}/v1`;

/** The policies that stand for one legacy rule. */
export interface ConvertedRule {
  readonly name: string;
  readonly source: Source;
  readonly policies: readonly JsonObject[];
}

const CONVERTERS: Readonly<Record<RuleFacts["type"], (source: Source) => Draft[]>> = {
  validate: convertValidation,
  mutate: convertMutation,
  mutateExisting: convertTargetMutation,
  generate: convertGeneration,
  delete: convertCleanup,
  verifyImages: convertImageVerification,
};

/** These describe the legacy document, and would be untrue of its conversion. */
const DROPPED_ANNOTATIONS = [
  AUTOGEN_ANNOTATION,
  "kubectl.kubernetes.io/last-applied-configuration",
  "policies.kyverno.io/minversion",
  "kyverno.io/kyverno-version",
];

export function metadataOf(document: JsonObject, name: string, dropped: readonly string[] = []): JsonObject {
  const { namespace, labels, annotations } = objectAt(document, "metadata") ?? {};
  const kept = Object.entries(objectAt(annotations) ?? {}).filter(
    ([key]) => ![...DROPPED_ANNOTATIONS, ...dropped].includes(key),
  );
  const isNamespaced = namespace !== undefined && !String(document.kind).startsWith("Cluster");
  return {
    name,
    ...(isNamespaced && { namespace }),
    ...(labels ? { labels } : {}),
    ...(kept.length > 0 && { annotations: Object.fromEntries(kept) }),
  };
}

/** Those that a cluster puts to a rule. Offline, a connection's options are judged as a creation. */
function operationsFor({ type, traits, selectors }: RuleFacts, types: readonly Type[]): Operation[] {
  if (type === "delete") return ["CREATE"];
  const asksForDeletion =
    traits.has("asksForDeletion") || selectors.some(({ operations }) => operations?.includes("DELETE"));
  const isDeletable = types.some(({ subResource }) => subResource === "" || subResource === "*");
  const deletes =
    isDeletable && (type === "validate" || type === "mutateExisting" || (type === "generate" && asksForDeletion));
  const connects = types.some((each) => isConnection(each) || each.subResource === "*");
  return types.every(isConnection)
    ? ["CREATE", "CONNECT"]
    : ["CREATE", "UPDATE", ...(deletes ? ["DELETE" as const] : []), ...(connects ? ["CONNECT" as const] : [])];
}

/** The name of each rule's policy. Mutations run in the order of their names, so those are numbered if need be. */
function namesOf({ name }: PolicyFacts, rules: readonly RuleFacts[]): string[] {
  if (rules.length === 1) return [name];
  const plain = rules
    .map((rule) =>
      rule.name
        .toLowerCase()
        .replace(/[^a-z0-9]+/g, "-")
        .replace(/^-|-$/g, ""),
    )
    .map((each) => (each.startsWith(`${name}-`) ? each.slice(name.length + 1) : each));
  const mutations = plain.filter((_, at) => rules[at]?.type === "mutate");
  const isFit =
    new Set(plain).size === plain.length && !plain.includes("") && jsonEquals(mutations, mutations.toSorted());
  return plain.map((each, at) => {
    const number = String(at + 1).padStart(String(rules.length).length, "0");
    const full = [name, isFit ? "" : number, each].filter(Boolean).join("-");
    // A policy's name goes into labels.
    return full.length <= 57
      ? full
      : `${`${name.slice(0, 50).replace(/[-.]+$/, "")}-${number}-${each}`.slice(0, 57).replace(/[-.]+$/, "")}`;
  });
}

function completed({ family, spec }: Draft, { policy, rule }: Source, facts: PolicyFacts): JsonObject {
  if (family === "Deleting") return spec;
  const judges = family === "Validating" || family === "ImageValidating";
  const evaluation = {
    ...(!facts.admission && { admission: { enabled: false } }),
    ...(!facts.background &&
      family !== "Generating" &&
      !spec.targetMatchConstraints && { background: { enabled: false } }),
    ...(!judges && rule.skipBackgroundRequests === false && { skipBackgroundRequests: false }),
    ...objectAt(spec, "evaluation"),
  };
  const timeoutSeconds =
    numberAt(policy, "spec", "webhookConfiguration", "timeoutSeconds") ??
    numberAt(policy, "spec", "webhookTimeoutSeconds");
  // Where the original has autogen the controllers are among the resource rules, and a CEL policy must not add its own.
  const [first, ...others] = objectsAt(spec, "matchConstraints", "resourceRules");
  const wouldAutogen = family !== "Generating" && others.length === 0 && jsonEquals(first?.resources, ["pods"]);
  const { evaluation: _own, validationActions, ...rest } = spec;
  return {
    ...(validationActions ? { validationActions } : {}),
    ...(family !== "Generating" && ignoresErrors(policy) && { failurePolicy: "Ignore" }),
    ...(Object.keys(evaluation).length > 0 && { evaluation }),
    ...(timeoutSeconds !== undefined && { webhookConfiguration: { timeoutSeconds } }),
    ...(wouldAutogen && { autogen: { podControllers: { controllers: ["none"] } } }),
    ...rest,
  };
}

/** One CEL policy for each rule. Throws Declined. `notes` receives what the operator should know. */
export function convertPolicy(facts: PolicyFacts, catalog: Catalog, notes: Set<string>): ConvertedRule[] {
  const policy = facts.document;
  const rules = facts.rules.filter(({ isAutogen }) => !isAutogen);
  if (objectAt(policy, "spec")?.applyRules === "One" && rules.length > 1)
    within(["spec", "applyRules"], () =>
      decline(
        "CEL policies cannot stop at the first rule that applies",
        "make the rules' preconditions exclude each other, and remove applyRules",
      ),
    );
  const names = namesOf(facts, rules);
  return rules.map((own, index) =>
    within(own.type === "delete" ? ["spec"] : ["spec", "rules", index], () => {
      const rule = own.source;
      const { types, controllers } = within(["match"], () => typesOf(policy, rule, catalog));
      for (const { kind, resource, namespaced } of types)
        if (namespaced === undefined && kind !== "*")
          notes.add(
            `The plural of ${kind} is taken to be ${resource}. With its CRD, --crd confirms that and gives shorter expressions.`,
          );
      const isMutation = own.type === "mutate";
      const lookups = new Lookups(catalog, facts.namespace);
      const setting = {
        types,
        controllers,
        ...describeTypes(types, controllers, isMutation),
        lookups,
        notes,
        isMutation,
        hasImageExtractors: rule.imageExtractors !== undefined,
      };
      const source = { policy, rule, traits: own.traits, setting, operations: operationsFor(own, types) };
      const policies = CONVERTERS[own.type](source).map((draft) => ({
        apiVersion: CEL_API_VERSION,
        kind: `${facts.policyKind.namespaced ? "Namespaced" : ""}${draft.family}Policy`,
        metadata: metadataOf(policy, [names[index], draft.suffix].filter(Boolean).join("-")),
        spec: completed(draft, source, facts),
      }));
      return { name: own.name, source, policies };
    }),
  );
}
