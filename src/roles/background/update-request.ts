import {
  labelValue,
  ownRequests,
  POLICY_NAME_LABEL,
  readJson,
  readReference,
  readRequester,
  unitKey,
} from "../../cluster/generated/provenance.ts";
import { digestOf } from "../../cluster/generated/rules.ts";
import type { PolicyFacts } from "../../engine/facts.ts";
import { hasTrait, qualifiedName } from "../../engine/facts.ts";
import { policyKey } from "../../engine/kinds.ts";
import { type Operation, type Request, type Requester, subjectOf } from "../../engine/request.ts";
import type { KubeClient } from "../../kube/client.ts";
import { isConflict, isNotFound } from "../../kube/errors.ts";
import { UPDATE_REQUESTS } from "../../kube/resources.ts";
import { PermanentError } from "../../kube/work-queue.ts";
import { ANNOTATIONS, LABELS, type Names } from "../../names.ts";
import type { Logger } from "../../support/logger.ts";
import { sleep } from "../../support/timer.ts";
import { formatApiVersion } from "../../values/api-version.ts";
import { messageOf } from "../../values/errors.ts";
import {
  booleanAt,
  type JsonObject,
  jsonEquals,
  numberAt,
  objectAt,
  stringAt,
  withoutField,
} from "../../values/json.ts";
import { escapePointerStep } from "../../values/json-patch.ts";
import { stringifyJson } from "../../values/json-text.ts";
import {
  annotationOf,
  nameOf,
  type Reference,
  resourceVersionOf,
  specVersionOf,
  uidOf,
  withoutManagedFields,
} from "../../values/objects.ts";
import type { Keeper } from "./sealing.ts";
import { seal, unseal } from "./sealing.ts";

/** The latest admission request of one operation on a trigger. */
export interface Admission {
  readonly operation: Operation;
  readonly atMs: number;
  readonly requester?: Requester;
  readonly policyVersion?: string;
  /** The background role itself made the request. */
  readonly fromBackground: boolean;
  /** For an update that changes something: while this version is stored, the update has not happened. */
  readonly replacesVersion?: string;
}

/** An UpdateRequest, read. */
export interface PendingWork {
  readonly policy: string;
  /** The policy as admission knew it, by `specVersionOf`. */
  readonly policyVersion?: string;
  readonly trigger: Reference;
  /** The version of the trigger that the first of the merged requests replaces. */
  readonly firstVersion?: string;
  /** In the order in which they can have happened. */
  readonly admissions: readonly Admission[];
  /** The latest AdmissionRequest. It has an `object` only for a subresource, where there is none stored to read. */
  readonly wire: JsonObject;
}

const MAX_OBJECT_BYTES = 128 * 1024;
const MAX_REQUESTER_BYTES = 32 * 1024;
const MAX_CACHED_CHARS = 8 * 1024;
/** Long enough to cover a handover, in which neither installation does the work. */
const KEPT_ON_STANDBY_MS = 300_000;
const SEALED_DATA = "keelson.dev/sealed-data";
const ORDER: readonly Operation[] = ["CREATE", "UPDATE", "CONNECT", "DELETE"];

function annotationFor(operation: Operation): string {
  return `${ANNOTATIONS.requestPrefix}${operation.toLowerCase()}`;
}

/** Keeps an UpdateRequest small, and a Secret's data out of it. */
function bounded(object: JsonObject): JsonObject {
  const slim = withoutManagedFields(object);
  const { apiVersion = "", kind = "", type } = slim;
  if (kind !== "Secret" && stringifyJson(slim).length <= MAX_OBJECT_BYTES) return slim;
  const metadata = objectAt(slim, "metadata") ?? {};
  const annotations = withoutField(
    objectAt(metadata, "annotations") ?? {},
    "kubectl.kubernetes.io/last-applied-configuration",
  );
  return { apiVersion, kind, ...(type && { type }), metadata: { ...metadata, annotations } };
}

