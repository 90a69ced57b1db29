import { addressOf, generateLabels, labelValue, type Origin, originOf } from "../../cluster/generated/provenance.ts";
import type { RuleOptions } from "../../cluster/generated/rules.ts";
import { haveSameContent, isCut, isProvenanceKey, summaryOf, withoutKeys } from "../../cluster/generated/summary.ts";
import type { PolicyFacts } from "../../engine/facts.ts";
import { qualifiedName } from "../../engine/facts.ts";
import { policyKey } from "../../engine/kinds.ts";
import type { WriteOptions } from "../../kube/client.ts";
import { hasStatus, isConflict, isNamespaceTerminating, isNotFound } from "../../kube/errors.ts";
import { PermanentError } from "../../kube/work-queue.ts";
import { ANNOTATIONS, GENERATE_LABEL_PREFIX, KYVERNO, LABELS } from "../../names.ts";
import type { ApiResource } from "../../values/api-version.ts";
import { type JsonObject, objectAt } from "../../values/json.ts";
import {
  isTerminating,
  keyOf,
  nameOf,
  namespaceOf,
  type Reference,
  resourceVersionOf,
  uidOf,
} from "../../values/objects.ts";
import type { BackgroundDeps } from "./deps.ts";
import type { Downstream } from "./downstream.ts";
import type { Put } from "./generate-plan.ts";

type Deps = Pick<BackgroundDeps, "client" | "names" | "log" | "metrics" | "handover">;

const MAX_CONFLICTS = 5;

/** The last check before every write, whatever the policy's text and the engine allowed. */
export function assertConfined(policy: PolicyFacts, type: ApiResource, namespace: string): void {
  if (policy.namespace && (!type.namespaced || namespace !== policy.namespace)) {
    throw new PermanentError(
      `policy ${qualifiedName(policy)} may write only in namespace ${policy.namespace}: cross-namespace generation is not allowed`,
    );
  }
}

/** A lone variable keeps its type, and `{{ elementIndex }}` is a number. */
function asText(map: JsonObject): JsonObject {
  return Object.fromEntries(
    Object.entries(map).map(([key, value]) => [key, typeof value === "object" ? value : String(value)]),
  );
}

/** In a handover Kyverno may come back at any time. It follows only objects with its label, and cannot read our origin. */
function labelsForKyverno({ name }: Reference): Record<string, string> {
  const isLabel = labelValue(name) === name;
  return { [LABELS.managedBy]: KYVERNO, ...(isLabel && { [`${GENERATE_LABEL_PREFIX}trigger-name`]: name }) };
}

/** Whether a trigger ends with a namespace. One that outlives it is still owed its objects, should the namespace return. */
function goesWith(namespace: string, trigger: Reference): boolean {
  return namespace === (trigger.kind === "Namespace" && trigger.apiVersion === "v1" ? trigger.name : trigger.namespace);
}

/** `wanted` in the place of `stored`. Labels, annotations and finalizers that others added stay. */
function replacing(stored: JsonObject, wanted: JsonObject): JsonObject {
  const ours = originOf(stored)?.keys ?? [];
  const isOurs = (key: string): boolean => ours.includes(key) || key.startsWith(GENERATE_LABEL_PREFIX);
  const merged = (key: string): JsonObject => ({
    ...withoutKeys(objectAt(stored, "metadata", key), isOurs),
    ...objectAt(wanted, "metadata", key),
  });
  const metadata = {
    ...objectAt(stored, "metadata"),
    ...objectAt(wanted, "metadata"),
    labels: merged("labels"),
    annotations: merged("annotations"),
  };
  return { ...wanted, metadata };
}

/** Creates, updates and deletes generated objects. */
export class GeneratedWriter {
  constructor(
    private readonly deps: Deps,
    private readonly downstream: Downstream,
    /** The leader's term. One that has lost its Lease must not undo the next one's work. */
    private readonly signal: AbortSignal,
  ) {}

  private get options(): WriteOptions {
    return { fieldManager: this.deps.names.backgroundFieldManager, signal: this.signal };
  }

  /** Gives the object if it was created or changed. */
  async put(policy: PolicyFacts, rule: RuleOptions, trigger: Reference, put: Put): Promise<JsonObject | undefined> {
    const { client } = this.deps;
    const type = await client.discovery.require({
      apiVersion: String(put.object.apiVersion),
      kind: String(put.object.kind),
    });
    assertConfined(policy, type, namespaceOf(put.object));
    if (rule.synchronize) await this.downstream.track(type);
    const wanted = this.label(policy, rule, trigger, put, type);
    const cached = rule.synchronize ? this.downstream.at(addressOf(wanted)) : undefined;
    const read = (): Promise<JsonObject | undefined> => client.find(type, namespaceOf(wanted), nameOf(wanted));
    let stored = cached && put.overwrite && isCut(cached) ? await read() : cached;
    for (let conflicts = 0; ; conflicts++) {
      try {
        const written = await this.write(type, wanted, stored, { ...put, ...rule, isSummary: stored === cached });
        if (written && rule.synchronize) this.downstream.wrote(type, written);
        return written && resourceVersionOf(written) !== resourceVersionOf(stored) ? written : undefined;
      } catch (error) {
        if (isNamespaceTerminating(error) && goesWith(namespaceOf(wanted), trigger)) return undefined;
        const needsWhole = stored && stored === cached && hasStatus(error, 422);
        if (conflicts >= MAX_CONFLICTS || !(isConflict(error) || needsWhole || (stored && isNotFound(error))))
          throw error;
        stored = await read();
      }
    }
  }

