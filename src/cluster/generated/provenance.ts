import type { Family, Identity } from "../../engine/kinds.ts";
import { POLICY_KINDS, policyKey } from "../../engine/kinds.ts";
import { OPERATIONS, type Operation, type Requester } from "../../engine/request.ts";
import { ANNOTATIONS, GENERATE_LABEL_PREFIX, LABELS, type Names } from "../../names.ts";
import { formatApiVersion, parseApiVersion } from "../../values/api-version.ts";
import { booleanAt, type Json, type JsonObject, objectAt, stringAt, stringsAt } from "../../values/json.ts";
import { annotationOf, keyOf, labelOf, nameOf, type Reference, referenceTo } from "../../values/objects.ts";

/** The request that an object was generated for, so that it can be asked again of the trigger as it is now. */
export type Occasion = {
  readonly operation: Operation;
  /** Kept only for a rule that reads it. */
  readonly requester?: Requester;
  /** A deletion, or a request on a subresource: it happened once, and says nothing of how the trigger is now. */
  readonly once?: boolean;
};

/** What Keelson adds to Kyverno's labels, in an annotation. */
export interface Origin extends Occasion {
  /** The policy's key and the rule's name, which labels may have had to shorten. */
  readonly policy: string;
  readonly rule: string;
  readonly triggerName: string;
  readonly shape: string;
  readonly cascades: boolean;
  /** The object's own `namespace/name`. A copy that someone made elsewhere is not ours. */
  readonly at: string;
  /** The labels and annotations that the policy set, so that one that it drops can be told from someone else's. */
  readonly keys: readonly string[];
}

export const POLICY_NAME_LABEL = `${GENERATE_LABEL_PREFIX}policy-name`;

/** The same for every version of a type. */
export function addressOf(object: JsonObject): string {
  return `${parseApiVersion(String(object.apiVersion)).group}/${object.kind}/${keyOf(object)}`;
}

export function labelValue(text: string): string {
  return text
    .replace(/[^\w.-]+/g, "-")
    .slice(0, 63)
    .replace(/^[\W_]+|[\W_]+$/g, "");
}

export function generateLabel(object: JsonObject, name: string): string {
  return labelOf(object, GENERATE_LABEL_PREFIX + name) ?? "";
}

function referenceLabels(role: string, { apiVersion, kind, namespace, uid }: Reference): Record<string, string> {
  const { group, version } = parseApiVersion(apiVersion);
  return {
    [`${role}-group`]: group,
    [`${role}-version`]: version,
    [`${role}-kind`]: kind,
    [`${role}-namespace`]: namespace,
    [`${role}-uid`]: uid,
  };
}

/** The labels that Kyverno puts on a generated object. */
export function generateLabels(
  policy: Identity,
  rule: string,
  trigger: Reference,
  source: JsonObject | undefined,
): Record<string, string> {
  const labels = {
    "policy-name": policy.name,
    "policy-namespace": policy.namespace,
    ...(rule && { "rule-name": rule }),
    ...referenceLabels("trigger", trigger),
    ...(source && { ...referenceLabels("source", referenceTo(source)), "source-name": nameOf(source) }),
  };
  return Object.fromEntries(
    Object.entries(labels).map(([name, value]) => [GENERATE_LABEL_PREFIX + name, labelValue(value)]),
  );
}

export function readJson(text: string | undefined): Json | undefined {
  try {
    return text ? (JSON.parse(text) as Json) : undefined;
  } catch {
    return undefined;
  }
}

export function readReference(value: Json | undefined): Reference {
  const text = (key: string): string => stringAt(value, key) ?? "";
  return {
    apiVersion: text("apiVersion"),
    kind: text("kind"),
    namespace: text("namespace"),
    name: text("name"),
    uid: text("uid"),
  };
}

export function requesterJson({ userInfo, roles, clusterRoles }: Requester): JsonObject {
  return { userInfo, roles: [...roles], clusterRoles: [...clusterRoles] };
}

export function readRequester(value: Json | undefined): Requester | undefined {
  const userInfo = objectAt(value, "userInfo");
  return userInfo && { userInfo, roles: stringsAt(value, "roles"), clusterRoles: stringsAt(value, "clusterRoles") };
}

const origins = new WeakMap<JsonObject, Origin | undefined>();

/** Absent on an object that Kyverno made, and on one whose annotation was damaged. */
export function originOf(object: JsonObject): Origin | undefined {
  if (!origins.has(object)) {
    const value = readJson(annotationOf(object, ANNOTATIONS.origin));
    const text = (key: string): string => stringAt(value, key) ?? "";
    const operation = OPERATIONS.find((known) => known === text("operation"));
    origins.set(
      object,
      operation && {
        operation,
        requester: readRequester(objectAt(value, "requester")),
        once: booleanAt(value, "once"),
        cascades: booleanAt(value, "cascades") === true,
        keys: stringsAt(value, "keys"),
        ...{
          policy: text("policy"),
          rule: text("rule"),
          triggerName: text("triggerName"),
          shape: text("shape"),
          at: text("at"),
        },
      },
    );
  }
  return origins.get(object);
}

/** The key of the policy that generated an object, if one did. */
export function ownerOf(object: JsonObject): string | undefined {
  const origin = originOf(object);
  const [name, namespace] = [generateLabel(object, "policy-name"), generateLabel(object, "policy-namespace")];
  if (!name || !generateLabel(object, "trigger-kind")) return undefined;
  if (origin) return origin.at === keyOf(object) ? origin.policy : undefined;
  // Kyverno labels only a legacy policy's objects with a rule.
  const family: Family = generateLabel(object, "rule-name") ? "ClusterPolicy" : "GeneratingPolicy";
  const kind = POLICY_KINDS.find((each) => each.family === family && each.namespaced === (namespace !== ""));
  return kind && policyKey({ kind: kind.kind, namespace, name });
}

export function isFromRule(object: JsonObject, rule: string): boolean {
  const origin = originOf(object);
  return origin ? origin.rule === rule : generateLabel(object, "rule-name") === labelValue(rule);
}

/** Kyverno has labelled triggers by name, and later by uid, so either may be empty. */
export function triggerOf(object: JsonObject): Reference {
  const label = (name: string): string => generateLabel(object, `trigger-${name}`);
  const apiVersion = formatApiVersion({ group: label("group"), version: label("version") });
  return {
    apiVersion,
    kind: label("kind"),
    namespace: label("namespace"),
    name: originOf(object)?.triggerName ?? label("name"),
    uid: label("uid"),
  };
}

/** Work is queued, and generated objects are grouped, by policy and trigger. */
export function unitKey(policy: string, { apiVersion, kind, namespace, name, uid }: Reference): string {
  return `${policy} ${uid || `${parseApiVersion(apiVersion).group}/${kind}/${namespace}/${name}`}`;
}

/** Selects an installation's UpdateRequests. */
export function ownRequests(names: Names): { readonly namespace: string; readonly labelSelector: string } {
  return { namespace: names.namespace, labelSelector: `${LABELS.managedBy}=${names.installation}` };
}
