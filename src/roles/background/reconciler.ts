import { LRUCache } from "lru-cache";
import { backgroundRules } from "../../cluster/generated/rules.ts";
import { TriggerReader } from "../../cluster/generated/stored-trigger.ts";
import { type StoredPolicy, servedType } from "../../cluster/policy-cache.ts";
import { POLICY_KINDS } from "../../engine/kinds.ts";
import type { CompiledPolicy } from "../../engine/policy.ts";
import { isConflict } from "../../kube/errors.ts";
import { PermanentError } from "../../kube/work-queue.ts";
import { type ApiResource, parseApiVersion } from "../../values/api-version.ts";
import { messageOf } from "../../values/errors.ts";
import { type JsonObject, objectAt } from "../../values/json.ts";
import { isTerminating, referenceTo, specVersionOf, uidOf } from "../../values/objects.ts";
import { basisOf } from "./debts.ts";
import { Execution, type Failure } from "./executor.ts";
import { type Occurrence, occurrencesOf } from "./occurrences.ts";
import { type FormerRules, planOrphans } from "./orphans.ts";
import type { Pending } from "./pending.ts";
import type { Parts, Task } from "./task.ts";
import { loadWork, type PendingWork } from "./update-request.ts";

export interface Outcome {
  readonly errors: readonly unknown[];
  /** An admitted request has not shown in the stored trigger yet. */
  readonly waits?: boolean;
  /** Its UpdateRequest stays until the policy is mended. */
  readonly isParked?: boolean;
  /** It rests on a trigger that a list gave some time ago, or left an object to a unit that has just let it go. */
  readonly needsSecondLook?: boolean;
  readonly isTriggerGone?: boolean;
  /** The failures that have had their Event. */
  readonly reported?: readonly string[];
}

const MAX_SELF_TRIGGERS = 10;
const SELF_TRIGGER_WINDOW_MS = 10_000;

/** Brings what one policy does for one trigger in line with what is stored. Caches may cause a write, but never a delete. */
export class Reconciler {
  private readonly triggers: TriggerReader;
  /** By unit: the role's own requests that it has lately answered. */
  private readonly selfTriggers = new LRUCache<string, Set<string>>({ max: 10_000, ttl: SELF_TRIGGER_WINDOW_MS });

  constructor(
    private readonly parts: Parts,
    private readonly formerRules: ReadonlyMap<string, FormerRules>,
  ) {
    this.triggers = new TriggerReader(parts.deps);
  }

  async reconcile(unit: string, pending: Readonly<Pending>): Promise<Outcome> {
    const { deps, downstream, ledger, sources, writer } = this.parts;
    const work = await this.workOf(pending);
    const stored = deps.policies.get(pending.policy);
    const policy = stored?.compiled;
    // A policy that cannot run is no reason to delete what it made, or to forget what it owes.
    if (stored && !policy) return { errors: [], isParked: true };
    const orphans = planOrphans(downstream.of(unit), policy, this.formerRules.get(pending.policy));
    const claim = ledger.get(unit);
    const isForgotten = claim && claim.policyUid !== uidOf(stored?.document);
    // Admission may have heard of a policy, or of an edit, before this role.
    const isBehind = work && (!stored || work.policyVersion !== specVersionOf(stored.document));
    if (orphans.length > 0 || isForgotten || isBehind) await this.confirmPolicy(pending.policy, stored);
    for (const { object, cause } of orphans)
      await (cause ? writer.delete(pending.policy.split("/")[1] ?? "", object, cause) : writer.release(object));
    if (stored && policy) return this.execute(unit, pending, { ...stored, compiled: policy }, work);
    sources.keepOnly(unit);
    this.parts.contenders.set({ unit, policy: pending.policy, trigger: pending.trigger }, []);
    await ledger.set(unit, undefined);
    return { errors: [] };
  }

  /** A request that can never be read is dropped, so the policy's owner is told. */
  private async workOf(pending: Readonly<Pending>): Promise<PendingWork | undefined> {
    const { deps } = this.parts;
    try {
      return pending.request && (await loadWork(deps, pending.request.object));
    } catch (error) {
      const policy = deps.policies.get(pending.policy)?.compiled;
      const [rule] = policy ? backgroundRules(policy.facts) : [];
      const { name, namespace } = pending.trigger;
      if (error instanceof PermanentError && policy && rule)
        this.reportFailures(pending, policy, { metadata: { name, namespace } }, [{ rule, error }]);
      throw error;
    }
  }

  /** Rejects unless the API server has the policy as the cache does, or lacks it too. */
  private async confirmPolicy(key: string, cached: StoredPolicy | undefined): Promise<void> {
    const { client } = this.parts.deps;
    const [kindName, namespace = "", name = ""] = key.split("/");
    const kind = POLICY_KINDS.find((each) => each.kind === kindName);
    const type =
      kind &&
      (servedType(client.discovery, kind) ??
        (await client.discovery.findOrConfirmGone({ apiVersion: `${kind.group}/v1`, kind: kind.kind })));
    const stored = type && name ? await client.find(type, namespace, name) : undefined;
    if (specVersionOf(stored) !== specVersionOf(cached?.document)) throw new Error("the policy has just changed");
  }

