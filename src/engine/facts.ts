import type { Lookup } from "../lang/host.ts";
import type { JsonObject } from "../values/json.ts";
import { numberAt, objectAt, objectsAt, stringAt } from "../values/json.ts";
import type { Dialect, Identity, PolicyKind, RuleType } from "./kinds.ts";
import type { Operation } from "./request.ts";
import type { Trait } from "./site.ts";

/** Requests that a rule may match, and perhaps more. Legacy rules name kinds; CEL policies name resources. */
export type Selector = (
  | { readonly kind: string; readonly resource?: undefined }
  | { readonly resource: string; readonly kind?: undefined }
) & {
  /** Each part may hold wildcards. */
  readonly group: string;
  readonly version: string;
  /** Empty for the resource itself. */
  readonly subResource: string;
  /** Absent where the policy names none. */
  readonly operations?: readonly Operation[];
  /** Absent where any namespace may match. May hold wildcards. */
  readonly namespaces?: readonly string[];
  readonly scope?: "Cluster" | "Namespaced";
};

export interface RuleFacts {
  readonly name: string;
  readonly type: RuleType;
  readonly selectors: readonly Selector[];
  readonly isAutogen: boolean;
  /** Whether a `fail` can deny a request. */
  readonly mayDeny: boolean;

  /** What the compiler saw it do. */
  readonly traits: ReadonlySet<Trait>;
  readonly lookups: readonly Lookup["type"][];
  /** The rule as it runs, after autogen: an item of `spec.rules`, or a CEL policy's `spec`. */
  readonly source: JsonObject;
}

/** What can be known of a policy without a request. */
export interface PolicyFacts extends Identity {
  readonly policyKind: PolicyKind;
  readonly dialect: Dialect;
  readonly document: JsonObject;
  readonly rules: readonly RuleFacts[];
  readonly admission: boolean;
  readonly background: boolean;
  readonly failurePolicy: "Fail" | "Ignore";
  /** The value of `status.autogen`, as Kyverno writes it for this kind. */
  readonly autogen: JsonObject;
}

/** `namespace/name`, or the name alone: how reports and messages name a policy or an exception. */
export function qualifiedName({ namespace, name }: Identity): string {
  return namespace ? `${namespace}/${name}` : name;
}

export function hasTrait({ rules }: PolicyFacts, trait: Trait): boolean {
  return rules.some(({ traits }) => traits.has(trait));
}

export const CONFIDENTIAL_KINDS: readonly string[] = ["Secret", "TokenReview"];
/** These answer with nothing that is stored in a namespace, or behind a credential. */
const HARMLESS_LOOKUPS: readonly Lookup["type"][] = ["discovery", "schema", "access", "addresses"];

/** Whether a policy that judges objects of these kinds may see a Secret: one of them, or one that it looks up. */
export function mayReadSecret({ rules }: PolicyFacts, ...kinds: readonly (string | undefined)[]): boolean {
  return (
    kinds.some((kind = "") => CONFIDENTIAL_KINDS.includes(kind)) ||
    rules.some(({ lookups }) => lookups.some((type) => !HARMLESS_LOOKUPS.includes(type)))
  );
}

/** The timeout that a policy asks of its webhook, in seconds. */
export function ownTimeout({ document }: PolicyFacts): number | undefined {
  return (
    numberAt(document, "spec", "webhookConfiguration", "timeoutSeconds") ??
    numberAt(document, "spec", "webhookTimeoutSeconds")
  );
}

/** Whether it has settings that a shared webhook cannot hold. */
export function needsOwnWebhook(policy: PolicyFacts): boolean {
  const spec = objectAt(policy.document, "spec");
  if (policy.dialect === "legacy") return objectsAt(spec, "webhookConfiguration", "matchConditions").length > 0;
  return (
    objectsAt(spec, "matchConditions").length > 0 ||
    stringAt(spec, "matchConstraints", "matchPolicy") === "Exact" ||
    stringAt(spec, "reinvocationPolicy") === "IfNeeded" ||
    ownTimeout(policy) !== undefined
  );
}
