import type { PolicyFacts } from "../engine/facts.ts";
import type { PolicyKind } from "../engine/kinds.ts";
import type { KubeClient } from "../kube/client.ts";
import type { Condition } from "../kube/conditions.ts";
import { withCondition } from "../kube/conditions.ts";
import { retryOnConflict } from "../kube/errors.ts";
import { patchStatus, writeStatus } from "../kube/status.ts";
import type { ApiResource } from "../values/api-version.ts";
import type { JsonObject } from "../values/json.ts";
import { booleanAt, objectAt, objectsAt } from "../values/json.ts";
import { nameOf, namespaceOf, uidOf } from "../values/objects.ts";
import type { StoredPolicy } from "./policy-cache.ts";
import { servedType } from "./policy-cache.ts";

/** One role's part of a policy's status. What it leaves out stays as it is. */
export interface StatusChange {
  readonly conditions?: readonly Condition[];
  /** Types of conditions that no longer apply. */
  readonly dropped?: readonly string[];
  /** The CEL kinds keep this beside their conditions. The legacy kinds have none. */
  readonly summary?: { readonly ready?: boolean; readonly message?: string };
  readonly fields?: JsonObject;
}

/** A condition that holds unless there is a problem. */
export function conditionOf(type: string, problem: string | undefined, success: string): Condition {
  const holds = problem === undefined;
  return { type, status: holds, reason: holds ? "Succeeded" : "Failed", message: problem ?? success };
}

export function isReady({ kind, document }: StoredPolicy): boolean {
  if (kind.dialect === "cel") return booleanAt(document, "status", "conditionStatus", "ready") === true;
  return objectsAt(document, "status", "conditions").some(({ type, status }) => type === "Ready" && status === "True");
}

function conditionHolder({ dialect }: PolicyKind, document: JsonObject): JsonObject | undefined {
  return objectAt(document, "status", ...(dialect === "cel" ? ["conditionStatus"] : []));
}

export function conditionsOf({ kind, document }: StoredPolicy): JsonObject[] {
  return objectsAt(conditionHolder(kind, document), "conditions");
}

export function hasCondition(policy: StoredPolicy, type: string): boolean {
  return conditionsOf(policy).some((condition) => condition.type === type);
}

function statusFields(kind: PolicyKind, document: JsonObject, change: StatusChange): JsonObject {
  const { dialect } = kind;
  const holder = conditionHolder(kind, document);
  const kept = objectsAt(holder, "conditions").filter(({ type }) => !change.dropped?.includes(String(type)));
  const own: JsonObject = change.conditions
    ? { conditions: change.conditions.reduce((all, condition) => withCondition(all, condition, Date.now()), kept) }
    : {};
  return {
    ...change.fields,
    ...(dialect === "cel" ? { conditionStatus: { ...holder, ...change.summary, ...own } } : own),
  };
}

/** Discovery can lack a type for a moment, and a status that is dropped then would never be written. */
function typeToWrite(client: KubeClient, kind: PolicyKind): ApiResource {
  const type = servedType(client.discovery, kind);
  if (!type) throw new Error(`the API server does not serve ${kind.kind} now`);
  return type;
}

/** For what can be worked out again: if the policy has changed meanwhile, the watch brings the caller back. */
export async function writePolicyStatus(
  client: KubeClient,
  { kind, document }: StoredPolicy,
  change: StatusChange,
): Promise<void> {
  await writeStatus(client, typeToWrite(client, kind), document, statusFields(kind, document, change));
}

/** For what cannot be worked out again later: it is retried until it is stored, or the policy is gone. */
export async function insistOnPolicyStatus(
  client: KubeClient,
  { policyKind, document }: PolicyFacts,
  change: StatusChange,
): Promise<void> {
  const type = typeToWrite(client, policyKind);
  await retryOnConflict(async () => {
    const current = await client.find(type, namespaceOf(document), nameOf(document));
    if (current && uidOf(current) === uidOf(document))
      await patchStatus(client, type, current, statusFields(policyKind, current, change));
  });
}
