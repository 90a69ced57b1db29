import { type Deletion, describeObject, type Failure } from "../../cluster/cleanup/plan.ts";
import type { EventSettings } from "../../cluster/events.ts";
import { EVENT_WRITERS, EventRecorder, type PolicyEvent } from "../../cluster/events.ts";
import type { Labels } from "../../cluster/metrics/registry.ts";
import type { PolicyFacts } from "../../engine/facts.ts";
import { policyKey } from "../../engine/kinds.ts";
import { formatApiVersion } from "../../values/api-version.ts";
import type { JsonObject } from "../../values/json.ts";
import type { CleanupDeps } from "./deps.ts";

type Deps = Pick<CleanupDeps, "client" | "log" | "metrics" | "config">;

/** A run announces all its deletions at once, so many more may wait than for other roles. */
const MAX_QUEUED_EVENTS = 100_000;

function reference({ type, namespace, name, uid }: Deletion): JsonObject {
  return { apiVersion: formatApiVersion(type), kind: type.kind, metadata: { namespace, name, uid } };
}

/** Kyverno's metric for a policy's kind, or for TTLs, and its labels. */
function metricOf(
  policy: PolicyFacts | undefined,
  { type, namespace }: Deletion | Failure,
): [controller: string, Labels] {
  if (!policy) {
    return [
      "ttl",
      {
        resource_group: type.group,
        resource_version: type.version,
        resource_resource: type.resource,
        resource_namespace: namespace,
      },
    ];
  }
  const labels = {
    policy_type: policy.kind,
    policy_namespace: policy.namespace,
    policy_name: policy.name,
    resource_namespace: namespace,
  };
  return policy.dialect === "cel"
    ? ["deleting", { ...labels, resource: type.resource }]
    : ["cleanup", { ...labels, resource_kind: type.kind }];
}

/** Gives each deletion and each failure its Event, log line and count. With no policy, the cause is a TTL. */
export class Ledger {
  private readonly events: EventRecorder;

  constructor(
    private readonly deps: Deps,
    settings: EventSettings,
  ) {
    const { client, metrics, log } = deps;
    const maxQueuedEvents = Math.max(settings.maxQueuedEvents, MAX_QUEUED_EVENTS);
    this.events = new EventRecorder(
      client,
      { omitEvents: settings.omitEvents, maxQueuedEvents },
      () => deps.config.current,
      metrics,
      log,
      // Also beside admission, since these have a queue of their own.
      EVENT_WRITERS.many,
    );
  }

  run(signal: AbortSignal): Promise<void> {
    return this.events.run(signal);
  }

  /** Logs and counts a deletion. `announce` gives it its Event. */
  deleted(deletion: Deletion, policy?: PolicyFacts): void {
    const { type, namespace, name, uid } = deletion;
    const [controller, labels] = metricOf(policy, deletion);
    this.deps.metrics
      .counter(`kyverno_${controller}_controller_deletedobjects_total`, "Objects deleted.")
      .with(labels)
      .add();
    this.deps.log.info({ by: policy ? policyKey(policy) : "ttl", kind: type.kind, namespace, name, uid }, "deleted");
  }

  announce(deletion: Deletion, policy?: PolicyFacts): void {
    const { type, namespace, name } = deletion;
    this.record({
      regarding: policy?.document ?? reference(deletion),
      related: policy && reference(deletion),
      type: "Normal",
      reason: "PolicyApplied",
      message: policy
        ? `successfully cleaned up the target resource ${type.kind}/${namespace}/${name}`
        : "deleted, since its TTL has passed",
    });
  }

  failed(failure: Failure, policy?: PolicyFacts): void {
    const [controller, labels] = metricOf(policy, failure);
    this.deps.metrics
      .counter(`kyverno_${controller}_controller_errors_total`, "Objects that could not be judged or deleted.")
      .with(labels)
      .add();
    this.deps.log.warn(
      { by: policy ? policyKey(policy) : "ttl", object: describeObject(failure), error: failure.message },
      "not deleted",
    );
  }

  /** One Warning for a whole run, or for an object whose TTL cannot be used. */
  warn(regarding: JsonObject, message: string): void {
    this.record({ regarding, type: "Warning", reason: "PolicyError", message });
  }

  private record(event: Omit<PolicyEvent, "source" | "action">): void {
    this.events.record({
      ...event,
      source: "kyverno-cleanup",
      action: event.type === "Normal" ? "Resource Cleaned Up" : "None",
    });
  }
}
