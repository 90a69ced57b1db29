import { resolveSelector } from "../../cluster/selectors.ts";
import type { PolicyFacts, Selector } from "../../engine/facts.ts";
import type { DiscoveredResource } from "../../kube/discovery.ts";
import { type JsonObject, objectsAt, withoutField } from "../../values/json.ts";
import { matchesWildcard } from "../../values/wildcard.ts";
import { type Placement, rulesOf } from "./webhook-groups.ts";

/** What a node must write to join. While Keelson has no node to run on, a webhook on these would keep it so. */
const BOOTSTRAP = ["/nodes", "certificates.k8s.io/certificatesigningrequests"];
const NOT_BOOTSTRAP = `!(request.resource.group + '/' + request.resource.resource in ['${BOOTSTRAP.join("', '")}'])`;

/** Makes a fail-closed webhook skip Nodes and CertificateSigningRequests, or stop skipping them. */
export function withBootstrapExclusion(webhook: JsonObject, installation: string, isWanted: boolean): JsonObject {
  const name = `${installation}-exclude-bootstrap-resources`;
  const matchConditions = objectsAt(webhook, "matchConditions").filter((condition) => condition.name !== name);
  if (isWanted && webhook.failurePolicy !== "Ignore") matchConditions.push({ name, expression: NOT_BOOTSTRAP });
  return matchConditions.length > 0 ? { ...webhook, matchConditions } : withoutField(webhook, "matchConditions");
}

function reachesClusterScope({ scope, namespaces = ["*"] }: Selector): boolean {
  return scope !== "Namespaced" && namespaces.some((pattern) => matchesWildcard(pattern, ""));
}

/** The kinds that a policy may select and that the exclusion keeps from it. */
export function skippedBootstrapKinds(
  policy: PolicyFacts,
  placements: readonly Placement[],
  served: readonly DiscoveredResource[],
): string[] {
  if (policy.namespace) return [];
  const types = served.filter(({ group, resource }) => BOOTSTRAP.includes(`${group}/${resource}`));
  const kinds = placements
    .filter(({ failurePolicy }) => failurePolicy === "Fail")
    .flatMap(({ family }) => rulesOf(policy, family))
    .flatMap(({ selectors }) => selectors.filter(reachesClusterScope))
    .flatMap((selector) => resolveSelector(selector, types))
    .map(({ type }) => type.kind);
  return [...new Set(kinds)].sort();
}