  /** Deletes just the object that was judged. */
  async delete(policyNamespace: string, object: JsonObject, cause: string): Promise<void> {
    const { client, log, metrics } = this.deps;
    const type = await client.discovery.require({ apiVersion: String(object.apiVersion), kind: String(object.kind) });
    if (policyNamespace && namespaceOf(object) !== policyNamespace) return;
    const deleted = await client.delete(type, namespaceOf(object), nameOf(object), {
      uid: uidOf(object),
      resourceVersion: resourceVersionOf(object),
      propagationPolicy: "Background",
      signal: this.signal,
    });
    this.downstream.removed(object);
    if (!deleted) return;
    log.info({ kind: object.kind, object: keyOf(object), cause }, "deleted a generated object");
    metrics
      .counter("keelson_background_writes_total", "Objects generated, mutated and deleted in the background.")
      .with({ action: "deleted" })
      .add();
  }

  /** Records that an object no longer goes with its policy, for a leader that never saw the policy say so. */
  async release(summary: JsonObject): Promise<void> {
    const { client } = this.deps;
    const type = await client.discovery.require({ apiVersion: String(summary.apiVersion), kind: String(summary.kind) });
    const object = await client.find(type, namespaceOf(summary), nameOf(summary));
    if (!object || uidOf(object) !== uidOf(summary)) return;
    const metadata = objectAt(object, "metadata");
    const annotations = {
      ...objectAt(metadata, "annotations"),
      [ANNOTATIONS.origin]: JSON.stringify({ ...originOf(summary), cascades: false }),
    };
    const released = await client.update(type, { ...object, metadata: { ...metadata, annotations } }, this.options);
    this.downstream.wrote(type, released);
  }

  private label(
    policy: PolicyFacts,
    rule: RuleOptions,
    trigger: Reference,
    { object, source, occasion }: Put,
    type: ApiResource,
  ): JsonObject {
    const { status: _status, ...content } = object;

    const [labels = {}, annotations = {}] = ["labels", "annotations"].map((key) =>
      asText(withoutKeys(objectAt(object, "metadata", key), isProvenanceKey)),
    );
    const { ownerReferences, finalizers, generateName } = objectAt(object, "metadata") ?? {};
    const place = { name: nameOf(object), ...(type.namespaced && { namespace: namespaceOf(object) }) };
    const origin: Origin = {
      policy: policyKey(policy),
      rule: rule.name,
      triggerName: trigger.name,
      at: keyOf({ metadata: place }),
      shape: rule.shape,
      cascades: rule.cascades,
      keys: [...Object.keys(labels), ...Object.keys(annotations)].sort(),
      operation: occasion.operation,
      once: occasion.once || undefined,
      requester: rule.facts.traits.has("readsRequester") ? occasion.requester : undefined,
    };
    const manager = this.deps.handover ? labelsForKyverno(trigger) : this.deps.names.managedLabels;
    const metadata = {
      ...place,
      ...(generateName && !place.name && { generateName }),
      ...(ownerReferences && { ownerReferences }),
      ...(finalizers && { finalizers }),
      labels: { ...labels, ...manager, ...generateLabels(policy, rule.name, trigger, source) },
      annotations: { ...annotations, ...(rule.synchronize && { [ANNOTATIONS.origin]: JSON.stringify(origin) }) },
    };
    return { ...content, metadata };
  }

  private async write(
    type: ApiResource,
    wanted: JsonObject,
    stored: JsonObject | undefined,
    {
      overwrite,
      serverSideApply,
      isSummary,
    }: Pick<Put & RuleOptions, "overwrite" | "serverSideApply"> & { isSummary: boolean },
  ): Promise<JsonObject | undefined> {
    const { client } = this.deps;
    const { options } = this;
    if (stored && (!overwrite || isTerminating(stored))) return undefined;
    if (serverSideApply && overwrite) return client.apply(type, wanted, options);
    if (!stored) return client.create(type, wanted, options);
    const next = replacing(stored, wanted);
    if (haveSameContent(summaryOf(next), isSummary ? stored : summaryOf(stored))) return undefined;
    try {
      return await client.update(type, next, options);
    } catch (error) {
      if (isSummary || !hasStatus(error, 422)) throw error;
      // The server fills in fields that cannot then be left out, such as a claim's volume.
      return client.update(type, { ...overlay(stored, wanted), metadata: next.metadata ?? {} }, options);
    }
  }
}

function overlay(base: JsonObject, over: JsonObject): JsonObject {
  const members = Object.entries(over).map(([key, value]) => {
    const [below, above] = [objectAt(base, key), objectAt(over, key)];
    return [key, below && above ? overlay(below, above) : value];
  });
  return { ...base, ...Object.fromEntries(members) };
}
