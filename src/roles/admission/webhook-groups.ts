import { createHash } from "node:crypto";
import type { PolicyFacts, RuleFacts } from "../../engine/facts.ts";
import { needsOwnWebhook, ownTimeout } from "../../engine/facts.ts";
import type { WebhookFamily } from "../../engine/kinds.ts";
import { isLegacyWebhook } from "../../engine/kinds.ts";
import type { CompiledPolicy } from "../../engine/policy.ts";
import { effectiveFailurePolicy } from "../../evaluate/denial.ts";
import { webhookRank } from "../../evaluate/order.ts";
import { stringAt } from "../../values/json.ts";
import { append } from "../../values/multimap.ts";
import type { AdmissionSettings } from "./settings.ts";

/** Where a policy is called. Policies with equal `name` share a webhook. */
export interface Placement {
  readonly family: WebhookFamily;
  readonly name: string;
  readonly failurePolicy: "Fail" | "Ignore";
  /** The policy has a webhook to itself, for settings that cannot be shared. */
  readonly fineGrained: boolean;
  /** Names those that it shares a webhook with when there is no room for one each. Empty unless it is fine-grained. */
  readonly pool: string;
}

export interface WebhookGroup extends Placement {
  readonly path: string;
  readonly timeoutSeconds: number;
  readonly policies: readonly CompiledPolicy[];
  /** It stands for many fine-grained webhooks, and leaves their conditions to Keelson. */
  readonly isPooled?: boolean;
}

export type GroupSettings = Pick<AdmissionSettings, "shadow" | "forceFailurePolicyIgnore" | "webhookTimeout"> & {
  readonly installation: string;
};

const MAX_NAME_LENGTH = 253;
/** Past this, a shared path no longer lists its policies. */
const MAX_LISTING_LENGTH = 200;
/** Stands for the list in such a path. */
export const SHARED_SUFFIX = "-shared";
export const POOLED_SUFFIX = "-pooled";

export function rulesOf(policy: PolicyFacts, family: WebhookFamily): RuleFacts[] {
  return policy.rules.filter(({ type }) => family.ruleTypes.includes(type));
}

function digest(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 10);
}

/** Policies can be pooled if they agree on what only the API server can do. */
function poolOf({ namespace, document }: PolicyFacts, failurePolicy: string): string {
  return [
    failurePolicy.toLowerCase(),
    namespace ? "namespaced" : "cluster",
    ...(stringAt(document, "spec", "matchConstraints", "matchPolicy") === "Exact" ? ["exact"] : []),
    ...(stringAt(document, "spec", "reinvocationPolicy") === "IfNeeded" ? ["reinvoked"] : []),
  ].join("-");
}

export function placementsOf(policy: PolicyFacts, settings: GroupSettings): Placement[] {
  if (!policy.admission) return [];
  const families = policy.policyKind.webhooks.filter((family) => rulesOf(policy, family).length > 0);
  const fineGrained = needsOwnWebhook(policy);
  return families.map((family) => {
    const failurePolicy = family.neverBlocks || settings.shadow ? "Ignore" : effectiveFailurePolicy(policy, settings);
    const shared = `${family.label}.${settings.installation}.svc-${failurePolicy.toLowerCase()}`;
    if (!fineGrained) return { family, failurePolicy, fineGrained, name: shared, pool: "" };
    const full = `${shared}-finegrained-${policy.namespace && `${policy.namespace}-`}${policy.name}`;
    // The digest keeps a tenant from choosing a name that another policy's webhook has.
    const plain = !policy.namespace && full.length <= MAX_NAME_LENGTH;
    const name = plain
      ? full
      : `${full.slice(0, MAX_NAME_LENGTH - 11).replace(/[.-]+$/, "")}-${digest(`${policy.namespace}/${policy.name}`)}`;
    return { family, failurePolicy, fineGrained, name, pool: poolOf(policy, failurePolicy) };
  });
}

function pathOf({ family, failurePolicy, fineGrained }: Placement, policies: readonly CompiledPolicy[]): string {
  const mode = failurePolicy.toLowerCase();
  const { namespace = "", name = "" } = policies[0]?.facts ?? {};
  const own = `${namespace && `/${namespace}`}/${name}`;
  if (isLegacyWebhook(family)) return `${family.path}/${mode}${fineGrained ? `/finegrained${own}` : ""}`;
  if (fineGrained) return namespace ? `${family.path}${SHARED_SUFFIX}/finegrained${own}` : family.path + own;
  const listing = [...new Set(policies.map(({ facts }) => `/${facts.name}`))].join("");
  // Names recur across namespaces, so only cluster policies can be told apart by them.
  return listing.length <= MAX_LISTING_LENGTH && !namespace
    ? family.path + listing
    : `${family.path}${SHARED_SUFFIX}/${mode}`;
}

/** Sorts policies into webhooks, in the order in which the API server is to call them. */
export function groupPolicies(
  policies: readonly CompiledPolicy[],
  placements: (policy: PolicyFacts) => readonly Placement[],
  defaultTimeout: number,
): WebhookGroup[] {
  const groups = new Map<string, { readonly placement: Placement; readonly policies: CompiledPolicy[] }>();
  for (const policy of policies) {
    for (const placement of placements(policy.facts)) {
      const group = groups.get(placement.name) ?? { placement, policies: [] };
      group.policies.push(policy);
      groups.set(placement.name, group);
    }
  }
  const rank = ({ family, fineGrained, failurePolicy }: Placement): number =>
    webhookRank(family, fineGrained, failurePolicy);
  return [...groups.values()]
    .sort((a, b) => rank(a.placement) - rank(b.placement))
    .map(({ placement, policies: members }) => ({
      ...placement,
      policies: members,
      path: pathOf(placement, members),
      timeoutSeconds: longestTimeout(members, defaultTimeout),
    }));
}

/** In seconds. */
export function longestTimeout(policies: readonly CompiledPolicy[], defaultTimeout: number): number {
  return policies.reduce((most, { facts }) => Math.max(most, ownTimeout(facts) ?? defaultTimeout), 1);
}

/** Merges the fine-grained webhooks of namespaced policies, or of all. Each pool takes the place of its first member. */
export function pooled(
  groups: readonly WebhookGroup[],
  whose: "namespaced" | "all",
  installation: string,
): WebhookGroup[] {
  const byName = new Map<string, WebhookGroup[]>();
  for (const group of groups) {
    const joins = group.fineGrained && (whose === "all" || group.policies[0]?.facts.namespace);
    append(byName, joins ? `${group.family.label}.${installation}.svc-pooled-${group.pool}` : group.name, group);
  }
  return [...byName].flatMap(([name, members]) => {
    const [first] = members;
    if (!first || first.name === name) return members;
    return {
      ...first,
      name,
      isPooled: true,
      path: `${first.family.path}${POOLED_SUFFIX}/${first.pool}`,
      policies: members.flatMap(({ policies }) => policies),
      timeoutSeconds: members.reduce((most, { timeoutSeconds }) => Math.max(most, timeoutSeconds), 1),
    };
  });
}