/** The old object as an UpdateRequest holds it. A Secret's data goes along, encrypted, only where a rule may read it. */
async function storedOld(
  keeper: Keeper,
  policy: PolicyFacts,
  { operation, oldObject }: Request,
  unit: string,
): Promise<JsonObject | undefined> {
  if (!oldObject) return undefined;
  const data = oldObject.kind === "Secret" ? objectAt(oldObject, "data") : undefined;
  const isRead = operation === "DELETE" || hasTrait(policy, "readsOldObject");
  if (!data || !isRead || stringifyJson(data).length > MAX_OBJECT_BYTES) return bounded(oldObject);
  return { ...bounded(oldObject), [SEALED_DATA]: await seal(keeper, data, unit) };
}

/** What is cached of an UpdateRequest. A large one is read again when its turn comes. */
export function withoutLargeContext(updateRequest: JsonObject): JsonObject {
  const slim = withoutManagedFields(updateRequest);
  if (stringifyJson(slim).length <= MAX_CACHED_CHARS) return slim;
  const metadata = objectAt(slim, "metadata");
  const annotations = { [ANNOTATIONS.policy]: annotationOf(slim, ANNOTATIONS.policy) ?? "" };
  return { metadata: { ...metadata, annotations }, spec: { resource: objectAt(slim, "spec", "resource") ?? {} } };
}

/** All of a cached UpdateRequest, unless it has gone meanwhile. */
export async function loadWork(keeper: Keeper, cached: JsonObject): Promise<PendingWork | undefined> {
  const { client, names } = keeper;
  const whole = cached.kind ? cached : await client.find(UPDATE_REQUESTS, names.namespace, nameOf(cached));
  return whole && withOldData(keeper, readWork(whole));
}

/** Puts back the data of an old Secret. Rejects if it cannot be had, since a rule would then judge an empty one. */
async function withOldData(keeper: Keeper, work: PendingWork): Promise<PendingWork> {
  const { [SEALED_DATA]: sealed, ...oldObject } = objectAt(work.wire, "oldObject") ?? {};
  if (typeof sealed !== "string") return work;
  const data = await unseal(keeper, sealed, unitKey(work.policy, work.trigger));
  if (!data)
    throw new PermanentError(
      `cannot decrypt the old Secret: the Secret ${keeper.names.requestKey} has changed since the request`,
    );
  return { ...work, wire: { ...work.wire, oldObject: { ...oldObject, data } } };
}

function triggerOfRequest(request: Request): Reference {
  const { resource, subResource, parentKind, kind, namespace, name } = request;
  const subject = subjectOf(request);
  // An Eviction or a Binding has a uid of its own, or none.
  const uid = subResource && kind.kind !== parentKind ? "" : uidOf(subject);
  return {
    apiVersion: formatApiVersion(resource),
    kind: parentKind ?? kind.kind,
    namespace,
    name: name || nameOf(subject),
    uid,
  };
}

