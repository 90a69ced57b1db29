import { readReference, readRequester } from "../../cluster/generated/provenance.ts";
import { kyvernosPending, predecessorLease } from "../../cluster/handover.ts";
import { patiently } from "../../cluster/patience.ts";
import { readRequest } from "../../cluster/webhooks/request.ts";
import { type PolicyFacts, qualifiedName } from "../../engine/facts.ts";
import type { Request } from "../../engine/request.ts";
import { UPDATE_REQUESTS } from "../../kube/resources.ts";
import { sleep } from "../../support/timer.ts";
import { type JsonObject, objectAt, objectsAt, stringAt } from "../../values/json.ts";
import { keyOf, nameOf, namespaceOf, uidOf } from "../../values/objects.ts";
import type { BackgroundDeps } from "./deps.ts";
import { enqueue } from "./update-request.ts";

type Deps = Pick<BackgroundDeps, "client" | "names" | "log" | "policies" | "namespaces">;

const LOOK_INTERVAL_MS = 3_000;
/** A request may name a policy that this replica has yet to hear of. */
const UNKNOWN_POLICY_MS = 30_000;

function policyOf({ policies }: Deps, spec: JsonObject | undefined): PolicyFacts | undefined {
  const type = stringAt(spec, "requestType") ?? "";
  return policies.snapshot.policies.find(
    ({ facts }) =>
      qualifiedName(facts) === stringAt(spec, "policy") &&
      (facts.dialect === "cel") === type.startsWith("cel-") &&
      facts.rules.some((rule) => rule.type === (type.endsWith("generate") ? "generate" : "mutateExisting")),
  )?.facts;
}

/** The request on the trigger. Kyverno also queues for policy edits and drift, which a leader finds by itself. */
function requestOf(deps: Deps, spec: JsonObject | undefined): Request | undefined {
  const wire = objectAt(spec, "context", "admissionRequestInfo", "admissionRequest") ?? {};
  const requester = readRequester(objectAt(spec, "context", "userInfo"));
  const request = readRequest(
    wire,
    deps,
    { requester: (userInfo) => requester ?? { userInfo, roles: [], clusterRoles: [] } },
    false,
  );
  const triggers = [...objectsAt(spec, "ruleContext").map(({ trigger }) => trigger), spec?.resource].map(readReference);
  const trigger = triggers.find(
    ({ kind, namespace, name }) =>
      request &&
      kind === (request.parentKind ?? request.kind.kind) &&
      namespace === request.namespace &&
      name === (request.name || name),
  );
  if (!request || !trigger) return undefined;
  const { namespace, name, uid } = trigger;
  const hasObject = request.object !== null || request.operation === "DELETE";
  return hasObject ? request : { ...request, object: { metadata: { namespace, name, uid } } };
}

async function adopt(deps: Deps, updateRequest: JsonObject): Promise<void> {
  const { client, names, log } = deps;
  const spec = objectAt(updateRequest, "spec");
  const [policy, request] = [policyOf(deps, spec), requestOf(deps, spec)];
  const [namespace, name] = [namespaceOf(updateRequest), nameOf(updateRequest)];
  const ageMs = Date.now() - Date.parse(stringAt(updateRequest, "metadata", "creationTimestamp") ?? "");
  if (policy && request) {
    await enqueue(client, names, policy, request, { fromBackground: false, isSpare: false });
    await client.delete(UPDATE_REQUESTS, namespace, name, { uid: uidOf(updateRequest) });
    log.info({ updateRequest: keyOf(updateRequest) }, "took over one of Kyverno's UpdateRequests");
  } else if (policy || !(ageMs < UNKNOWN_POLICY_MS)) {
    const message = policy ? "it holds no admission request" : "its policy is gone, or cannot run";
    await client.patch(
      UPDATE_REQUESTS,
      namespace,
      name,
      { status: { state: "Skip", message } },
      { subResource: "status" },
    );
    log.warn({ updateRequest: keyOf(updateRequest), cause: message }, "skipped one of Kyverno's UpdateRequests");
  }
}

/** In a handover: moves what Kyverno has queued, and no longer serves, into this installation's queue. */
export async function adoptKyvernoRequests(deps: Deps, signal: AbortSignal): Promise<void> {
  const { client, log } = deps;
  while (!signal.aborted) {
    await patiently({ log, signal }, "cannot take over Kyverno's UpdateRequests", async () => {
      if (await predecessorLease(client, "background")) return;
      for await (const updateRequest of kyvernosPending(client, signal)) await adopt(deps, updateRequest);
    });
    await sleep(LOOK_INTERVAL_MS, signal);
  }
}
