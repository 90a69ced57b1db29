import { addressOf, ownerOf, ownRequests, triggerOf } from "../../cluster/generated/provenance.ts";
import { backgroundRules } from "../../cluster/generated/rules.ts";
import { haveSameContent } from "../../cluster/generated/summary.ts";
import { literalTargets } from "../../cluster/generated/targets.ts";
import { patiently } from "../../cluster/patience.ts";
import type { StoredPolicy } from "../../cluster/policy-cache.ts";
import { NoticeSender } from "../../cluster/reporting/channel.ts";
import { listsOf, selectedTypes, storedObjects } from "../../cluster/stored-objects.ts";
import type { PolicyFacts } from "../../engine/facts.ts";
import { UPDATE_REQUESTS } from "../../kube/resources.ts";
import type { WorkQueue } from "../../kube/work-queue.ts";
import { sleep } from "../../support/timer.ts";
import { type JsonObject, jsonEquals } from "../../values/json.ts";
import { isTerminating, nameOf, namespaceOf, type Reference, referenceTo } from "../../values/objects.ts";
import type { Role } from "../role.ts";
import { Contenders } from "./contenders.ts";
import type { BackgroundDeps } from "./deps.ts";
import { Downstream, unitOf } from "./downstream.ts";
import { adoptKyvernoRequests } from "./kyverno-requests.ts";
import { Ledger } from "./ledger.ts";
import type { FormerRules } from "./orphans.ts";
import { Sources } from "./sources.ts";
import { showStuckWork, stuckByPolicy } from "./stuck.ts";
import { Units } from "./units.ts";
import { dropOldRequests, withoutLargeContext } from "./update-request.ts";
import { GeneratedWriter } from "./writes.ts";

export interface BackgroundSettings {
  readonly genWorkers: number;
  /** In milliseconds. */
  readonly reconcileInterval: number;
}

/** A pass over existing resources pauses while this many units wait, so that it holds few objects. */
const MAX_BACKLOG = 64;
const FIGHT_LIMIT = 5;
const FIGHT_WINDOW_MS = 30_000;

/** The background role: its leader generates objects, mutates existing ones, and keeps both in step with their policies. */
export function createBackgroundRole(deps: BackgroundDeps, settings: BackgroundSettings): Role {
  const notices = new NoticeSender(deps);
  let leader: Leader | undefined;
  deps.metrics.gauge(
    "keelson_background_stuck",
    "Pairs of a policy and a trigger whose work has failed for 10 s or more.",
    () => [[{}, [...stuckByPolicy(leader?.units.failures ?? []).values()].flat().length]],
  );
  return {
    async lead(signal) {
      leader = new Leader(deps, settings, notices, signal);
      await leader.run();
      leader = undefined;
    },
    standBy: (signal) => dropOldRequests(deps, signal),
  };
}

class Leader {
  readonly units: Units;
  private readonly downstream: Downstream;
  private readonly ledger: Ledger;
  private readonly contenders = new Contenders();
  private readonly formerRules = new Map<string, FormerRules>();
  private readonly policies: WorkQueue;
  private readonly edited = new Set<string>();
  private readonly reverts = new Map<string, number>();

  constructor(
    private readonly deps: BackgroundDeps,
    private readonly settings: BackgroundSettings,
    notices: NoticeSender,
    private readonly signal: AbortSignal,
  ) {
    this.downstream = new Downstream(
      deps,
      signal,
      (object, old) => this.generatedChanged(object, old),
      (old, object) => this.letGo(old, object),
    );
    this.ledger = new Ledger(deps, signal);
    const { downstream, contenders, ledger } = this;
    const sources = new Sources(deps, signal, ({ policy, trigger }, delayMs) =>
      this.units.add(policy, trigger, {}, delayMs),
    );
    const writer = new GeneratedWriter(deps, downstream, signal);
    const parts = { deps, signal, downstream, contenders, ledger, sources, writer, notices };
    this.units = new Units(parts, this.formerRules, settings.genWorkers);
    this.policies = deps.queue("background-policies", {
      concurrency: 2,
      firstRetryMs: 500,
      maxRetryMs: 30_000,
      work: (key) => this.reconcilePolicy(key),
    });
  }

  async run(): Promise<void> {
    const { deps, signal, units } = this;
    let started = false;
    deps.policies.onPolicy(signal, (policy, old) => this.policyChanged(policy, old, started));
    started = true;
    this.ledger.guard(deps.informers);
    await this.loadGenerated();
    const requests = deps.informers.follow(
      UPDATE_REQUESTS,
      { ...ownRequests(deps.names), transform: withoutLargeContext },
      signal,
    );
    requests.onChange((request, old) => units.requestChanged(request, old));
    this.checkAllOwed();
    await Promise.all([
      units.queue.run(signal),
      this.policies.run(signal),
      this.tick(),
      showStuckWork(deps, () => units.failures, signal),
      deps.handover && adoptKyvernoRequests(deps, signal),
    ]);
  }

  /** Nothing is judged until what is already there is known. */
  private async loadGenerated(): Promise<void> {
    await patiently({ log: this.deps.log, signal: this.signal }, "cannot load the generated objects yet", async () => {
      await Promise.all([this.downstream.followRecorded(), this.ledger.load()]);
      await Promise.all(this.deps.policies.snapshot.policies.map(({ facts }) => this.followTargets(facts)));
    });
  }