/** Records a request durably, merged into any that is pending for the same policy and trigger. */
export async function enqueue(
  client: KubeClient,
  names: Names,
  policy: PolicyFacts,
  request: Request,
  { fromBackground, isSpare }: { readonly fromBackground: boolean; readonly isSpare: boolean },
): Promise<void> {
  const { operation, object, oldObject, subResource, requester } = request;
  const trigger = triggerOfRequest(request);
  const unit = unitKey(policyKey(policy), trigger);
  const name = `ur-${digestOf(unit, 32)}`;
  const old = await storedOld({ client, names }, policy, request, unit);
  const changes =
    operation === "UPDATE" && !jsonEquals(withoutManagedFields(object ?? {}), withoutManagedFields(oldObject ?? {}));
  const version = resourceVersionOf(oldObject ?? {});
  const whole = {
    userInfo: requester?.userInfo ?? {},
    roles: requester?.roles ?? [],
    clusterRoles: requester?.clusterRoles ?? [],
  };
  const who =
    stringifyJson(whole).length <= MAX_REQUESTER_BYTES
      ? whole
      : { userInfo: { username: whole.userInfo.username ?? "" } };
  const admission = stringifyJson({
    ...who,
    atMs: Date.now(),
    policyVersion: specVersionOf(policy.document),
    fromBackground,
    replacesVersion: changes ? version : undefined,
  });
  const { object: _object, oldObject: _oldObject, userInfo: _userInfo, options, ...wire } = request.wire ?? {};
  const admissionRequest = {
    ...wire,
    ...(options && { options }),
    ...(subResource && object && { object: bounded(object) }),
    ...(old && { oldObject: old }),
  };
  const generates = policy.rules.some(({ type }) => type === "generate");
  const spec = {
    requestType: `${policy.dialect === "cel" ? "cel-" : ""}${generates ? "generate" : "mutate"}`,
    policy: qualifiedName(policy),
    rule: "",
    deleteDownstream: false,
    resource: trigger,
    context: { admissionRequestInfo: { operation, admissionRequest } },
  };
  const annotations = {
    [ANNOTATIONS.policy]: policyKey(policy),
    [ANNOTATIONS.firstVersion]: version,
    [annotationFor(operation)]: admission,
  };
  const metadata = {
    namespace: names.namespace,
    name,
    labels: {
      ...names.managedLabels,
      [POLICY_NAME_LABEL]: labelValue(policy.name),
      ...(isSpare && { [LABELS.spare]: "true" }),
    },
    annotations,
  };
  const merge = [
    { op: "add", path: `/metadata/annotations/${escapePointerStep(annotationFor(operation))}`, value: admission },
    { op: "replace", path: "/spec", value: spec },
    ...(isSpare ? [] : [{ op: "add", path: `/metadata/labels/${escapePointerStep(LABELS.spare)}`, value: "false" }]),
  ];
  const call = { urgent: true, metadataOnly: true };
  // Only the background role's own delete can come between the two, so this soon ends.
  for (;;) {
    try {
      await client.create(
        UPDATE_REQUESTS,
        { apiVersion: "kyverno.io/v2", kind: "UpdateRequest", metadata, spec },
        call,
      );
      return;
    } catch (error) {
      if (!isConflict(error)) throw error;
    }
    try {
      await client.patch(UPDATE_REQUESTS, names.namespace, name, merge, { ...call, as: "json" });
      return;
    } catch (error) {
      if (!isNotFound(error)) throw error;
    }
  }
}

export function readWork(updateRequest: JsonObject): PendingWork {
  const admissions = ORDER.flatMap((operation): Admission[] => {
    const value = readJson(annotationOf(updateRequest, annotationFor(operation)));
    if (!value) return [];
    return [
      {
        operation,
        replacesVersion: stringAt(value, "replacesVersion"),
        policyVersion: stringAt(value, "policyVersion"),
        atMs: numberAt(value, "atMs") ?? 0,
        requester: readRequester(value),
        fromBackground: booleanAt(value, "fromBackground") === true,
      },
    ];
  });
  return {
    policy: annotationOf(updateRequest, ANNOTATIONS.policy) ?? "",
    policyVersion: admissions.toSorted((a, b) => a.atMs - b.atMs).at(-1)?.policyVersion,
    trigger: readReference(objectAt(updateRequest, "spec", "resource")),
    firstVersion: annotationOf(updateRequest, ANNOTATIONS.firstVersion),
    admissions,
    wire: objectAt(updateRequest, "spec", "context", "admissionRequestInfo", "admissionRequest") ?? {},
  };
}

/** While an older installation does the work, its admission hears of the same requests, and ours would only pile up. */
export async function dropOldRequests(
  { client, names, log }: Keeper & { readonly log: Logger },
  signal: AbortSignal,
): Promise<void> {
  while (!signal.aborted) {
    try {
      for await (const { items } of client.pages(UPDATE_REQUESTS, {
        ...ownRequests(names),
        metadataOnly: true,
        signal,
      }))
        for (const item of items)
          if (Date.now() - Date.parse(stringAt(item, "metadata", "creationTimestamp") ?? "") > KEPT_ON_STANDBY_MS)
            await client.delete(UPDATE_REQUESTS, names.namespace, nameOf(item), { uid: uidOf(item), signal });
    } catch (error) {
      if (!signal.aborted) log.warn({ error: messageOf(error) }, "cannot remove old UpdateRequests");
    }
    await sleep(KEPT_ON_STANDBY_MS / 5, signal);
  }
}