  private async execute(
    unit: string,
    pending: Readonly<Pending>,
    stored: StoredPolicy & { compiled: CompiledPolicy },
    work?: PendingWork,
  ): Promise<Outcome> {
    const { deps } = this.parts;
    const policy = stored.compiled;
    const { trigger } = pending;
    const served = await deps.client.discovery.findOrConfirmGone(trigger);
    // A kind that is gone took its objects with it.
    const type = served ?? {
      ...parseApiVersion(trigger.apiVersion),
      kind: trigger.kind,
      resource: "",
      namespaced: false,
    };
    const listed = work ? undefined : pending.existing?.object;
    const cached = work ? undefined : this.triggers.cached(type, trigger);
    for (let isFresh = work !== undefined; ; isFresh = true) {
      const object = (!isFresh && (cached ?? listed)) || (served && (await this.triggers.read(type, trigger)));
      const { task, waits, last } = await this.taskOf(unit, pending, policy, { type, object, work, isFresh });
      const wasStored = this.parts.ledger.get(unit) || this.parts.downstream.of(unit).length > 0;
      if (waits && !task.current && task.occurrences.length === 0 && !wasStored) return { errors: [], waits };
      const execution = new Execution(this.parts, task);
      if (!isFresh && execution.isTriggerNew) continue;
      await execution.plan();
      if (!isFresh && execution.deletes) continue;
      if (execution.deletes) await this.confirmPolicy(pending.policy, stored);
      this.guardAgainstLoop(unit, task.occurrences);
      const { yielded } = execution;
      this.parts.contenders.set({ unit, policy: pending.policy, trigger }, yielded);
      const isVacant = yielded.some((address) => !this.parts.downstream.at(address));
      const failures = await execution.apply();
      return {
        waits,
        errors: failures.map(({ error }) => error),
        needsSecondLook: isVacant || (object === listed && execution.owesFirst),
        isTriggerGone: !task.current,
        reported: this.reportFailures(pending, policy, last, failures),
      };
    }
  }

  private async taskOf(
    unit: string,
    { trigger, existing, edit, lost, progress, failure, request }: Readonly<Pending>,
    policy: CompiledPolicy,
    { type, object, work, isFresh }: { type: ApiResource; object?: JsonObject; work?: PendingWork; isFresh: boolean },
  ): Promise<{ task: Task; waits: boolean; last: JsonObject }> {
    const present = object && (!trigger.uid || uidOf(object) === trigger.uid) ? object : undefined;
    const last = present ??
      objectAt(work?.wire, "oldObject") ?? { metadata: { name: trigger.name, namespace: trigger.namespace } };
    const base = await this.parts.deps.evaluator.requestFor(type, last);
    const { occurrences = [], waits = false } =
      work && request ? occurrencesOf(work, object, base, performance.now() - request.seenAtMs) : {};
    if (existing && present)
      occurrences.unshift({
        id: existing.id,
        request: base,
        occasion: { operation: "CREATE" },
        fromBackground: false,
        existing: true,
      });
    const isLive = present && !isTerminating(present);
    const task: Task = {
      ...{ unit, policy, occurrences, edit, progress, isFresh },
      trigger: present ? referenceTo(present) : trigger,
      ...(isLive && { current: base, basis: basisOf(policy.facts, present) }),
      lost: [...lost.values()],
      // A rule that failed may be waiting for its source.
      followsSources:
        !!isLive && (failure !== undefined || backgroundRules(policy.facts).some((rule) => rule.synchronize)),
    };
    return { task, waits, last };
  }

  private reportFailures(
    { trigger, reported }: Readonly<Pending>,
    { facts }: CompiledPolicy,
    last: JsonObject,
    failures: readonly Failure[],
  ): string[] {
    return failures.flatMap(({ rule, error }) => {
      if (isConflict(error)) return [];
      const message = `policy ${facts.name}/${rule.name} error: ${messageOf(error)}`;
      if (!reported?.includes(message))
        this.parts.deps.events.record({
          regarding: facts.document,
          related: { ...last, apiVersion: trigger.apiVersion, kind: trigger.kind },
          source: rule.facts.type === "generate" ? "kyverno-generate" : "kyverno-mutate",
          type: "Warning",
          reason: "PolicyError",
          action: "None",
          message,
        });
      return [message];
    });
  }

  /** A rule that answers the role's own writes, and changes its trigger each time, would never stop. */
  private guardAgainstLoop(unit: string, occurrences: readonly Occurrence[]): void {
    const seen = this.selfTriggers.get(unit) ?? new Set();
    const ids = occurrences.flatMap(({ id, fromBackground }) => (fromBackground && !seen.has(id) ? [id] : []));
    if (ids.length === 0) return;
    if (seen.size >= MAX_SELF_TRIGGERS)
      throw new PermanentError(`stopped after the policy triggered itself ${MAX_SELF_TRIGGERS} times in a row`);
    this.selfTriggers.set(unit, new Set([...seen, ...ids]));
  }
}