  private async tick(): Promise<void> {
    for (let passAtMs = Date.now(); !this.signal.aborted; this.reverts.clear()) {
      await sleep(Math.min(FIGHT_WINDOW_MS, this.settings.reconcileInterval), this.signal);
      if (Date.now() - passAtMs < this.settings.reconcileInterval) continue;
      passAtMs = Date.now();
      const owners = this.checkAllOwed();
      for (const key of this.formerRules.keys())
        if (!owners.has(key) && !this.deps.policies.get(key)) this.formerRules.delete(key);
      for (const { key, compiled } of this.deps.policies.list())
        if (compiled && backgroundRules(compiled.facts).some(({ onExisting }) => onExisting)) this.policies.add(key);
    }
  }

  /** Each pair of a policy, stored or not, and a trigger that has something generated or owed. */
  private *owed(): Generator<{ readonly policy: string; readonly trigger: Reference }> {
    yield* this.ledger.claims();
    for (const object of this.downstream.all()) {
      const policy = ownerOf(object);
      if (policy) yield { policy, trigger: triggerOf(object) };
    }
  }

  /** Gives the policies concerned. */
  private checkAllOwed(): Set<string> {
    const owners = new Set<string>();
    for (const { policy, trigger } of this.owed()) {
      owners.add(policy);
      this.units.add(policy, trigger);
    }
    return owners;
  }

  private policyChanged(policy: StoredPolicy | undefined, old: StoredPolicy | undefined, isNews: boolean): void {
    const key = (policy ?? old)?.key ?? "";
    const rules = [old, policy].flatMap((version) =>
      version?.compiled ? backgroundRules(version.compiled.facts) : [],
    );
    const isBroken = [old, policy].some((version) => version && !version.compiled);
    if ((rules.length === 0 && !isBroken) || (policy && old && jsonEquals(policy.document.spec, old.document.spec)))
      return;
    if (rules.length > 0)
      this.formerRules.set(
        key,
        new Map([
          ...(this.formerRules.get(key) ?? []),
          ...rules.map(({ name, cascades, shape }) => [name, { cascades, shape }] as const),
        ]),
      );
    if (isNews) this.edited.add(key);
    this.policies.add(key);
  }

  private generatedChanged(object: JsonObject | undefined, old: JsonObject | undefined): void {
    const [unit, oldUnit] = [unitOf(object), unitOf(old)];
    // Status changes, and objects that are on their way out, call for nothing yet.
    if (object && old && (isTerminating(object) || haveSameContent(object, old))) return;
    if (old && oldUnit) {
      // A controller that keeps undoing our writes is answered slowly.
      const reverts = (this.reverts.get(oldUnit) ?? 0) + 1;
      this.reverts.set(oldUnit, reverts);
      this.units.add(
        ownerOf(old) ?? "",
        triggerOf(old),
        { lost: unit === oldUnit ? undefined : old },
        reverts > FIGHT_LIMIT ? FIGHT_WINDOW_MS / 3 : 0,
      );
    } else if (object && unit) this.units.add(ownerOf(object) ?? "", triggerOf(object));
  }

  /** A unit that has lost an object to another waits for it, and those that waited for one that is gone make it. */
  private letGo(old: JsonObject, object: JsonObject | undefined): void {
    if (unitOf(object)) this.units.add(ownerOf(old) ?? "", triggerOf(old));
    else for (const { policy, trigger } of this.contenders.of(addressOf(old))) this.units.add(policy, trigger);
  }

  private async followTargets(policy: PolicyFacts): Promise<void> {
    const types = backgroundRules(policy).flatMap((rule) => (rule.synchronize ? literalTargets(rule.facts) : []));
    await Promise.all(
      types
        .flatMap(({ query }) => this.deps.client.discovery.cached(query) ?? [])
        .map((type) => this.downstream.follow(type)),
    );
  }

  private async reconcilePolicy(key: string): Promise<void> {
    const policy = this.deps.policies.get(key)?.compiled?.facts;
    const policyChanged = this.edited.delete(key);
    if (policy) await this.followTargets(policy);
    if (policyChanged) {
      this.units.wake(key);
      for (const owed of this.owed()) if (owed.policy === key) this.units.add(key, owed.trigger, { policyChanged });
    }
    if (!policy) return;
    try {
      for await (const existing of this.existingTriggers(policy)) {
        while (this.units.queue.size > MAX_BACKLOG && !this.signal.aborted) await sleep(10, this.signal);
        this.units.add(key, referenceTo(existing), { existing, policyChanged });
      }
    } catch (error) {
      if (policyChanged) this.edited.add(key);
      throw error;
    }
  }

  private async *existingTriggers(policy: PolicyFacts): AsyncGenerator<JsonObject> {
    const { client } = this.deps;
    const rules = backgroundRules(policy).filter(({ onExisting }) => onExisting);
    const types = selectedTypes(
      rules.map(({ facts }) => facts),
      client.discovery.resources,
    );
    for await (const { type, object } of storedObjects(client, listsOf(types.values(), policy.namespace), {
      signal: this.signal,
    }))
      if (!isTerminating(object) && !this.deps.config.current.isFiltered(type, "", namespaceOf(object), nameOf(object)))
        yield object;
  }
}
